/* What a round has found, as the rules of agreement.h want it, and what holds a change up, for people. */
#include "fleet/reshard_parts.h"

#include <inttypes.h>

#define LONGEST_HOLD 2000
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

bool reshard_nodes_are_up(const struct fleet_pool *pool, const struct placement *placement)
{
    return first_not_up(pool, placement) == NULL;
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
            all &= seat_answered(node) &&
                   span_equals(text_span(&node->seat.head), ring_record_head(&pool->reshard.record));
        }
    }
    return all;
}

static void look_at_peers(const struct fleet_pool *pool, struct ring_outlook *outlook, struct text *reason)
{
    const struct reshard *reshard = &pool->reshard;
    uint64_t current = ring_text_id(ring_record_head(&reshard->record));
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
            fleet_pool_now(pool) - reshard->adopted_at > LONGEST_HOLD / 4)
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
            !placement_has_node(pool->reshard.record.from, node->name))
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

/* Every change of a cache begins with a scan, so only one that lasts is worth a warning. */
static void look_at_purge(const struct fleet_pool *pool, struct ring_outlook *outlook, struct text *reason)
{
    const struct reshard *reshard = &pool->reshard;
    const char *scanned = purge_node_name(&pool->purge);
    if (ring_phase_routes_by_next(reshard->record.head.phase)) {
        if (reshard->progress.done && scanned)
            wait_for(reason, "the scan of node %s for copies of keys that were given up", scanned);
        return;
    }
    outlook->acknowledged = false;
    if (fleet_pool_now(pool) - reshard->adopted_at <= LONGEST_HOLD / 4)
        return;
    if (scanned)
        wait_for(reason, "the scan of node %s for stray copies of the keys that it is to own", scanned);
    else if (reshard->peers.count > 0 && !reshard_leads(pool))
        wait_for(reason, "proxy %s, which scans the nodes for stray copies", reshard->peers.items[0].process);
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
    bool purged = !purge_is_due(pool);
    struct ring_outlook outlook = {
        .acknowledged = nodes_hold_record(pool, &reason),
        .file = placement_fingerprint(pool->plan->placement),
        .from_nodes_up = reshard_nodes_are_up(pool, record->from) && purged,
        .held_too_long = fleet_pool_now(pool) - reshard->adopted_at >
                         LESSER(LONGEST_HOLD, pool->settings->timeouts.request / 2),
        .swept = reshard->sweeps && reshard->progress.done && purged,
        .stalled = reshard->progress.stall[0],
        .has_forgotten = record->parts[PART_FORGOTTEN].length > 0,
    };
    if (record->head.phase == RING_PREPARING && orphans_remain(&pool->orphans))
        wait_for(&reason, "the deletion of stand-ins' copies for a node that was given up");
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
    if (!purged)
        look_at_purge(pool, &outlook, &reason);
    note_reason(pool, reason);
    return outlook;
}
