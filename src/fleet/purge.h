/* Scans nodes for copies that a change of ring could bring back. Hints cannot find them all, because a
 * stand-in may have lost its hints. Control thread only.
 *
 * Before a cache's keys move, each node of the new ring loses the keys that it is about to own and does not
 * own yet, however they came there. A move that gives a node up also takes that node's keys off the others,
 * which is all that a cache that has become a store can allow.
 *
 * The proxy that sweeps, or is going to, does this, and the next phase waits for it. So the ring's record
 * says what work is due, and a proxy that takes over starts again. */
#pragma once

#include "fleet/notes.h"
#include "fleet/scan.h"

struct purge {
    struct round *round;
    uint64_t task_id;               /* of the work that the rest is about, or 0 */
    struct notes holders;           /* the names of the nodes to scan */
    const struct map_entry *holder; /* the one being scanned; NULL after the last */
    struct scan scan;
};

void purge_open(struct fleet_pool *pool);
void purge_close(struct fleet_pool *pool);

/* Begins the work if it is due and this proxy leads. It stops by itself if the task or the leader changes. */
void purge_review(struct fleet_pool *pool);

/* Hints were lost, so the nodes that have been scanned may hold copies again. */
void purge_start_over(struct purge *purge);

/* While this is true, this proxy may not begin a move, end one or turn one round. Only the leader's work
 * makes it false. */
bool purge_is_due(const struct fleet_pool *pool);

/* The name of the node being scanned, or NULL. Valid until the caller returns to the loop. */
const char *purge_node_name(const struct purge *purge);
