/* Scans the old ring's nodes for copies of the keys that a move has given up. orphans.h finds only those that
 * have hints, and a stand-in may have lost its hints. Control thread only.
 *
 * The proxy that sweeps does this, and the move lasts until it is done. So the ring's record says that the
 * work is due and whose the keys were, and a proxy that takes the sweep over starts again. */
#pragma once

#include "fleet/notes.h"
#include "fleet/scan.h"

struct purge {
    struct round *round;
    uint64_t record_id;             /* of the ring's record that the rest is about */
    struct notes holders;           /* the names of the nodes to scan */
    const struct map_entry *holder; /* the one being scanned; NULL after the last */
    struct scan scan;
};

void purge_open(struct fleet_pool *pool);
void purge_close(struct fleet_pool *pool);

/* Begins the work if it is due and this proxy sweeps. It stops by itself if the record or the sweeper
 * changes. */
void purge_review(struct fleet_pool *pool);

/* While this is true, the move may neither end nor turn round. */
bool purge_is_due(const struct fleet_pool *pool);

/* The name of the node being scanned, or NULL. Valid until the caller returns to the loop. */
const char *purge_node_name(const struct purge *purge);
