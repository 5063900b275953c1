#include "routing/snapshot.h"

struct pool_route *pool_route_new(size_t listener_count, uint32_t node_count)
{
    struct pool_route *route = allocate_zeroed(1, sizeof *route);
    atomic_init(&route->references, 1);
    route->listeners = allocate_zeroed(listener_count, sizeof(struct listener *));
    route->listener_count = listener_count;
    route->nodes = allocate_zeroed(node_count, sizeof *route->nodes);
    route->node_count = node_count;
    return route;
}

struct pool_route *pool_route_retain(struct pool_route *route)
{
    atomic_fetch_add(&route->references, 1);
    return route;
}

void pool_route_release(struct pool_route *route)
{
    if (!route || atomic_fetch_sub(&route->references, 1) > 1)
        return;
    for (size_t i = 0; i < route->listener_count; i++)
        listener_release(route->listeners[i]);
    tls_context_release(route->listener_tls);
    tls_context_release(route->node_tls);
    placement_release(route->placement);
    placement_release(route->change.other);
    free(route->change.other_nodes);
    config_release(route->config);
    free(route->listeners);
    free(route->nodes);
    free(route);
}

struct snapshot *snapshot_new(size_t pool_count)
{
    struct snapshot *snapshot = allocate_zeroed(1, sizeof *snapshot);
    atomic_init(&snapshot->references, 1);
    snapshot->pools = allocate_zeroed(pool_count, sizeof(struct pool_route *));
    snapshot->pool_count = pool_count;
    return snapshot;
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
    atomic_fetch_add(&snapshot->references, 1);
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1)
        return;
    for (size_t i = 0; i < snapshot->pool_count; i++)
        pool_route_release(snapshot->pools[i]);
    config_release(snapshot->config);
    free(snapshot->pools);
    free(snapshot);
}
