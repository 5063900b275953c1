/* One name in a pool, and the servers behind it. Control thread only. */
#pragma once

#include "fleet/functions.h"
#include "fleet/outage.h"
#include "fleet/replicas.h"
#include "fleet/seat.h"
#include "fleet/server.h"
#include "routing/snapshot.h"

struct fleet_node {
    char *name;
    uint32_t id;
    struct fleet_pool *pool;
    struct list link; /* in the pool, oldest first */
    struct map_entry by_name, by_id;
    /* Set by fleet_pool_reconcile alone. */
    bool in_file;
    bool routed; /* the record of the ring names it, or there is no record */
    bool was_routed;
    bool forgotten;
    const struct config_node *settings;
    struct config_layout *layout; /* keeps `settings` alive */
    uint32_t access;              /* the pool's, when the servers were opened */

    struct server *primary;    /* NULL until Sentinel names one */
    struct sentinel *sentinel; /* NULL for a configured address */
    struct replicas replicas;
    struct functions functions;
    struct server_facts seen; /* the primary's version and run ID at its last passing probe */

    struct absence absence;
    struct seat seat;

    /* Set by fleet_node_review alone. */
    enum node_state state;
    bool was_out;
    bool warming; /* a first verdict is on its way, and is worth holding a reload back for */
    uint32_t incarnation, reader_incarnation;

    bool logged_down;
    uint32_t number; /* in the route last built */
};

/* Enters itself in the pool. A node is down until it has been configured and has passed a probe. */
struct fleet_node *fleet_node_new(struct fleet_pool *pool, const char *name);
void fleet_node_free(struct fleet_node *node);

/* Retains the layout that holds `settings`. Servers whose address and credentials are unchanged are kept. */
void fleet_node_configure(struct fleet_node *node, const struct config_node *settings,
                          struct config_layout *layout);

/* Decides the node's state, and has any change published. Call it after changing what the state depends on.
 */
void fleet_node_review(struct fleet_node *node);

/* What its probes say. The state also depends on outage.h and reshard.h. */
bool fleet_node_is_healthy(const struct fleet_node *node);

/* Why the node is not up, with no secret in it. Valid until the caller returns to the loop. */
const char *fleet_node_fault(const struct fleet_node *node);

/* Probes whatever is taking the node's traffic, now. */
void fleet_node_suspect(struct fleet_node *node);

/* Fills in everything but `settings`. */
void fleet_node_fill_route(const struct fleet_node *node, struct node_route *route);

/* Logs a change of state, once the workers have been handed it. */
void fleet_node_log_change(struct fleet_node *node);

/* Opens a server with the pool's credentials. */
struct server *fleet_node_open_server(struct fleet_node *node, enum server_kind kind,
                                      const struct address *address, void (*on_probed)(void *node));
