/* Allocations that are freed together, and a map of names kept in them. Zero is empty. One thread at a time.
 */
#pragma once

#include "base/map.h"

struct arena {
    struct arena_block *newest;
};

/* Zeroed memory, and a NUL-terminated copy. Both live until arena_free. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) char *arena_copy(struct arena *arena, struct span bytes);

/* The arena may itself lie in its own memory. */
void arena_free(struct arena *arena);

struct name_map {
    struct map entries;
    struct arena arena;
};

/* Where the name's value is kept; a new name is copied and starts with NULL. */
void **name_map_slot(struct name_map *map, struct span name);
void *name_map_get(const struct name_map *map, struct span name);

/* Adds a name. False when it was there already. */
bool name_map_claim(struct name_map *map, struct span name);
void name_map_free(struct name_map *map);
