/* An intrusive hash table keyed by byte strings. It owns only its buckets: an entry and its key's bytes must
 * last while it is a member. Zero is empty, and an empty map holds no memory. One thread at a time, or any
 * number that only read. The hash has a random seed, so clients cannot choose keys that collide. */
#pragma once

#include "base/span.h"

struct map_entry {
    struct map_entry *next;
    uint64_t hash;
    struct span key;
};

struct map {
    struct map_entry **buckets;
    size_t bucket_count;
    size_t count;
};

/* NULL if there is none. */
struct map_entry *map_find(const struct map *map, struct span key);

/* The key must not be there yet. */
void map_insert(struct map *map, struct map_entry *entry, struct span key);
void map_remove(struct map *map, struct map_entry *entry);

/* The entry after `entry`, or the first for NULL; NULL at the end. The map must not change in between. */
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);

/* Forgets every entry, without touching any. */
void map_clear(struct map *map);
