#include "config/arena.h"

#include "base/core.h"

struct arena_block {
    struct arena_block *older;
    max_align_t bytes[];
};

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    REQUIRE(size == 0 || count < SIZE_MAX / 2 / size);
    struct arena_block *block = allocate_zeroed(1, sizeof(*block) + count * size);
    block->older = arena->newest;
    arena->newest = block;
    return block->bytes;
}

char *arena_copy(struct arena *arena, struct span bytes)
{
    char *copy = arena_allocate(arena, bytes.length + 1, 1);
    if (bytes.length)
        memcpy(copy, bytes.data, bytes.length);
    return copy;
}

void arena_free(struct arena *arena)
{
    struct arena_block *block = arena->newest;
    arena->newest = NULL;
    while (block) {
        struct arena_block *older = block->older;
        free(block);
        block = older;
    }
}

struct name_entry {
    struct map_entry in_map;
    void *value;
};

static void **find_slot(const struct name_map *map, struct span name)
{
    struct map_entry *found = map_find(&map->entries, name);
    return found ? &CONTAINER_OF(found, struct name_entry, in_map)->value : NULL;
}

void **name_map_slot(struct name_map *map, struct span name)
{
    void **slot = find_slot(map, name);
    if (slot)
        return slot;
    struct name_entry *entry = arena_allocate(&map->arena, 1, sizeof(*entry));
    map_insert(&map->entries, &entry->in_map, (struct span){arena_copy(&map->arena, name), name.length});
    return &entry->value;
}

void *name_map_get(const struct name_map *map, struct span name)
{
    void **slot = find_slot(map, name);
    return slot ? *slot : NULL;
}

bool name_map_claim(struct name_map *map, struct span name)
{
    void **slot = name_map_slot(map, name);
    bool is_new = *slot == NULL;
    *slot = map;
    return is_new;
}

void name_map_free(struct name_map *map)
{
    map_clear(&map->entries);
    arena_free(&map->arena);
}
