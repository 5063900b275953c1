/* One pool as the control thread keeps it, across reloads. Control thread only. */
#pragma once

#include "fleet/node.h"
#include "fleet/orphans.h"
#include "fleet/plan.h"
#include "fleet/purge.h"
#include "fleet/reshard.h"

struct fleet_pool {
    struct fleet *fleet;
    uint32_t id;
    const struct pool_plan *plan; /* these three are borrowed from the fleet's plan */
    const struct config_pool *settings;
    struct config *config;
    uint32_t access; /* changes when connections to nodes must be made anew */

    struct list nodes;
    struct map nodes_by_name;
    struct outages outages;
    struct orphans orphans;
    struct purge purge;
    struct reshard reshard;

    struct pool_route *route; /* the last one built; NULL until the pool is first published */
    bool route_is_stale;
};

struct fleet_pool *fleet_pool_new(struct fleet *fleet);
void fleet_pool_free(struct fleet_pool *pool);

/* Puts a plan in force. The previous one must live until this returns. */
void fleet_pool_apply(struct fleet_pool *pool, const struct plan *plan, size_t index);

/* Makes the set of nodes match the placements that the pool needs. The only place where nodes come and go. */
void fleet_pool_reconcile(struct fleet_pool *pool);

/* Each is NULL if the pool has no such node. */
struct fleet_node *fleet_pool_node_named(const struct fleet_pool *pool, struct span name);

static inline struct fleet_node *fleet_pool_find_node(const struct fleet_pool *pool, const char *name)
{
    return fleet_pool_node_named(pool, span_of(name));
}

/* The control loop's clock, in milliseconds. */
uint64_t fleet_pool_now(const struct fleet_pool *pool);

/* Something in the pool's route has changed: has it rebuilt and published before the loop next waits. */
void fleet_pool_changed(struct fleet_pool *pool);

/* Returns one reference to the route as things stand. The only place where one is built. */
struct pool_route *fleet_pool_build_route(struct fleet_pool *pool);
