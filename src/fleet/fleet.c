#include "fleet/fleet.h"

#include "base/random.h"
#include "fleet/job.h"
#include "fleet/pool.h"

/* The longest that a new plan waits for first verdicts on its nodes. Those still undecided start as down. */
#define LONGEST_WARM_UP 2000

struct waiter {
    struct list link;
    void (*on_settled)(void *context);
    void *context;
};

uint32_t fleet_new_id(struct fleet *fleet)
{
    return ++fleet->last_id;
}

struct fleet_node *fleet_find_node(const struct fleet *fleet, uint32_t id)
{
    struct map_entry *found = map_find(&fleet->nodes_by_id, (struct span){(const char *)&id, sizeof id});
    return found ? CONTAINER_OF(found, struct fleet_node, by_id) : NULL;
}

static void wake_waiters(struct list *waiters)
{
    for (struct list *item; (item = list_take(waiters));) {
        struct waiter *waiter = CONTAINER_OF(item, struct waiter, link);
        waiter->on_settled(waiter->context);
        free(waiter);
    }
}

static void on_snapshot_settled(void *waiters)
{
    wake_waiters(waiters);
    free(waiters);
}

static void publish_snapshot(struct fleet *fleet)
{
    struct snapshot *snapshot = snapshot_new(fleet->pool_count);
    snapshot->config = config_retain(fleet->plan->config);
    snapshot->workers = fleet->plan->workers;
    for (size_t i = 0; i < fleet->pool_count; i++)
        snapshot->pools[i] = fleet_pool_build_route(fleet->pools[i]);

    struct list *waiters = NULL;
    if (!list_is_empty(&fleet->waiters)) {
        waiters = allocate(sizeof *waiters);
        list_take_all(waiters, &fleet->waiters);
    }
    workers_publish(fleet->workers, snapshot, waiters ? on_snapshot_settled : NULL, waiters);
    snapshot_release(snapshot);

    for (size_t i = 0; i < fleet->pool_count; i++)
        LIST_EACH (item, &fleet->pools[i]->nodes)
            fleet_node_log_change(CONTAINER_OF(item, struct fleet_node, link));
}

static void on_publish_due(uv_idle_t *publish)
{
    struct fleet *fleet = CONTAINER_OF(publish, struct fleet, publish);
    uv_idle_stop(publish);
    if (fleet->warming_nodes > 0 && uv_is_active((uv_handle_t *)&fleet->warm_up))
        return;
    uv_timer_stop(&fleet->warm_up);
    publish_snapshot(fleet);
}

void fleet_publish(struct fleet *fleet, void (*on_settled)(void *context), void *context)
{
    if (on_settled) {
        struct waiter *waiter = allocate(sizeof *waiter);
        *waiter = (struct waiter){.on_settled = on_settled, .context = context};
        list_append(&fleet->waiters, &waiter->link);
    }
    if (fleet->workers)
        uv_idle_start(&fleet->publish, on_publish_due);
}

static void on_warm_up_over(uv_timer_t *warm_up)
{
    fleet_publish(CONTAINER_OF(warm_up, struct fleet, warm_up), NULL, NULL);
}

static void free_pools(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->pool_count; i++)
        if (fleet->pools[i])
            fleet_pool_free(fleet->pools[i]);
    free(fleet->pools);
    fleet->pools = NULL;
    fleet->pool_count = 0;
}

void fleet_commit(struct fleet *fleet, struct plan *plan)
{
    log_configure(plan->config->log.level, plan->config->log.format);
    for (size_t i = 0; i < plan->config->warnings.count; i++)
        log_warning("file_warning", "%s", plan->config->warnings.items[i]);
    struct fleet_pool **pools = allocate_zeroed(plan->pool_count, sizeof(struct fleet_pool *));
    for (size_t i = 0; i < plan->pool_count; i++) {
        long predecessor = plan->pools[i].predecessor;
        pools[i] = predecessor < 0 ? fleet_pool_new(fleet) : fleet->pools[predecessor];
        if (predecessor >= 0)
            fleet->pools[predecessor] = NULL;
        fleet_pool_apply(pools[i], plan, i);
    }
    free_pools(fleet);
    plan_free(fleet->plan);
    fleet->plan = plan;
    fleet->pools = pools;
    fleet->pool_count = plan->pool_count;
    uv_timer_start(&fleet->warm_up, on_warm_up_over, LONGEST_WARM_UP, 0);
    if (fleet->observer.on_committed)
        fleet->observer.on_committed(fleet);
}

static void on_node_trouble(void *context, uint32_t node_id)
{
    struct fleet_node *node = fleet_find_node(context, node_id);
    if (node)
        fleet_node_suspect(node);
}

void fleet_open(struct fleet *fleet, const char *path)
{
    *fleet = (struct fleet){.proxy_id = random_number()};
    REQUIRE(uv_loop_init(&fleet->loop) == 0);
    service_open(&fleet->service);
    mailbox_open(&fleet->mailbox, &fleet->loop);
    resolver_open(&fleet->resolver, &fleet->loop, &fleet->mailbox);
    reloader_open(fleet, path);
    uv_idle_init(&fleet->loop, &fleet->publish);
    uv_timer_init(&fleet->loop, &fleet->warm_up);
    list_init(&fleet->waiters);
    fleet->workers = workers_new(
        &fleet->mailbox, (struct workers_observer){.on_node_trouble = on_node_trouble, .context = fleet});
}

static void on_drained(uv_idle_t *publish)
{
    struct fleet *fleet = CONTAINER_OF(publish, struct fleet, publish);
    fleet->left_threads = job_abandon_all();
    mailbox_close(&fleet->mailbox);
    wake_waiters(&fleet->waiters);
    reloader_close(fleet);
    if (fleet->observer.on_closing)
        fleet->observer.on_closing(fleet);
    free_pools(fleet);
    if (!fleet->left_threads) /* or a reload may still be reading it */
        plan_free(fleet->plan);
    resolver_close(&fleet->resolver);
    uv_close((uv_handle_t *)&fleet->publish, NULL);
    uv_close((uv_handle_t *)&fleet->warm_up, NULL);
}

/* This runs among other letters, which must still find the fleet whole, so closing waits for the next turn.
 */
static void on_workers_stopped(void *context)
{
    struct fleet *fleet = context;
    fleet->workers = NULL;
    uv_idle_stop(&fleet->publish);
    uv_idle_start(&fleet->publish, on_drained);
}

void fleet_stop(struct fleet *fleet)
{
    if (fleet->stopping)
        return;
    fleet->stopping = true;
    service_close(&fleet->service);
    workers_stop(fleet->workers, fleet->plan ? fleet->plan->config->drain_timeout : 0, on_workers_stopped,
                 fleet);
}
