/* What an algorithm provides, and the part of a ring that all share. Private to src/ring.
 * Algorithms know a member by its slot: its position in the order that the algorithm asks for. */
#pragma once

#include "base/text.h"
#include "ring/ring.h"

#include <stdatomic.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct ring {
    const struct ring_method *method;
    struct ring_spec spec;
    uint32_t count;
    uint32_t *ids;
    uint32_t *weights;
    uint64_t *seeds; /* the XXH3 of each name */
    uint64_t total_weight;
    uint64_t fingerprint;
    void *table; /* the algorithm's own, in one allocation */
    size_t table_size;
    atomic_uint references;
};

struct ring_method {
    /* Orders two struct ring_member, for qsort. NULL keeps the order given. Ties go to the lower slot. */
    int (*compare)(const void *a, const void *b);

    /* Appends the settings, and whatever else besides names and weights decides placement. Optional. */
    void (*describe)(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                     struct text *out);
    bool only_weight_ratios_matter;

    void (*build)(struct ring *ring, const struct ring_member *members); /* optional */

    /* A 32-bit hash fills the top half. */
    uint64_t (*hash)(const struct ring *ring, struct span bytes);
    uint32_t (*owner)(const struct ring *ring, uint64_t hash);

    /* `most` is from 1 to the number of members. */
    size_t (*owners)(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most);

    /* NULL when shares follow the weights exactly. */
    void (*add_shares)(const struct ring *ring, double scale, double *shares);
};

extern const struct ring_method ring_arcs, ring_vnodes, ring_nginx, ring_ketama, ring_modula, ring_rendezvous,
    ring_jump, ring_modulo;

int ring_compare_names(const void *a, const void *b);
uint64_t ring_hash_xxh3(const struct ring *ring, struct span bytes);

/* Returns the ring's table, zeroed. */
void *ring_allocate_table(struct ring *ring, size_t size);

/* The default algorithm's hash and owner in one direct call. */
uint32_t arcs_owner_of(const struct ring *ring, struct span bytes);

/* For algorithms with no order of their own: the owner, then the others as rendezvous ranks them. */
size_t rendezvous_after_owner(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most);

/* The finaliser of SplitMix64. */
static inline uint64_t ring_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
}
