/* A weighted race, in integers only. Each member draws a uniform 32-bit number u and finishes at time
 * -log2(1 - u / 2^32) / weight. Such times are exponential, so a member wins in proportion to its weight,
 * and taking one out never reorders the rest. Private to src/ring. */
#pragma once

#include "ring/method.h"

#define RACE_FRACTION_BITS 26

struct race_entry {
    uint32_t distance; /* the time is distance / weight */
    uint32_t weight;
    uint32_t slot;
};

/* -log2(1 - draw / 2^32) in fixed point. It never falls as the draw rises, and is at least draw / 64. */
uint32_t race_distance(uint32_t draw);

static inline struct race_entry race_enter(const struct ring *ring, uint32_t slot, uint32_t draw)
{
    return (struct race_entry){race_distance(draw), ring->weights[slot], slot};
}

static inline bool race_beats(struct race_entry a, struct race_entry b)
{
    uint64_t a_time = (uint64_t)a.distance * b.weight;
    uint64_t b_time = (uint64_t)b.distance * a.weight;
    return a_time < b_time || (a_time == b_time && a.slot < b.slot);
}

/* Fills the draws of `count` slots from `first` on. */
typedef void race_draw(const struct ring *ring, uint64_t hash, uint32_t first, uint32_t count,
                       uint32_t *draws);

/* Fills the first `most` slots to finish, in order, and returns `most`: from 1 to the number of members. */
size_t race_run(const struct ring *ring, race_draw *draw, uint64_t hash, uint32_t *slots, size_t most);
