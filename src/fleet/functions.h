/* Gives a node that joins, returns or restarts the FUNCTION libraries of its pool, copied from a peer.
 * Control thread only. */
#pragma once

#include <stddef.h>

struct fleet_node;

/* Zero to start. */
struct functions {
    enum {
        FUNCTIONS_IN_DOUBT,
        FUNCTIONS_COPYING,
        FUNCTIONS_PRESENT
    } state;
    size_t library_count; /* when last seen; only for choosing a peer */
    struct library_copy *copy;
};

/* The node may have lost or missed libraries. Stops any copy to it. */
void functions_doubt(struct fleet_node *node);

/* Starts a copy if the node is in doubt, and reviews the node when it ends. A copy that loses a connection
 * leaves the node in doubt, so call this after each probe. */
void functions_supply(struct fleet_node *node);
