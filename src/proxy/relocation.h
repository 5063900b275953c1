/* Moves keys to their new owners, with stock commands, while any number of other movers may do the same.
 *
 *   claim on the target -> DUMP on the source -> RESTORE if the claim stands -> delete the source -> release
 * the claim
 *
 * While the source has a key, that copy is the true one and nobody writes either. No client writes the key on
 * the target until the source has none and the claim is released, so a slower mover's RESTORE is refused from
 * then. */
#pragma once

#include "proxy/pool.h"
#include "routing/way.h"

/* Embed one, zeroed but for the fields marked, and keep it until on_done. */
struct relocation {
    struct view *view;                              /* to set; transfers retain it */
    void (*on_done)(struct relocation *relocation); /* to set; never runs inside a call here */
    bool for_reading; /* to set: done once the target can be read, though the rest goes on */
    bool all_exist;   /* to set: the keys were just seen on their sources */

    size_t moved;
    size_t bytes;      /* of the dumps */
    struct text error; /* a whole error reply for the first failure, else empty; the caller frees it */
    enum error_cause cause;

    size_t waiting;
    struct relocation_key *keys;
    size_t key_count;
    size_t key_capacity;
};

/* Whether a key with this way still has to be relocated, as far as this worker remembers. */
bool relocation_is_due(const struct view *view, uint32_t database, struct span key, const struct way *way);

/* The key is borrowed until relocation_start. One that a stand-in serves is deleted from its source instead.
 * For reading, one that is known to have left its source is not added. */
void relocation_add(struct relocation *relocation, uint32_t database, struct span key, const struct way *way);

/* False if no key was added, and then on_done does not run. */
bool relocation_start(struct relocation *relocation);

/* For a write that releases no claim first, once no source has a key with this prefix: has the target refuse
 * the movers of such keys that are still under way. The reply is an integer. */
void relocations_revoke(struct node *target, uint32_t database, struct span prefix, struct call *call);

/* Keeps the first failure only. */
void relocation_fail(struct relocation *relocation, const struct reply *reply);

/* Forgets which keys have moved, once the pool's view is not in that move or stand-ins have served. */
void relocations_follow_view(struct pool *pool, const struct view *previous);
