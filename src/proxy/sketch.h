/* Finds the most frequent keys and the largest values in a stream of samples, in fixed memory. Counts fade,
 * so it follows the last few seconds. Pure; one thread at a time. Times are in nanoseconds.
 *
 * A key's hash picks a bucket of a few slots. A key that finds no slot takes one count from the bucket's
 * weakest, and gets that slot once it is spent. So a count is never too high, and nearly exact for a frequent
 * key. */
#pragma once

#include "base/core.h"
#include "base/span.h"

#define SKETCH_SLOTS 1024
#define SKETCH_LARGE_SLOTS 16
#define SKETCH_LONGEST_NAME 256

struct sketch_key {
    uint64_t hash;
    char *name; /* its first bytes; NULL until the key has been seen twice */
    size_t length;
    size_t size;
    uint64_t seen_at; /* for a large one */
    float count;
    uint32_t node_id; /* the caller's to set */
};

struct sketch {
    uint64_t faded_at;
    double seconds;     /* what the counts cover, faded as they are */
    size_t least_large; /* a size must be above this to be among the largest */
    struct sketch_key frequent[SKETCH_SLOTS];
    struct sketch_key large[SKETCH_LARGE_SLOTS];
};

struct sketch *sketch_new(uint64_t now);
void sketch_free(struct sketch *sketch);

/* Call before counting or reading. It does its work twice a second at most. */
void sketch_fade(struct sketch *sketch, uint64_t now);

/* Each returns the key's slot if it has a named one afterwards, and otherwise NULL. */
struct sketch_key *sketch_count(struct sketch *sketch, struct span key, size_t size);
struct sketch_key *sketch_weigh(struct sketch *sketch, struct span key, size_t size, uint64_t now);

/* Samples a second. */
double sketch_rate(const struct sketch *sketch, const struct sketch_key *key, uint64_t now);

/* Fills `top` with the named keys, most frequent first, and returns how many. */
size_t sketch_rank(const struct sketch *sketch, const struct sketch_key *top[SKETCH_SLOTS]);

static inline struct span sketch_name(const struct sketch_key *key)
{
    return (struct span){key->name, LESSER(key->length, SKETCH_LONGEST_NAME)};
}
