/* A worker's side of a pool.
 *
 *   pool  lasts across reloads; holds the clients and the counters, and points to the current view
 *   view  one published pool_route with this worker's nodes; each request keeps the view that routed it
 *   node  lasts while any view names it; holds the links (node.h)
 *
 * A snapshot is settled when no older view is left, so nothing may keep a view for an open-ended time. */
#pragma once

#include "proxy/allowance.h"
#include "proxy/node.h"
#include "proxy/worker.h"
#include "routing/way.h"

struct view {
    size_t references;
    const struct placement *placement;
    const struct config_pool *settings;
    unsigned detours; /* the gates that every request must pass, as in gate.h */
    bool has_ejected;
    bool holds_keys;
    uint64_t generation;
    struct pool *pool;
    struct pool_route *route;
    uint64_t retired_by; /* the generation that replaced it */
    struct list in_retired;
    struct node **members; /* the nodes that hold its keys now, by name: the same order in every proxy */
    uint32_t member_count;
    uint32_t node_count;
    struct node *nodes[];
};

struct pool {
    struct view *view;
    struct worker *worker;
    struct pool_stats stats;
    uint32_t id;
    bool removed; /* from the file; it lasts until its clients have their answers */
    struct list in_worker;
    struct list clients;
    uint32_t open_clients;
    uint32_t blocked_clients;
    struct hold *hold;
    struct sweep *sweep;
    struct list groups;
    uint64_t *moved_keys; /* hashes of some that are known to have moved */
    uint64_t claim_prefix;
    uint64_t claims_made;
    uint64_t move_failed_at; /* when a key last could not be moved */
    struct text ring_info;   /* the control thread's lines for INFO */

    size_t dedicated_links;      /* this worker's */
    struct allowance *allowance; /* counts all workers' */
    struct list lookouts;
    struct hub *hub; /* its subscriptions */

    uint32_t until_sample; /* requests; see hot_detect.h */
    uint64_t sample_seed;
    struct sketch *sketch;
    struct hot_store *hot; /* NULL unless the pool keeps copies of hot keys */

    uint64_t slow_after; /* nanoseconds */
    struct list slowlog;
    size_t slowlog_length;
    uint64_t slowlog_written_at;
};

static inline struct view *view_retain(struct view *view)
{
    view->references++;
    return view;
}

void view_free(struct view *view);

static inline void view_release(struct view *view)
{
    if (--view->references == 0)
        view_free(view);
}

/* The node that serves a key under this view. */
static inline struct node *view_node_for(const struct view *view, struct span key)
{
    if (UNLIKELY(view->has_ejected))
        return view->nodes[way_find(view->route, key).node];
    return view->nodes[placement_owner(view->placement, key)];
}

/* For a command that any node can answer: one that is up if there is any, and the same from call to call. */
struct node *view_any_node(const struct view *view);

/* The lowest among the nodes. */
const char *view_redis_version(const struct view *view);

/* NULL for a pool that is not in the worker's snapshot. */
struct pool *pool_find(struct worker *worker, uint32_t id);

/* Claims `count` of limits.dedicated_connections, each for one node_borrow_reserved_link. */
static inline bool pool_reserve_links(struct pool *pool, size_t count)
{
    return allowance_take(pool->allowance, count, pool->view->settings->limits.dedicated_connections);
}

/* Closes each client once it has its answers. */
void pool_drain(struct pool *pool, enum close_reason reason);

/* Frees a removed pool that has no client left. */
void pool_collect(struct pool *pool);

void pools_apply(struct worker *worker, struct pool_route *const *routes, size_t count);
void views_report_settled(struct worker *worker);
