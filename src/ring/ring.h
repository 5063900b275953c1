/* Maps keys to members by one algorithm. Pure, and immutable once built, so any thread may read it.
 * Placement is a stored format: nothing here may ever give a different answer for the same input. */
#pragma once

#include "base/address.h"
#include "base/span.h"
#include "ring/spec.h"

#define RING_MOST_MEMBERS 65535

struct ring;

struct ring_member {
    const char *name;
    const struct address *address; /* read by nginx alone */
    uint32_t weight;               /* in RING_WEIGHT_UNIT parts; 0 leaves the member out */
    uint32_t id;                   /* what look-ups return for this member */
};

/* Needs distinct names and at least one weight above 0. Keeps no pointer to its arguments. */
struct ring *ring_build(const struct ring_spec *spec, const struct ring_member *members, size_t count);

/* As ring_build, but shares one of `known` if that gives the same answers. Its last user frees a ring. */
struct ring *ring_build_or_share(const struct ring_spec *spec, const struct ring_member *members,
                                 size_t count, struct ring *const *known, size_t known_count);
void ring_free(struct ring *ring);

/* The bytes that place a key: its hash tag if it has one, else all of it. */
static inline struct span ring_hashed_part(const char *hash_tag, struct span key)
{
    const char *opener = hash_tag[0] && key.length ? memchr(key.data, hash_tag[0], key.length) : NULL;
    if (!opener)
        return key;
    struct span rest = span_after(key, (size_t)(opener - key.data) + 1);
    const char *closer = memchr(rest.data, hash_tag[1], rest.length);
    return closer && closer != rest.data ? (struct span){rest.data, (size_t)(closer - rest.data)} : key;
}

uint32_t ring_owner(const struct ring *ring, struct span hashed_part);

/* The owner, then each member that would take over were those before it to fail. Returns how many. */
size_t ring_owners(const struct ring *ring, struct span hashed_part, uint32_t *owners, size_t most);

/* The owner of the hash that lies `position` / 2^64 of the way through the range of hashes. */
uint32_t ring_owner_at(const struct ring *ring, uint64_t position);

/* Members with a weight above 0. */
size_t ring_member_count(const struct ring *ring);

/* These add `scale` times each member's fraction of the hashes, or of the weight, to shares[id]. */
void ring_add_shares(const struct ring *ring, double scale, double *shares);
void ring_add_fair_shares(const struct ring *ring, double scale, double *shares);

/* Covers all that decides placement, the hash tag included, and nothing else. */
uint64_t ring_fingerprint(const struct ring *ring);
size_t ring_memory(const struct ring *ring);

/* What ring_fingerprint would return, without the cost of building. */
uint64_t ring_fingerprint_of(const struct ring_spec *spec, const struct ring_member *members, size_t count);
