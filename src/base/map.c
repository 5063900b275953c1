#include "base/map.h"

#include "base/core.h"
#include "base/random.h"

#include <xxhash.h>

#define FEWEST_BUCKETS 8

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
    seed = random_number();
}

static uint64_t hash_of(struct span key)
{
    return XXH3_64bits_withSeed(key.data, key.length, seed);
}

static size_t bucket_of(const struct map *map, uint64_t hash)
{
    return hash & (map->bucket_count - 1);
}

static void chain(struct map *map, struct map_entry *entry)
{
    struct map_entry **bucket = &map->buckets[bucket_of(map, entry->hash)];
    entry->next = *bucket;
    *bucket = entry;
}

static void resize(struct map *map, size_t bucket_count)
{
    struct map before = *map;
    map->buckets = allocate_zeroed(bucket_count, sizeof(struct map_entry *));
    map->bucket_count = bucket_count;
    for (size_t i = 0; i < before.bucket_count; i++) {
        for (struct map_entry *entry = before.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            chain(map, entry);
        }
    }
    free(before.buckets);
}

struct map_entry *map_find(const struct map *map, struct span key)
{
    if (map->count == 0)
        return NULL;
    uint64_t hash = hash_of(key);
    struct map_entry *entry = map->buckets[bucket_of(map, hash)];
    while (entry && (entry->hash != hash || !span_equals(entry->key, key)))
        entry = entry->next;
    return entry;
}

void map_insert(struct map *map, struct map_entry *entry, struct span key)
{
    if (map->count++ == map->bucket_count)
        resize(map, GREATER(map->bucket_count * 2, FEWEST_BUCKETS));
    entry->key = key;
    entry->hash = hash_of(key);
    chain(map, entry);
}

void map_remove(struct map *map, struct map_entry *entry)
{
    struct map_entry **place = &map->buckets[bucket_of(map, entry->hash)];
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    if (--map->count == 0)
        map_clear(map);
    else if (map->count < map->bucket_count / FEWEST_BUCKETS)
        resize(map, map->bucket_count / 2);
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    for (size_t i = entry ? bucket_of(map, entry->hash) + 1 : 0; i < map->bucket_count; i++) {
        if (map->buckets[i])
            return map->buckets[i];
    }
    return NULL;
}

void map_clear(struct map *map)
{
    free(map->buckets);
    *map = (struct map){0};
}
