#include "proxy/sketch.h"

#include <math.h>
#include <xxhash.h>

#define WAYS 4
#define FADE_INTERVAL_SECONDS 0.5
#define MEMORY_SECONDS 4.0 /* counts fall to 1/e in this time */
#define LARGE_MEMORY_SECONDS 60.0
#define FAINTEST_COUNT 0.25F

static double seconds_between(uint64_t earlier, uint64_t later)
{
    return (double)(later - earlier) / 1e9;
}

static void forget(struct sketch_key *slot)
{
    free(slot->name);
    *slot = (struct sketch_key){0};
}

static void give_name(struct sketch_key *slot, struct span key)
{
    slot->length = key.length;
    slot->name = allocate(sketch_name(slot).length + 1);
    memcpy(slot->name, key.data, sketch_name(slot).length);
}

struct sketch *sketch_new(uint64_t now)
{
    struct sketch *sketch = allocate_zeroed(1, sizeof *sketch);
    sketch->faded_at = now;
    return sketch;
}

void sketch_free(struct sketch *sketch)
{
    for (size_t i = 0; i < SKETCH_SLOTS; i++)
        forget(&sketch->frequent[i]);
    for (size_t i = 0; i < SKETCH_LARGE_SLOTS; i++)
        forget(&sketch->large[i]);
    free(sketch);
}

void sketch_fade(struct sketch *sketch, uint64_t now)
{
    double elapsed = seconds_between(sketch->faded_at, now);
    if (LIKELY(elapsed < FADE_INTERVAL_SECONDS))
        return;
    double kept = exp(-elapsed / MEMORY_SECONDS);
    sketch->seconds = (sketch->seconds + elapsed) * kept;
    sketch->faded_at = now;
    for (struct sketch_key *slot = sketch->frequent; slot < sketch->frequent + SKETCH_SLOTS; slot++) {
        slot->count *= (float)kept;
        if (slot->name && slot->count < FAINTEST_COUNT)
            forget(slot);
    }
    for (struct sketch_key *slot = sketch->large; slot < sketch->large + SKETCH_LARGE_SLOTS; slot++) {
        if (slot->name && seconds_between(slot->seen_at, now) > LARGE_MEMORY_SECONDS) {
            forget(slot);
            sketch->least_large = 0;
        }
    }
}

struct sketch_key *sketch_count(struct sketch *sketch, struct span key, size_t size)
{
    uint64_t hash = XXH3_64bits(key.data, key.length);
    struct sketch_key *bucket = &sketch->frequent[hash % (SKETCH_SLOTS / WAYS) * WAYS];
    struct sketch_key *weakest = bucket;
    for (struct sketch_key *slot = bucket; slot < bucket + WAYS; slot++) {
        if (slot->hash == hash) {
            slot->count++;
            slot->size = size ? size : slot->size;
            if (!slot->name)
                give_name(slot, key);
            return slot;
        }
        weakest = slot->count < weakest->count ? slot : weakest;
    }
    if (--weakest->count <= 0) {
        forget(weakest);
        *weakest = (struct sketch_key){.hash = hash, .size = size, .count = 1};
    }
    return NULL;
}

static struct sketch_key *smallest_large(struct sketch *sketch)
{
    struct sketch_key *smallest = sketch->large;
    for (size_t i = 1; i < SKETCH_LARGE_SLOTS; i++)
        smallest = sketch->large[i].size < smallest->size ? &sketch->large[i] : smallest;
    return smallest;
}

struct sketch_key *sketch_weigh(struct sketch *sketch, struct span key, size_t size, uint64_t now)
{
    if (LIKELY(size <= sketch->least_large))
        return NULL;
    uint64_t hash = XXH3_64bits(key.data, key.length);
    struct sketch_key *slot = sketch->large;
    while (slot < sketch->large + SKETCH_LARGE_SLOTS && slot->hash != hash)
        slot++;
    if (slot == sketch->large + SKETCH_LARGE_SLOTS) {
        slot = smallest_large(sketch);
        forget(slot);
        slot->hash = hash;
        give_name(slot, key);
    }
    if (size < slot->size)
        return NULL;
    slot->size = size;
    slot->seen_at = now;
    sketch->least_large = smallest_large(sketch)->size;
    return slot;
}

double sketch_rate(const struct sketch *sketch, const struct sketch_key *key, uint64_t now)
{
    return key->count / fmax(sketch->seconds + seconds_between(sketch->faded_at, now), 1e-3);
}

static int compare_counts(const void *a, const void *b)
{
    float first = (*(const struct sketch_key *const *)a)->count;
    float second = (*(const struct sketch_key *const *)b)->count;
    return (first < second) - (first > second);
}

size_t sketch_rank(const struct sketch *sketch, const struct sketch_key *top[SKETCH_SLOTS])
{
    size_t count = 0;
    for (size_t i = 0; i < SKETCH_SLOTS; i++) {
        if (sketch->frequent[i].name)
            top[count++] = &sketch->frequent[i];
    }
    qsort(top, count, sizeof(struct sketch_key *), compare_counts);
    return count;
}
