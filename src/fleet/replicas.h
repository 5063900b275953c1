/* A node's replicas, and which of them takes its reads. They are probed only in a pool that reads from
 * replicas. Control thread only. */
#pragma once

#include "config/config.h"
#include "fleet/lag.h"

struct fleet_node;

struct replica {
    struct server *server;
    const char *zone; /* borrowed from the node's settings; may be NULL */
};

/* Zero to start. */
struct replicas {
    struct replica *items;
    size_t count;
    struct server *reader; /* NULL while reads go to the primary */
    struct lag_history primary_offsets;
};

/* Makes the set match the node's settings, plus what Sentinel reports (which may be NULL). Review the node
 * afterwards. */
void replicas_arrange(struct fleet_node *node, const struct config_addresses *reported);
void replicas_close(struct fleet_node *node);

/* After each probe that the primary passes. */
void replicas_note_primary(struct fleet_node *node);

/* For fleet_node_review: sets and returns the reader. */
const struct server *replicas_choose(struct fleet_node *node);
