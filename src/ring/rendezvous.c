/* Highest random weight: every key runs a race of its own (race.h). */
#include "ring/race.h"

static void draw(const struct ring *ring, uint64_t hash, uint32_t first, uint32_t count, uint32_t *draws)
{
    for (uint32_t i = 0; i < count; i++)
        draws[i] = (uint32_t)(ring_mix(hash ^ ring->seeds[first + i]) >> 32);
}

static size_t owners(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most)
{
    return race_run(ring, draw, hash, slots, most);
}

static uint32_t owner(const struct ring *ring, uint64_t hash)
{
    uint32_t slot = 0;
    owners(ring, hash, &slot, 1);
    return slot;
}

size_t rendezvous_after_owner(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most)
{
    uint32_t first = ring->method->owner(ring, hash);
    size_t found = owners(ring, hash, slots, most);
    size_t ahead = 0;
    while (ahead + 1 < found && slots[ahead] != first)
        ahead++;
    memmove(slots + 1, slots, ahead * sizeof *slots);
    slots[0] = first;
    return found;
}

const struct ring_method ring_rendezvous = {
    .compare = ring_compare_names,
    .only_weight_ratios_matter = true,
    .hash = ring_hash_xxh3,
    .owner = owner,
    .owners = owners,
};
