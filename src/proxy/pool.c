#include "proxy/pool.h"

#include "proxy/auth.h"
#include "proxy/feature.h"

/* Searches from where the last match was, which keeps an edited list of nodes linear. */
static struct node *find_node(const struct view *view, uint32_t id, uint32_t *from)
{
    for (uint32_t tried = 0; view && tried < view->node_count; tried++) {
        uint32_t index = (*from + tried) % view->node_count;
        if (view->nodes[index]->id == id) {
            *from = index + 1;
            return view->nodes[index];
        }
    }
    return NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(node_name(*(struct node *const *)a), node_name(*(struct node *const *)b));
}

static void list_members(struct view *view)
{
    view->members = reallocate(NULL, view->node_count, sizeof(struct node *));
    for (uint32_t i = 0; i < view->node_count; i++) {
        view->has_ejected |= view->route->nodes[i].state == NODE_EJECTED;
        if (way_includes_node(view->route, i))
            view->members[view->member_count++] = view->nodes[i];
    }
    /* With every node out, one is needed to fail the requests. */
    if (view->member_count == 0)
        view->members[view->member_count++] = view->nodes[0];
    qsort(view->members, view->member_count, sizeof(struct node *), compare_names);
}

static struct view *view_new(struct pool *pool, struct pool_route *route)
{
    struct view *view = allocate_zeroed(1, sizeof *view + route->node_count * sizeof(struct node *));
    view->references = 1;
    view->placement = route->placement;
    view->settings = route->settings;
    view->generation = pool->worker->generation;
    view->pool = pool;
    view->route = pool_route_retain(route);
    view->node_count = route->node_count;
    list_init(&view->in_retired);

    uint32_t from = 0;
    for (uint32_t i = 0; i < route->node_count; i++) {
        struct node *node = find_node(pool->view, route->nodes[i].id, &from);
        view->nodes[i] = node ? node : node_new(pool, route->nodes[i].id);
        node_enter_view(view->nodes[i], route, i);
    }
    list_members(view);
    return view;
}

void views_report_settled(struct worker *worker)
{
    uint64_t settled = worker->generation;
    if (!list_is_empty(&worker->retired_views))
        settled = CONTAINER_OF(worker->retired_views.next, struct view, in_retired)->retired_by - 1;
    if (settled > worker->settled_generation) {
        worker->settled_generation = settled;
        workers_report_settled(worker);
    }
}

void view_free(struct view *view)
{
    struct worker *worker = view->pool->worker;
    for (uint32_t i = 0; i < view->node_count; i++)
        node_leave_view(view->nodes[i]);
    pool_route_release(view->route);
    list_remove(&view->in_retired);
    free(view->members);
    free(view);
    views_report_settled(worker);
}

struct node *view_any_node(const struct view *view)
{
    for (uint32_t i = 0; i < view->member_count; i++) {
        if (view->members[i]->route->state == NODE_UP)
            return view->members[i];
    }
    return view->members[0];
}

const char *view_redis_version(const struct view *view)
{
    /* Clients refuse to start without a version. Until a node has answered, name the first with RESP3. */
    return view->route->redis_version[0] ? view->route->redis_version : "6.0.0";
}

struct pool *pool_find(struct worker *worker, uint32_t id)
{
    LIST_EACH (item, &worker->pools) {
        struct pool *pool = CONTAINER_OF(item, struct pool, in_worker);
        if (pool->id == id && !pool->removed)
            return pool;
    }
    return NULL;
}

static struct pool *pool_new(struct worker *worker, uint32_t id)
{
    struct pool *pool = allocate_zeroed(1, sizeof *pool);
    pool->worker = worker;
    pool->id = id;
    pool->allowance = allowance_open(id);
    pool->stats.commands = allocate_zeroed(command_count() + 1, sizeof *pool->stats.commands);
    list_init(&pool->clients);
    list_init(&pool->lookouts);
    list_append(&worker->pools, &pool->in_worker);
    return pool;
}

/* Returns the replaced view, or NULL, with the pool's reference. */
static struct view *change_view(struct pool *pool, struct pool_route *route)
{
    struct view *previous = pool->view;
    pool->view = view_new(pool, route);
    pool_stats_enter_ring(&pool->stats, route->config->version, placement_fingerprint(route->placement));
    if (previous && previous->settings != route->settings) {
        LIST_EACH (client, &pool->clients)
            auth_follow_settings(CONTAINER_OF(client, struct client, in_pool));
    }
    features_view_changed(pool, previous);
    return previous;
}

void pool_drain(struct pool *pool, enum close_reason reason)
{
    LIST_EACH (client, &pool->clients)
        client_drain(CONTAINER_OF(client, struct client, in_pool), reason);
}

void pool_collect(struct pool *pool)
{
    if (!pool->removed || !list_is_empty(&pool->clients))
        return;
    features_pool_closing(pool);
    links_fail_of_pool(pool, "its pool was removed");
    list_remove(&pool->in_worker);
    view_release(pool->view);
    text_free(&pool->ring_info);
    allowance_close(pool->allowance);
    free(pool->stats.commands);
    free(pool);
}

static bool names_pool(struct pool_route *const *routes, size_t count, uint32_t id)
{
    for (size_t i = 0; i < count; i++) {
        if (routes[i]->id == id)
            return true;
    }
    return false;
}

void pools_apply(struct worker *worker, struct pool_route *const *routes, size_t count)
{
    /* Stands for the views not yet replaced, so that the snapshot cannot settle half applied. */
    struct view applying = {.retired_by = worker->generation};
    list_append(&worker->retired_views, &applying.in_retired);

    for (size_t i = 0; i < count; i++) {
        struct pool *pool = pool_find(worker, routes[i]->id);
        if (pool && pool->view->route == routes[i])
            continue;
        struct view *previous = change_view(pool ? pool : pool_new(worker, routes[i]->id), routes[i]);
        if (previous) {
            previous->retired_by = worker->generation;
            list_append(&worker->retired_views, &previous->in_retired);
            view_release(previous);
        }
    }
    LIST_EACH (item, &worker->pools) {
        struct pool *pool = CONTAINER_OF(item, struct pool, in_worker);
        if (pool->removed || names_pool(routes, count, pool->id))
            continue;
        pool->removed = true;
        pool_drain(pool, CLOSE_RECONFIGURED);
        pool_collect(pool);
    }
    list_remove(&applying.in_retired);
}
