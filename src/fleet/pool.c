#include "fleet/pool.h"

#include "fleet/fleet.h"

struct fleet_node *fleet_pool_node_named(const struct fleet_pool *pool, struct span name)
{
    struct map_entry *found = map_find(&pool->nodes_by_name, name);
    return found ? CONTAINER_OF(found, struct fleet_node, by_name) : NULL;
}

uint64_t fleet_pool_now(const struct fleet_pool *pool)
{
    return uv_now(&pool->fleet->loop);
}

static struct fleet_node *configure_node(struct fleet_pool *pool, const struct placement *placement,
                                         uint32_t index, bool from_file)
{
    const struct config_node *settings = placement_node(placement, index);
    struct fleet_node *node = fleet_pool_find_node(pool, settings->name);
    /* A node that has left the file keeps the settings that it last had there, which are newer than the
     * record's. */
    if (!node)
        fleet_node_configure(node = fleet_node_new(pool, settings->name), settings,
                             placement_layout(placement));
    else if (from_file)
        fleet_node_configure(node, settings, placement_layout(placement));
    else if (!node->in_file)
        fleet_node_configure(node, node->settings, node->layout);
    return node;
}

static void route_to_nodes(struct fleet_pool *pool, const struct placement *placement)
{
    for (uint32_t i = 0; placement && i < placement_node_count(placement); i++)
        configure_node(pool, placement, i, false)->routed = true;
}

static void settle_membership(struct fleet_node *node)
{
    bool forgotten = ring_record_forgets(&node->pool->reshard.record, node->name);
    if (node->was_routed && !node->forgotten && (forgotten || !node->routed))
        outage_give_up(node);
    node->forgotten = forgotten;
    if (!node->routed && !node->in_file) {
        fleet_node_free(node);
    } else if (node->routed && !node->was_routed && node->state == NODE_UP) {
        /* It has missed the libraries that were loaded while it waited to join. */
        functions_doubt(node);
        functions_supply(node);
    }
}

void fleet_pool_reconcile(struct fleet_pool *pool)
{
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        node->was_routed = node->routed;
        node->routed = node->in_file = false;
    }
    for (uint32_t i = 0; i < placement_node_count(pool->plan->placement); i++)
        configure_node(pool, pool->plan->placement, i, true)->in_file = true;
    route_to_nodes(pool, reshard_placement(pool));
    route_to_nodes(pool, reshard_other_placement(pool));
    LIST_EACH (item, &pool->nodes)
        settle_membership(CONTAINER_OF(item, struct fleet_node, link));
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
    reshard_follow_file(pool);
    outages_hurry(pool);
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

static void fill_nodes(const struct fleet_pool *pool, struct pool_route *route,
                       const struct placement *placement, uint32_t *numbers, uint32_t *filled)
{
    for (uint32_t i = 0; i < placement_node_count(placement); i++) {
        struct fleet_node *node = fleet_pool_find_node(pool, placement_node(placement, i)->name);
        if (node->number >= *filled || route->nodes[node->number].id != node->id) {
            node->number = (*filled)++;
            route->nodes[node->number].settings = placement_node(placement, i);
            fleet_node_fill_route(node, &route->nodes[node->number]);
        }
        if (numbers)
            numbers[i] = node->number;
    }
}

static struct pool_route *route_with_nodes(const struct fleet_pool *pool)
{
    struct pool_route *route =
        pool_route_new(pool->plan->listener_count, (uint32_t)pool->nodes_by_name.count);
    route->placement = placement_retain(reshard_placement(pool));
    route->node_count = 0;
    fill_nodes(pool, route, route->placement, NULL, &route->node_count);

    const struct reshard *reshard = &pool->reshard;
    struct placement *other = reshard_other_placement(pool);
    route->change =
        (struct ring_change){.phase = reshard->record.head.phase,
                             .move_id = reshard_move_id(pool),
                             .keeps_target = reshard->record.head.keeps_target,
                             .sweeps = reshard->sweeps && reshard->record.head.phase == RING_MOVING};
    if (other) {
        route->change.other = placement_retain(other);
        route->change.other_nodes = allocate_zeroed(placement_node_count(other), sizeof(uint32_t));
        fill_nodes(pool, route, other, route->change.other_nodes, &route->node_count);
    }
    return route;
}

struct pool_route *fleet_pool_build_route(struct fleet_pool *pool)
{
    if (!pool->route_is_stale)
        return pool_route_retain(pool->route);

    const struct pool_plan *plan = pool->plan;
    struct pool_route *route = route_with_nodes(pool);
    route->id = pool->id;
    route->config = config_retain(pool->config);
    route->settings = pool->settings;
    route->listener_tls = tls_context_retain(plan->listener_tls);
    route->node_tls = tls_context_retain(plan->node_tls);
    for (size_t i = 0; i < plan->listener_count; i++)
        route->listeners[i] = listener_retain(plan->listeners[i]);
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
    outages_open(pool);
    orphans_open(pool);
    purge_open(pool);
    reshard_open(pool);
    return pool;
}

void fleet_pool_free(struct fleet_pool *pool)
{
    LIST_EACH (item, &pool->nodes)
        fleet_node_free(CONTAINER_OF(item, struct fleet_node, link));
    outages_close(pool);
    orphans_close(pool);
    purge_close(pool);
    reshard_close(pool);
    pool_route_release(pool->route);
    free(pool);
}
