/* jump and modulo, which know a member only by its position in the list and need equal weights. */
#include "ring/method.h"

/* Lamping and Veach's jump consistent hash, with its one division done in integers. */
static uint32_t jump_owner(const struct ring *ring, uint64_t hash)
{
    uint64_t slot = 0;
    for (uint64_t next = 0; next < ring->count;) {
        slot = next;
        hash = hash * 2862933555777941757 + 1;
        next = ((slot + 1) << 31) / ((hash >> 33) + 1);
    }
    return (uint32_t)slot;
}

static uint32_t modulo_owner(const struct ring *ring, uint64_t hash)
{
    return (uint32_t)(hash % ring->count);
}

const struct ring_method ring_jump = {
    .only_weight_ratios_matter = true,
    .hash = ring_hash_xxh3,
    .owner = jump_owner,
    .owners = rendezvous_after_owner,
};

const struct ring_method ring_modulo = {
    .only_weight_ratios_matter = true,
    .hash = ring_hash_xxh3,
    .owner = modulo_owner,
    .owners = rendezvous_after_owner,
};
