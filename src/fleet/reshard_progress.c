/* How far a move has come: read from the sweep, shared through the nodes, and shown in INFO and the log. */
#include "fleet/reshard_parts.h"
#include "routing/records.h"

#include <inttypes.h>
#include <stdio.h>

#define PROGRESS_LOG_INTERVAL 10000

void reshard_set_sweeping(struct fleet_pool *pool, bool sweeps)
{
    if (sweeps == pool->reshard.sweeps)
        return;
    pool->reshard.sweeps = sweeps;
    pool->reshard.sweep_began_at = fleet_pool_now(pool);
    pool->reshard.progress = (struct sweep_progress){0};
    fleet_pool_changed(pool);
}

double reshard_share_done(const struct reshard *reshard)
{
    const struct sweep_progress *progress = &reshard->progress;
    return progress->total ? LESSER((double)progress->scanned / (double)progress->total, 1.0) : 0;
}

double reshard_seconds_left(const struct reshard *reshard)
{
    double done = reshard_share_done(reshard);
    bool held_up = reshard->progress.stall[0] || reshard->waiting_for.length > 0;
    return done > 0 && !held_up ? (double)reshard->swept_for / 1000 * (1 - done) / done : -1;
}

double reshard_keys_per_second(const struct reshard *reshard)
{
    return reshard->swept_for ? (double)reshard->progress.moved * 1000 / (double)reshard->swept_for : 0;
}

void reshard_share_progress(struct fleet_pool *pool, struct fleet_node *node)
{
    const struct sweep_progress *progress = &pool->reshard.progress;
    struct text written = {0};
    text_printf(&written, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", progress->move_id,
                progress->moved, progress->scanned, progress->total, pool->reshard.swept_for,
                progress->stall);
    round_ask(pool->reshard.round, node, NULL, "HSET " RING_KEY " %s:progress %s", pool->settings->name,
              written.data);
    text_free(&written);
}

void reshard_take_progress(struct fleet_pool *pool, struct span written)
{
    struct reshard *reshard = &pool->reshard;
    struct sweep_progress progress = {0};
    uint64_t swept_for = 0;
    uint64_t *numbers[] = {&progress.move_id, &progress.moved, &progress.scanned, &progress.total,
                           &swept_for};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (!span_to_hex(span_take_field(&written, ' '), numbers[i]))
            return;
    }
    (void)snprintf(progress.stall, sizeof progress.stall, "%.*s", (int)LESSER(written.length, 255),
                   written.data);
    if (!reshard->sweeps && progress.move_id == reshard_move_id(pool)) {
        reshard->progress = progress;
        reshard->swept_for = swept_for;
    }
}

struct exchange {
    struct visit visit;
    struct fleet *fleet;
    struct round *round;
    uint32_t pool_id;
    struct text lines;
    struct sweep_progress progress;
};

static void exchange_with_worker(struct visit *visit, struct worker *worker)
{
    struct exchange *exchange = CONTAINER_OF(visit, struct exchange, visit);
    struct pool *pool = pool_find(worker, exchange->pool_id);
    if (!pool)
        return;
    if (pool->sweep)
        exchange->progress = sweep_progress(pool);
    text_clear(&pool->ring_info);
    text_append(&pool->ring_info, text_span(&exchange->lines));
}

/* Nobody can count a dead source's keys, so it stands for an equal part of the sweep. */
static uint64_t keys_within_reach(const struct fleet_pool *pool, uint64_t total)
{
    const struct placement *from = pool->reshard.record.from;
    uint32_t sources = placement_node_count(from);
    uint32_t reachable = 0;
    for (uint32_t i = 0; i < sources; i++) {
        const struct fleet_node *node = fleet_pool_find_node(pool, placement_node(from, i)->name);
        reachable += node->forgotten || server_is_up(node->primary);
    }
    return sources ? total * reachable / sources : 0;
}

static void take_own_progress(struct fleet_pool *pool, const struct sweep_progress *progress)
{
    struct reshard *reshard = &pool->reshard;
    if (!reshard->sweeps || progress->move_id != reshard_move_id(pool))
        return;
    reshard->progress = *progress;
    if (!progress->done)
        reshard->progress.scanned = LESSER(progress->scanned, keys_within_reach(pool, progress->total));
    reshard->swept_for = fleet_pool_now(pool) - reshard->sweep_began_at;
}

static void end_exchange(struct visit *visit)
{
    struct exchange *exchange = CONTAINER_OF(visit, struct exchange, visit);
    for (size_t i = 0; i < exchange->fleet->pool_count; i++) {
        if (exchange->fleet->pools[i]->id == exchange->pool_id)
            take_own_progress(exchange->fleet->pools[i], &exchange->progress);
    }
    round_end_wait(exchange->round);
    text_free(&exchange->lines);
    free(exchange);
}

static void describe(const struct fleet_pool *pool, struct text *lines)
{
    const struct reshard *reshard = &pool->reshard;
    text_printf(lines,
                "ring_phase:%s\r\nfile_fingerprint:%016" PRIx64 "\r\nlive_proxies:%zu\r\nring_waiting_for:",
                ring_phase_name(reshard->record.head.phase), placement_fingerprint(pool->plan->placement),
                reshard->peers.count);
    text_append_escaped(lines, reshard_public_reason(&reshard->waiting_for));
    text_append(lines, SPAN("\r\n"));
    if (reshard->record.head.phase == RING_MOVING)
        text_printf(lines,
                    "move_percent:%.1f\r\nmove_keys:%" PRIu64
                    "\r\nmove_keys_per_second:%.0f\r\nmove_seconds_left:%.0f\r\n",
                    reshard_share_done(reshard) * 100, reshard->progress.moved,
                    reshard_keys_per_second(reshard), reshard_seconds_left(reshard));
}

static void log_progress(const struct fleet_pool *pool)
{
    const struct reshard *reshard = &pool->reshard;
    char left[32] = "time left unknown";
    if (reshard_seconds_left(reshard) >= 0)
        (void)snprintf(left, sizeof left, "%.0f s left", reshard_seconds_left(reshard));
    log_info("move_progress", "pool %s: %.0f%% swept, %" PRIu64 " keys moved, %.0f a second, %s",
             pool->settings->name, reshard_share_done(reshard) * 100, reshard->progress.moved,
             reshard_keys_per_second(reshard), left);
}

void reshard_exchange_progress(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    uint64_t now = fleet_pool_now(pool);
    if (reshard->record.head.phase == RING_MOVING && now - reshard->logged_at >= PROGRESS_LOG_INTERVAL) {
        reshard->logged_at = now;
        log_progress(pool);
    }
    struct text lines = {0};
    describe(pool, &lines);
    if (!pool->fleet->workers || !pool->route ||
        (!reshard->sweeps && span_equals(text_span(&lines), text_span(&reshard->reported)))) {
        text_free(&lines);
        return;
    }
    text_clear(&reshard->reported);
    text_append(&reshard->reported, text_span(&lines));
    struct exchange *exchange = allocate(sizeof *exchange);
    *exchange = (struct exchange){.visit = {.on_worker = exchange_with_worker, .on_done = end_exchange},
                                  .fleet = pool->fleet,
                                  .round = round_begin_wait(reshard->round),
                                  .pool_id = pool->id,
                                  .lines = lines};
    workers_visit(pool->fleet->workers, &pool->fleet->mailbox, &exchange->visit);
}
