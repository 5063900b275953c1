/* Where one key goes under a route whose nodes may be out, or whose keys may be moving. Pure; any thread. */
#pragma once

#include "routing/snapshot.h"

#define NO_NODE UINT32_MAX
#define MOST_FAILOVER_DEPTH 7

/* Nodes are numbered as in the route. */
struct way {
    uint32_t node;   /* serves the key: its owner, or a stand-in */
    uint32_t source; /* its owner before the move, if that differs and has not been given up; else NO_NODE */
    bool held;       /* the key must wait for the next route */
    uint32_t skipped_count;
    uint32_t
        skipped[MOST_FAILOVER_DEPTH + 1]; /* the ejected nodes that `node` stands in for, the owner first */
};

struct way way_find(const struct pool_route *route, struct span key);

/* True when every key simply goes to its owner, and way_find has nothing to add. */
bool ways_are_direct(const struct pool_route *route);

/* True when some keys must wait for the next route. */
bool ways_are_held(const struct pool_route *route);

/* False for a node whose keys are out of the pool's sight for now: one that is ejected or given up, and one
 * that is only about to join. */
bool way_includes_node(const struct pool_route *route, uint32_t node);

/* The ID of the key's owner, whether or not that is up. */
static inline uint32_t way_owner_id(const struct pool_route *route, struct span key)
{
    return route->nodes[placement_owner(route->placement, key)].id;
}

/* The key's owner on the other side of a change. Only while the route is not stable. */
static inline uint32_t way_other_owner(const struct pool_route *route, struct span key)
{
    return route->change.other_nodes[placement_owner(route->change.other, key)];
}
