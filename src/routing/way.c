#include "routing/way.h"

/* Passes over ejected nodes only. Behind one that is merely down, a key might have a copy that nothing
 * tracks. */
static void find_stand_in(const struct pool_route *route, struct span key, struct way *way)
{
    size_t most = LESSER(route->settings->failover.depth, MOST_FAILOVER_DEPTH) + 1;
    size_t count = placement_owners(route->placement, key, way->skipped, most);
    for (uint32_t i = 1; i < count; i++) {
        if (route->nodes[way->skipped[i]].state != NODE_EJECTED) {
            way->node = way->skipped[i];
            way->skipped_count = i;
            return;
        }
    }
}

struct way way_find(const struct pool_route *route, struct span key)
{
    uint32_t owner = placement_owner(route->placement, key);
    struct way way = {.node = owner, .source = NO_NODE};
    if (route->nodes[owner].state == NODE_EJECTED)
        find_stand_in(route, key, &way);
    way.held = route->nodes[way.node].state == NODE_HELD;
    if (route->change.phase <= RING_PREPARING)
        return way;

    uint32_t other = way_other_owner(route, key);
    if (other == owner)
        return way;
    if (ring_phase_holds(route->change.phase)) {
        way.held = true;
    } else if (!route->nodes[other].forgotten) {
        way.source = other;
        way.held |= route->nodes[other].state == NODE_HELD;
    }
    return way;
}

static bool has_node_in(const struct pool_route *route, enum node_state state)
{
    for (uint32_t i = 0; i < route->node_count; i++) {
        if (route->nodes[i].state == state)
            return true;
    }
    return false;
}

bool ways_are_held(const struct pool_route *route)
{
    return ring_phase_holds(route->change.phase) || has_node_in(route, NODE_HELD);
}

bool ways_are_direct(const struct pool_route *route)
{
    return route->change.phase != RING_MOVING && !ways_are_held(route) && !has_node_in(route, NODE_EJECTED);
}

bool way_includes_node(const struct pool_route *route, uint32_t node)
{
    if (route->nodes[node].state == NODE_EJECTED)
        return false;
    if (node < placement_node_count(route->placement))
        return true;
    return ring_phase_routes_by_next(route->change.phase) && !route->nodes[node].forgotten;
}
