/* Private to the recovery*.c files. Control thread only. A round_step takes the recovery. */
#pragma once

#include "fleet/hints.h"
#include "fleet/pool.h"
#include "fleet/recovery.h"
#include "fleet/scan.h"
#include "fleet/tokens.h"

struct recovery {
    struct fleet_node *node;
    struct round *round;
    uint64_t began_at;
    bool dropped_copies;
    bool fenced;

    /* Of one pass. */
    struct notes notes;
    struct tokens tokens;
    struct notes holders; /* the names of the nodes with hints for it */

    /* Of the drain or scan under way. */
    round_step *then;
    const struct map_entry *holder;
    struct notes batch;
    struct text cursor;
    struct scan scan;
};

static inline uint64_t recovery_elapsed(const struct recovery *recovery)
{
    return fleet_pool_now(recovery->node->pool) - recovery->began_at;
}

/* NULL if that node has left the pool. */
static inline struct fleet_node *recovery_holder(const struct recovery *recovery)
{
    return fleet_pool_node_named(recovery->node->pool, recovery->holder->key);
}

/* recovery.c */

/* True once it has arranged to start the pass again, because a question failed. */
bool recovery_retries(struct recovery *recovery);

round_callback recovery_warn_of_error;
void recovery_erase_batch(struct recovery *recovery, struct fleet_node *node, bool with_hints);

/* recovery_drain.c and recovery_scan.c. Each ends with `then`, or else starts the pass again. */

void recovery_drain(struct recovery *recovery, round_step *then);
void recovery_empty_node(struct recovery *recovery, round_step *then);

/* With its hints gone, a stand-in's copies are never served, but they take room. This deletes those that it
 * can, and frees the recovery. purge.h keeps the rest from coming back. */
void recovery_purge_and_stop(struct recovery *recovery);
