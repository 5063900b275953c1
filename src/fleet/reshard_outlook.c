#include "fleet/reshard_outlook.h"

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "routing/records.h"

#include <inttypes.h>
#include <stdio.h>

#define LONGEST_HOLD 2000
#define PROGRESS_LOG_INTERVAL 10000
#define STALLED "the sweep, which has stalled"

static const struct fleet_node *first_not_up(const struct fleet_pool *pool, const struct placement *placement)
{
    for (uint32_t i = 0; i < placement_node_count(placement); i++) {
        const struct fleet_node *node = fleet_pool_find_node(pool, placement_node(placement, i)->name);
        if (node->state != NODE_UP)
            return node;
    }
    return NULL;
}

bool placement_is_up(const struct fleet_pool *pool, const struct placement *placement)
{
    return first_not_up(pool, placement) == NULL;
}

bool placement_names(const struct placement *placement, const char *name)
{
    for (uint32_t i = 0; i < placement_node_count(placement); i++) {
        if (strcmp(placement_node(placement, i)->name, name) == 0)
            return true;
    }
    return false;
}

/* Keeps the first reason only. */
PRINTF_LIKE(2) static void wait_for(struct text *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!reason->length)
        text_vprintf(reason, format, arguments);
    va_end(arguments);
}

static bool nodes_hold_record(const struct fleet_pool *pool, struct text *reason)
{
    bool all = true;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->seat.refuses || node->seat.presence.refused) {
            wait_for(
                reason,
                "node %s, which refuses the commands that proxies agree by (EVAL, HMGET, SUBSCRIBE, PUBSUB) "
                "or has a record of a later version; with resharding.enabled: false the file applies at once",
                node->name);
            all = false;
        } else if (node->routed && (server_is_up(node->primary) || node->warming)) {
            all &= seat_answered(node) && span_equals(text_span(&node->seat.head),
                                                      text_span(&pool->reshard.record.parts[PART_HEAD]));
        }
    }
    return all;
}

static void look_at_peers(const struct fleet_pool *pool, struct ring_outlook *outlook, struct text *reason)
{
    const struct reshard *reshard = &pool->reshard;
    uint64_t current = ring_text_id(text_span(&reshard->record.parts[PART_HEAD]));
    bool sees_itself = false;
    bool texts_agree = true;
    outlook->files_agree = true;
    for (size_t i = 0; i < reshard->peers.count; i++) {
        const struct peer *peer = &reshard->peers.items[i];
        sees_itself |= peer->id == pool->fleet->proxy_id;
        texts_agree &= peer->file_text == reshard->file_text;
        outlook->files_agree &= peer->file == outlook->file;
        outlook->acknowledged &= peer->acknowledged == current;
        if (peer->file != outlook->file && reshard->record.head.phase <= RING_PREPARING)
            wait_for(reason, "proxy %s, whose file (version '%s') has ring %016" PRIx64, peer->process,
                     peer->version, peer->file);
    }
    for (size_t i = 0; i < reshard->peers.count; i++) {
        if (reshard->peers.items[i].acknowledged != current &&
            uv_now(&pool->fleet->loop) - reshard->adopted_at > LONGEST_HOLD / 4)
            wait_for(reason, "proxy %s, which has not taken the last step or cannot reach a new node",
                     reshard->peers.items[i].process);
    }
    outlook->acknowledged &= sees_itself;
    outlook->files_agree &= sees_itself;
    /* The record's addresses are all that is known of a node once it leaves the file. */
    outlook->amendment = reshard->record.head.phase == RING_STABLE && texts_agree &&
                         outlook->file == reshard->record.head.from &&
                         reshard->file_text != ring_text_id(text_span(&reshard->record.parts[PART_FROM]));
}

static void look_for_dead_sources(const struct fleet_pool *pool, struct ring_outlook *outlook,
                                  struct text *forgotten, struct text *reason)
{
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (!node->was_out || server_is_up(node->primary) || node->forgotten || node->in_file ||
            !placement_names(pool->reshard.record.from, node->name))
            continue;
        if (node->seat.given_up || (pool->settings->mode == MODE_CACHE && outlook->files_agree)) {
            text_printf(forgotten, "%s\n", node->name);
            outlook->amendment = true;
        } else {
            wait_for(reason,
                     "node %s, which is down: bring it back, or give its keys up with 'ringway forget'",
                     node->name);
        }
    }
}

struct span reshard_public_reason(const struct text *reason)
{
    struct span shown = span_of(text_string(reason));
    if (span_starts_with(shown, SPAN(STALLED)))
        shown.length = strcspn(shown.data, "'\"`");
    return shown;
}

static void note_reason(struct fleet_pool *pool, struct text reason)
{
    struct reshard *reshard = &pool->reshard;
    if (!reshard_is_busy(pool) && reshard->peers.count < 2)
        text_clear(&reason);
    if (reason.length && !span_equals(text_span(&reason), text_span(&reshard->waiting_for)) &&
        reshard_is_busy(pool))
        log_warning("ring_waiting", "pool %s: the change of ring waits for %.*s", pool->settings->name,
                    (int)reshard_public_reason(&reason).length, reason.data);
    text_free(&reshard->waiting_for);
    reshard->waiting_for = reason;
}

struct ring_outlook reshard_outlook(struct fleet_pool *pool, struct text *forgotten)
{
    struct reshard *reshard = &pool->reshard;
    const struct ring_record *record = &reshard->record;
    struct text reason = {0};
    struct ring_outlook outlook = {
        .acknowledged = nodes_hold_record(pool, &reason),
        .file = placement_fingerprint(pool->plan->placement),
        .from_nodes_up = placement_is_up(pool, record->from),
        .held_too_long = uv_now(&pool->fleet->loop) - reshard->adopted_at >
                         LESSER(LONGEST_HOLD, pool->settings->timeouts.request / 2),
        .swept = reshard->sweeps && reshard->progress.done,
        .stalled = reshard->progress.stall[0],
        .has_forgotten = record->parts[PART_FORGOTTEN].length > 0,
    };
    look_at_peers(pool, &outlook, &reason);

    const struct fleet_node *down = first_not_up(pool, pool->plan->placement);
    outlook.file_nodes_up = !down;
    if (down && down->was_out && record->head.phase <= RING_PREPARING && reshard_is_busy(pool))
        wait_for(&reason, "node %s, which is down: bring it back, or take it out of the file", down->name);
    text_append(forgotten, text_span(&record->parts[PART_FORGOTTEN]));
    if (record->head.phase == RING_MOVING)
        look_for_dead_sources(pool, &outlook, forgotten, &reason);
    if (outlook.stalled)
        wait_for(&reason, STALLED ": %s", reshard->progress.stall);
    note_reason(pool, reason);
    return outlook;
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
    reshard->swept_for = uv_now(&pool->fleet->loop) - reshard->sweep_began_at;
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
    uint64_t now = uv_now(&pool->fleet->loop);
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
