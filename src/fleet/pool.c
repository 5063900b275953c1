#include "fleet/pool.h"

#include "fleet/fleet.h"

struct fleet_node *fleet_pool_find_node(const struct fleet_pool *pool, const char *name)
{
    struct map_entry *found = map_find(&pool->nodes_by_name, span_of(name));
    return found ? CONTAINER_OF(found, struct fleet_node, by_name) : NULL;
}

/* Of several placements that name a node, the first gives it its settings. */
static void want_nodes(struct fleet_pool *pool, const struct placement *placement)
{
    for (uint32_t i = 0; i < placement_node_count(placement); i++) {
        const struct config_node *settings = placement_node(placement, i);
        struct fleet_node *node = fleet_pool_find_node(pool, settings->name);
        if (!node)
            node = fleet_node_new(pool, settings->name);
        if (!node->wanted)
            fleet_node_configure(node, settings, placement_layout(placement));
        node->wanted = true;
    }
}

static void drop_unwanted_nodes(struct fleet_pool *pool)
{
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->wanted)
            node->wanted = false;
        else
            fleet_node_free(node);
    }
}

void fleet_pool_reconcile(struct fleet_pool *pool)
{
    want_nodes(pool, pool->plan->placement);
    drop_unwanted_nodes(pool);
    fleet_pool_changed(pool);
}

void fleet_pool_apply(struct fleet_pool *pool, const struct plan *plan, size_t index)
{
    const struct config_pool *settings = plan->pools[index].settings;
    if (pool->settings && !plan_access_equals(pool->settings, settings))
        pool->access++;
    pool->plan = &plan->pools[index];
    pool->settings = settings;
    pool->config = plan->config;
    fleet_pool_reconcile(pool);

    /* The interval may be shorter now, and an operator who has mended a node should not wait out its backoff.
     */
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->primary)
            server_hurry(node->primary);
    }
}

void fleet_pool_changed(struct fleet_pool *pool)
{
    pool->route_is_stale = true;
    fleet_publish(pool->fleet, NULL, NULL);
}

static void fill_lowest_version(const struct fleet_pool *pool, struct pool_route *route)
{
    LIST_EACH (item, &pool->nodes) {
        const char *version = CONTAINER_OF(item, struct fleet_node, link)->seen.version;
        if (version[0] && (!route->redis_version[0] || strverscmp(version, route->redis_version) < 0))
            memcpy(route->redis_version, version, strlen(version) + 1);
    }
}

struct pool_route *fleet_pool_build_route(struct fleet_pool *pool)
{
    if (!pool->route_is_stale)
        return pool_route_retain(pool->route);

    const struct pool_plan *plan = pool->plan;
    struct pool_route *route = pool_route_new(plan->listener_count, placement_node_count(plan->placement));
    route->id = pool->id;
    route->config = config_retain(pool->config);
    route->settings = pool->settings;
    route->placement = placement_retain(plan->placement);
    route->listener_tls = tls_context_retain(plan->listener_tls);
    route->node_tls = tls_context_retain(plan->node_tls);
    for (size_t i = 0; i < plan->listener_count; i++)
        route->listeners[i] = listener_retain(plan->listeners[i]);
    for (uint32_t i = 0; i < route->node_count; i++) {
        route->nodes[i].settings = placement_node(route->placement, i);
        fleet_node_fill_route(fleet_pool_find_node(pool, route->nodes[i].settings->name), &route->nodes[i]);
    }
    fill_lowest_version(pool, route);

    pool_route_release(pool->route);
    pool->route = route;
    pool->route_is_stale = false;
    return pool_route_retain(route);
}

struct fleet_pool *fleet_pool_new(struct fleet *fleet)
{
    struct fleet_pool *pool = allocate_zeroed(1, sizeof *pool);
    pool->fleet = fleet;
    pool->id = fleet_new_id(fleet);
    list_init(&pool->nodes);
    return pool;
}

void fleet_pool_free(struct fleet_pool *pool)
{
    drop_unwanted_nodes(pool);
    pool_route_release(pool->route);
    free(pool);
}
