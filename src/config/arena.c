#include "config/arena.h"

#include "base/core.h"

#include <search.h>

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
    struct span name;
    void *value;
};

static int compare_entries(const void *left, const void *right)
{
    struct span a = ((const struct name_entry *)left)->name;
    struct span b = ((const struct name_entry *)right)->name;
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return memcmp(a.data, b.data, a.length);
}

static struct name_entry *find_entry(const struct name_map *map, struct span name)
{
    struct name_entry **found = tfind(&(struct name_entry){.name = name}, &map->root, compare_entries);
    return found ? *found : NULL;
}

void **name_map_slot(struct name_map *map, struct span name)
{
    struct name_entry *entry = find_entry(map, name);
    if (!entry) {
        entry = arena_allocate(&map->arena, 1, sizeof(*entry));
        entry->name = (struct span){arena_copy(&map->arena, name), name.length};
        REQUIRE(tsearch(entry, &map->root, compare_entries));
    }
    return &entry->value;
}

void *name_map_get(const struct name_map *map, struct span name)
{
    struct name_entry *entry = find_entry(map, name);
    return entry ? entry->value : NULL;
}

bool name_map_claim(struct name_map *map, struct span name)
{
    void **slot = name_map_slot(map, name);
    bool is_new = *slot == NULL;
    *slot = map;
    return is_new;
}

static void leave_to_arena(void *entry)
{
    (void)entry;
}

void name_map_free(struct name_map *map)
{
    tdestroy(map->root, leave_to_arena);
    map->root = NULL;
    arena_free(&map->arena);
}
