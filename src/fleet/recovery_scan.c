/* Deletes what no hint names, by scanning: all of a node's keys, or its keys on stand-ins that lost their
 * hints. */
#include "fleet/recovery_parts.h"
#include "fleet/reply.h"
#include "routing/records.h"

/* ARGV: a database and a cursor. Returns nothing past the last database. */
static const char scan_script[] =
    "if not redis.pcall('SELECT',ARGV[1]).err then return redis.call('SCAN',ARGV[2],'COUNT',1000) end";

/* The same, but deletes what it finds and returns only the cursor. */
static const char wipe_script[] =
    "if redis.pcall('SELECT',ARGV[1]).err then return end "
    "local found=redis.call('SCAN',ARGV[2],'COUNT',1000) "
    "for _,key in ipairs(found[2]) do redis.call('UNLINK',key) end return {found[1]}";

static void begin_scan(struct recovery *recovery)
{
    recovery->database = recovery->node->pool->settings->database;
    text_clear(&recovery->cursor);
    text_append(&recovery->cursor, SPAN("0"));
}

/* Leaves the cursor empty after the last of the pool's databases. */
static void advance_scan(struct recovery *recovery, const redisReply *reply)
{
    text_clear(&recovery->cursor);
    text_append(&recovery->cursor, reply_text(reply_element(reply, 0)));
    if (span_equals(text_span(&recovery->cursor), SPAN("0")) && recovery->node->pool->settings->database)
        text_clear(&recovery->cursor);
    recovery->database += span_equals(text_span(&recovery->cursor), SPAN("0"));
}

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
    advance_scan(recovery, reply);
    if (!reply_is_error(reply) && recovery->cursor.length == 0)
        note_emptied(recovery);
}

static void wipe_next(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    if (recovery->cursor.length == 0) {
        recovery->then(recovery);
        return;
    }
    round_ask(recovery->round, recovery->node, on_wiped, "EVAL %s 0 %u %s", wipe_script, recovery->database,
              text_string(&recovery->cursor));
    round_then(recovery->round, wipe_next);
}

/* Many installations forbid the flush commands. Such a node is emptied key by key. */
static void on_flushed(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)node;
    struct recovery *recovery = owner;
    if (reply_is_error(reply)) {
        round_take_failure(recovery->round);
        begin_scan(recovery);
    } else {
        note_emptied(recovery);
    }
}

void recovery_empty_node(struct recovery *recovery, round_step *then)
{
    recovery->then = then;
    text_clear(&recovery->cursor);
    round_ask(recovery->round, recovery->node, on_flushed,
              recovery->node->pool->settings->database ? "FLUSHDB ASYNC" : "FLUSHALL ASYNC");
    round_then(recovery->round, wipe_next);
}

static void on_purge_scanned(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    const struct pool_route *route = node->pool->route;
    const redisReply *keys = reply_element(reply, 1);
    struct text hint = {0};
    for (size_t i = 0; i < reply_count(keys) && route->change.phase <= RING_PREPARING; i++) {
        struct span key = reply_text(reply_element(keys, i));
        if (key_is_reserved(key) ||
            route->nodes[placement_owner(route->placement, key)].id != recovery->node->id)
            continue;
        hints_name_key(&hint, recovery->database, key);
        notes_add(&recovery->batch, text_span(&hint));
    }
    text_free(&hint);
    recovery_erase_batch(recovery, node, false);
    advance_scan(recovery, reply);
}

static void purge_next(void *owner)
{
    struct recovery *recovery = owner;
    notes_clear(&recovery->batch);
    if (round_take_failure(recovery->round) || recovery->cursor.length == 0) {
        recovery->holder = map_next(&recovery->tokens.forgetful.map, recovery->holder);
        begin_scan(recovery);
    }
    struct fleet_node *node = recovery->holder ? recovery_holder(recovery) : NULL;
    if (!node || node == recovery->node || !node->pool->route) {
        recovery_stop(recovery->node);
        return;
    }
    round_ask(recovery->round, node, on_purge_scanned, "EVAL %s 0 %u %s", scan_script, recovery->database,
              text_string(&recovery->cursor));
    round_then(recovery->round, purge_next);
}

void recovery_purge_and_stop(struct recovery *recovery)
{
    recovery->holder = NULL;
    text_clear(&recovery->cursor);
    purge_next(recovery);
}
