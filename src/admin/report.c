#include "admin/report.h"

#include "proxy/pool.h"

#include <time.h>

#define ROUND_TIMEOUT_MILLISECONDS 5000
/* The pause after a round, as a multiple of the time that answering took. */
#define PAUSE_FACTOR 3

static void add_counts(uint64_t *sums, const uint64_t *counts, size_t length)
{
    for (size_t i = 0; i < length; i++)
        sums[i] += counts[i];
}

static void add_latency(struct latency *sum, const struct latency *latency)
{
    sum->total_nanoseconds += latency->total_nanoseconds;
    add_counts(sum->buckets, latency->buckets, LATENCY_BUCKETS);
}

static void add_rings(struct ring_tally *sums, struct pool_stats *stats)
{
    pool_stats_tally(stats);
    for (const struct ring_tally *ring = stats->rings;
         ring < stats->rings + RINGS_TALLIED && ring->fingerprint; ring++)
        ring_tally_find(sums, ring->version, ring->fingerprint)->requests += ring->requests;
}

static void add_hot_stats(struct hot_stats *sum, const struct hot_stats *stats)
{
    sum->hits += stats->hits;
    sum->fills += stats->fills;
    sum->invalidations += stats->invalidations;
    sum->spills += stats->spills;
    sum->spill_misses += stats->spill_misses;
}

static void add_pool(struct pool_report *sum, const struct pool *pool)
{
    add_counts(sum->stats.errors, pool->stats.errors, CAUSE_COUNT);
    add_counts(sum->stats.closed, pool->stats.closed, CLOSE_REASON_COUNT);
    sum->stats.accepted += pool->stats.accepted;
    sum->stats.reads += pool->stats.reads;
    sum->stats.misses += pool->stats.misses;
    sum->stats.retries += pool->stats.retries;
    sum->stats.hints += pool->stats.hints;
    sum->stats.keys_moved += pool->stats.keys_moved;
    sum->stats.bytes_received += pool->stats.bytes_received;
    sum->stats.bytes_sent += pool->stats.bytes_sent;
    sum->stats.throttled += pool->stats.throttled;
    sum->stats.deferred += pool->stats.deferred;
    for (size_t i = 0; i <= command_count(); i++) {
        sum->stats.commands[i].errors += pool->stats.commands[i].errors;
        add_latency(&sum->stats.commands[i].latency, &pool->stats.commands[i].latency);
    }
    add_hot_stats(&sum->stats.hot, &pool->stats.hot);
    hot_report_add(&sum->hot, pool);
    sum->clients += pool->open_clients;
    sum->blocked_clients += pool->blocked_clients;
    sum->dedicated_links += pool->dedicated_links;
}

static struct span key_of(const uint32_t *id)
{
    return (struct span){(const char *)id, sizeof *id};
}

static struct node_report *find_node(const struct reporter *reporter, uint32_t id)
{
    struct map_entry *found = map_find(&reporter->nodes_by_id, key_of(&id));
    return found ? CONTAINER_OF(found, struct node_report, by_id) : NULL;
}

static void add_node(struct pool_report *pool, struct node_report *sum, const struct node *node)
{
    add_counts(sum->stats.errors, node->stats.errors, CAUSE_COUNT);
    sum->stats.connections_opened += node->stats.connections_opened;
    add_latency(&sum->stats.latency, &node->stats.latency);
    LIST_EACH (link, &node->links)
        pool->links++;
}

static void visit_worker(struct visit *round, struct worker *worker)
{
    struct reporter *reporter = CONTAINER_OF(round, struct reporter, round);
    for (size_t i = 0; i < reporter->report.pool_count; i++) {
        struct pool_report *sum = &reporter->report.pools[i];
        struct pool *pool = pool_find(worker, sum->id);
        if (!pool)
            continue;
        add_pool(sum, pool);
        add_rings(sum->stats.rings, &pool->stats);
        for (uint32_t n = 0; n < pool->view->node_count; n++) {
            struct node_report *node = find_node(reporter, pool->view->nodes[n]->id);
            if (node)
                add_node(sum, node, pool->view->nodes[n]);
        }
    }
}

/* By number alone, since a reload may free pools and nodes while the round is out. */
static void list_pool(struct reporter *reporter, struct pool_report *listed, const struct fleet_pool *pool)
{
    listed->id = pool->id;
    listed->stats.commands = allocate_zeroed(command_count() + 1, sizeof *listed->stats.commands);
    listed->nodes = allocate_zeroed(pool->nodes_by_name.count, sizeof *listed->nodes);
    LIST_EACH (item, &pool->nodes) {
        struct node_report *node = &listed->nodes[listed->node_count++];
        node->id = CONTAINER_OF(item, struct fleet_node, link)->id;
        map_insert(&reporter->nodes_by_id, &node->by_id, key_of(&node->id));
    }
}

static void place_nodes(const struct reporter *reporter, struct pool_report *pool)
{
    pool->placement = pool->pool->route ? pool->pool->route->placement : reshard_placement(pool->pool);
    uint32_t count = placement_node_count(pool->placement);
    double *shares = allocate_zeroed(count, sizeof *shares);
    placement_shares(pool->placement, shares);
    pool->places = allocate_zeroed(count, sizeof *pool->places);
    for (uint32_t i = 0; i < count; i++) {
        const struct fleet_node *named =
            fleet_pool_find_node(pool->pool, placement_node(pool->placement, i)->name);
        struct node_report *node = named ? find_node(reporter, named->id) : NULL;
        pool->places[i] = node ? node - pool->nodes : -1;
        if (node) {
            node->share = shares[i];
            node->on_ring = true;
        }
    }
    free(shares);
}

/* False if something that was listed has gone since. */
static bool bind_to_fleet(struct reporter *reporter)
{
    const struct fleet *fleet = reporter->fleet;
    if (reporter->report.pool_count != fleet->pool_count)
        return false;
    for (size_t i = 0; i < fleet->pool_count; i++) {
        struct pool_report *pool = &reporter->report.pools[i];
        pool->pool = fleet->pools[i];
        if (pool->pool->id != pool->id)
            return false;
        for (struct node_report *node = pool->nodes; node < pool->nodes + pool->node_count; node++) {
            node->node = fleet_find_node(fleet, node->id);
            if (!node->node)
                return false;
        }
        place_nodes(reporter, pool);
        hot_report_finish(&pool->hot);
    }
    return true;
}

static double read_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void describe_process(struct reporter *reporter)
{
    struct report *report = &reporter->report;
    report->started_at = reporter->started_at;
    report->uptime = (double)(uv_hrtime() - reporter->opened_at) / 1e9;
    report->cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    uv_resident_set_memory(&report->resident_bytes);
}

static void discard_report(struct reporter *reporter)
{
    map_clear(&reporter->nodes_by_id);
    for (size_t i = 0; i < reporter->report.pool_count; i++) {
        free(reporter->report.pools[i].stats.commands);
        free(reporter->report.pools[i].nodes);
        free(reporter->report.pools[i].places);
        hot_report_free(&reporter->report.pools[i].hot);
    }
    free(reporter->report.pools);
    reporter->report = (struct report){0};
}

static void answer(struct list *requests, const struct report *report)
{
    struct list taken;
    list_take_all(&taken, requests);
    for (struct list *item; (item = list_take(&taken));) {
        struct report_request *request = CONTAINER_OF(item, struct report_request, link);
        request->on_report(request, report);
    }
}

static void start_round(uv_timer_t *pause);

static void on_round_back(struct visit *round)
{
    struct reporter *reporter = CONTAINER_OF(round, struct reporter, round);
    uint64_t began = uv_hrtime();
    uv_timer_stop(&reporter->deadline);
    if (bind_to_fleet(reporter)) {
        describe_process(reporter);
        answer(&reporter->served, &reporter->report);
    }
    discard_report(reporter);
    reporter->round_is_out = false;
    uv_update_time(&reporter->fleet->loop);
    uv_timer_start(&reporter->pause, start_round, 1 + PAUSE_FACTOR * (uv_hrtime() - began) / MILLISECONDS(1),
                   0);
}

static void on_round_overdue(uv_timer_t *deadline)
{
    struct reporter *reporter = CONTAINER_OF(deadline, struct reporter, deadline);
    answer(&reporter->served, NULL);
    answer(&reporter->waiting, NULL);
}

static void start_round(uv_timer_t *pause)
{
    struct reporter *reporter = CONTAINER_OF(pause, struct reporter, pause);
    struct fleet *fleet = reporter->fleet;
    for (struct list *item; (item = list_take(&reporter->waiting));)
        list_append(&reporter->served, item);
    if (list_is_empty(&reporter->served) || !fleet->workers)
        return;
    reporter->report = (struct report){
        .fleet = fleet,
        .pools = allocate_zeroed(fleet->pool_count, sizeof(struct pool_report)),
        .pool_count = fleet->pool_count,
    };
    for (size_t i = 0; i < fleet->pool_count; i++)
        list_pool(reporter, &reporter->report.pools[i], fleet->pools[i]);
    reporter->round_is_out = true;
    reporter->round = (struct visit){.on_worker = visit_worker, .on_done = on_round_back};
    uv_timer_start(&reporter->deadline, on_round_overdue, ROUND_TIMEOUT_MILLISECONDS,
                   ROUND_TIMEOUT_MILLISECONDS);
    workers_visit(fleet->workers, &fleet->mailbox, &reporter->round);
}

void reporter_request(struct reporter *reporter, struct report_request *request)
{
    list_append(&reporter->waiting, &request->link);
    if (!reporter->round_is_out && !uv_is_active((uv_handle_t *)&reporter->pause))
        uv_timer_start(&reporter->pause, start_round, 0, 0);
}

void reporter_open(struct reporter *reporter, struct fleet *fleet)
{
    *reporter =
        (struct reporter){.fleet = fleet, .started_at = read_clock(CLOCK_REALTIME), .opened_at = uv_hrtime()};
    list_init(&reporter->waiting);
    list_init(&reporter->served);
    uv_timer_init(&fleet->loop, &reporter->pause);
    uv_timer_init(&fleet->loop, &reporter->deadline);
}

void reporter_close(struct reporter *reporter)
{
    on_round_overdue(&reporter->deadline);
    uv_close((uv_handle_t *)&reporter->pause, NULL);
    uv_close((uv_handle_t *)&reporter->deadline, NULL);
}

const char *report_state_name(enum node_state state)
{
    static const char *const names[] = {
        [NODE_UP] = "up", [NODE_DOWN] = "down", [NODE_HELD] = "held", [NODE_EJECTED] = "ejected"};
    return names[state];
}

const char *report_phase_name(const struct fleet_pool *pool)
{
    enum ring_phase phase = pool->reshard.record.head.phase;
    return phase == RING_STABLE && reshard_is_busy(pool) ? "waiting" : ring_phase_name(phase);
}

uint64_t report_error_count(const uint64_t errors[CAUSE_COUNT])
{
    uint64_t count = 0;
    for (size_t cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        count += errors[cause];
    return count;
}

struct latency report_pool_latency(const struct pool_report *pool)
{
    struct latency all = {0};
    for (size_t i = 0; i <= command_count(); i++)
        add_latency(&all, &pool->stats.commands[i].latency);
    return all;
}

static bool has_node_up(const struct fleet_pool *pool)
{
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->routed && node->state == NODE_UP)
            return true;
    }
    return false;
}

const char *report_unreadiness(const struct fleet *fleet)
{
    if (fleet->stopping)
        return "stopping";
    for (size_t i = 0; i < fleet->pool_count; i++)
        if (!has_node_up(fleet->pools[i]))
            return "a pool has no node up";
    return NULL;
}
