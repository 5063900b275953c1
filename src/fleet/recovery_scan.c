/* Deletes what no hint names, by scanning: all of a node's keys, or its keys on stand-ins that lost their
 * hints. */
#include "fleet/recovery_parts.h"
#include "fleet/reply.h"
#include "routing/records.h"
#include "routing/way.h"

static void note_emptied(struct recovery *recovery)
{
    struct fleet_node *node = recovery->node;
    node->pool->outages.flushes++;
    node->absence.suspect = false;
    node->absence.beat = 0;
    /* So that other proxies, which also find it behind, leave the new values alone. */
    round_ask(recovery->round, node, NULL, "HSET " BEATS_KEY " checked:%s %s", node->seen.run_id, "");
}

static void on_wiped(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    recovery_warn_of_error(owner, node, reply);
    scan_advance(&recovery->scan, node->pool, reply);
    if (!reply_is_error(reply) && scan_is_over(&recovery->scan))
        note_emptied(recovery);
}

static void wipe_next(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    if (scan_is_over(&recovery->scan)) {
        recovery->then(recovery);
        return;
    }
    scan_wipe(&recovery->scan, recovery->round, recovery->node, on_wiped);
    round_then(recovery->round, wipe_next);
}

/* Many installations forbid the flush commands. Such a node is emptied key by key. */
static void on_flushed(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)node;
    struct recovery *recovery = owner;
    if (reply_is_error(reply)) {
        round_take_failure(recovery->round);
        scan_begin(&recovery->scan, recovery->node->pool);
    } else {
        note_emptied(recovery);
    }
}

void recovery_empty_node(struct recovery *recovery, round_step *then)
{
    recovery->then = then;
    scan_end(&recovery->scan);
    round_ask(recovery->round, recovery->node, on_flushed,
              recovery->node->pool->settings->database ? "FLUSHDB ASYNC" : "FLUSHALL ASYNC");
    round_then(recovery->round, wipe_next);
}

static bool belongs_to_recovered_node(const void *context, const struct fleet_node *holder, struct span key)
{
    const struct recovery *recovery = context;
    const struct pool_route *route = holder->pool->route;
    return route->change.phase <= RING_PREPARING && way_owner_id(route, key) == recovery->node->id;
}

static void on_purge_scanned(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    scan_erase_found(&recovery->scan, recovery->round, node, recovery_warn_of_error, reply,
                     belongs_to_recovered_node, recovery);
    scan_advance(&recovery->scan, node->pool, reply);
}

static void purge_next(void *owner)
{
    struct recovery *recovery = owner;
    if (round_take_failure(recovery->round) || scan_is_over(&recovery->scan)) {
        recovery->holder = map_next(&recovery->tokens.forgetful.map, recovery->holder);
        scan_begin(&recovery->scan, recovery->node->pool);
    }
    struct fleet_node *node = recovery->holder ? recovery_holder(recovery) : NULL;
    if (!node || node == recovery->node || !node->pool->route) {
        recovery_stop(recovery->node);
        return;
    }
    scan_ask(&recovery->scan, recovery->round, node, on_purge_scanned);
    round_then(recovery->round, purge_next);
}

void recovery_purge_and_stop(struct recovery *recovery)
{
    recovery->holder = NULL;
    scan_end(&recovery->scan);
    purge_next(recovery);
}
