/* A circle of 32-bit points, where a hash belongs to the first point at or after it. Shared by vnodes,
 * nginx and ketama, which differ only in where their points lie. Private to src/ring. */
#pragma once

#include "ring/method.h"

struct points_source {
    size_t (*count)(const struct ring *ring, uint32_t slot);
    void (*fill)(const struct ring *ring, const struct ring_member *member, uint32_t *points, size_t count);
};

void points_build(struct ring *ring, const struct ring_member *members, const struct points_source *source);

/* max(1, round(points * weight)) */
size_t points_for_weight(const struct ring *ring, uint32_t slot);

uint32_t points_owner(const struct ring *ring, uint64_t hash);
size_t points_owners(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most);
void points_add_shares(const struct ring *ring, double scale, double *shares);
