#include "fleet/recovery_parts.h"
#include "fleet/reply.h"

#define RETRY_PAUSE 100

static void begin_pass(void *owner);

bool recovery_retries(struct recovery *recovery)
{
    bool failed = round_take_failure(recovery->round);
    if (failed)
        round_rest(recovery->round, begin_pass, RETRY_PAUSE);
    return failed;
}

void recovery_warn_of_error(void *owner, struct fleet_node *node, const redisReply *reply)
{
    if (reply_is_error(reply))
        log_warning("recovery_failed", "pool %s, node %s stays out, because node %s says: %.200s",
                    node->pool->settings->name, ((struct recovery *)owner)->node->name, node->name,
                    reply->str);
}

void recovery_erase_batch(struct recovery *recovery, struct fleet_node *node, bool with_hints)
{
    hints_erase(recovery->round, node, recovery_warn_of_error, &recovery->batch, with_hints);
}

static void on_token_before(void *owner, struct fleet_node *node, const redisReply *reply)
{
    tokens_note(&((struct recovery *)owner)->tokens.before, node, reply);
}

static void on_token_after(void *owner, struct fleet_node *node, const redisReply *reply)
{
    tokens_note(&((struct recovery *)owner)->tokens.after, node, reply);
}

static void ask_tokens(struct recovery *recovery, round_callback *on_reply)
{
    LIST_EACH (item, &recovery->node->pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (hints_are_kept_by(node))
            hints_ask_token(recovery->round, node, on_reply);
    }
}

static void finish(void *owner)
{
    struct recovery *recovery = owner;
    struct absence *absence = &recovery->node->absence;
    if (recovery_retries(recovery))
        return;
    absence->recovered = absence->stage == STAGE_RETURNING;
    absence->answered = false;
    notes_clear(&absence->notes);
    if (absence->recovered)
        outages_hurry(recovery->node->pool);
    recovery_purge_and_stop(recovery);
}

static void close_outage(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    LIST_EACH (item, &recovery->node->pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (hints_are_kept_by(node))
            hints_close_outage(recovery->round, node, recovery_warn_of_error, recovery->node->name,
                               &recovery->notes);
    }
    round_then(recovery->round, finish);
}

static void judge(void *owner)
{
    struct recovery *recovery = owner;
    struct fleet_node *node = recovery->node;
    const struct config_pool *settings = node->pool->settings;
    if (recovery_retries(recovery))
        return;
    enum hints_verdict verdict = tokens_judge(&recovery->tokens, node, &recovery->notes);
    if (recovery_elapsed(recovery) < tokens_patience(node, verdict)) {
        round_rest(recovery->round, begin_pass, RETRY_PAUSE);
        return;
    }
    if (node->absence.stage == STAGE_OUT) {
        /* The last pass would fail for as long as it refuses writes, with its requests held. */
        if (node->absence.refuses && recovery->tokens.before.map.count > 0 &&
            (node->absence.ejected || verdict != HINTS_INTACT)) {
            round_rest(recovery->round, begin_pass, settings->health.interval);
            return;
        }
        outage_begin_return(node);
        round_await_workers(recovery->round);
        round_then(recovery->round, begin_pass);
        return;
    }
    if (verdict != HINTS_INTACT)
        purge_start_over(&node->pool->purge);
    /* A stranger may be the wrong server at a mistyped address. */
    if (node->absence.suspect || (verdict != HINTS_INTACT && !node->absence.stranger)) {
        log_warning("node_flushed", "pool %s, node %s: %s", settings->name, node->name,
                    verdict == HINTS_INTACT ? "it restarted with older data than it had"
                                            : "the record of what was written while it was out is lost");
        recovery_empty_node(recovery, close_outage);
    } else {
        round_then(recovery->round, close_outage);
    }
}

static void after_draining(void *owner)
{
    struct recovery *recovery = owner;
    ask_tokens(recovery, on_token_after);
    round_then(recovery->round, judge);
}

static void begin_draining(void *owner)
{
    struct recovery *recovery = owner;
    /* A node that forbids CLIENT cannot be fenced, and a connection may have gone by itself. */
    round_take_failure(recovery->round);
    if (recovery->fenced)
        recovery_drain(recovery, after_draining);
    else
        round_rest(recovery->round, begin_pass, RETRY_PAUSE);
}

static void on_clients(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    struct text note = {0};
    recovery->fenced = !reply_says_not_ready(reply);
    for (struct span lines = reply_text(reply); lines.length;) {
        struct span line = span_take_field(&lines, '\n');
        struct span id = span_take_field(&line, ' ');
        const char *name = memmem(line.data, line.length, " name=", 6);
        if (!name || !span_starts_with(id, SPAN("id=")))
            continue;
        line = span_after(line, (size_t)(name - line.data) + 6);
        hints_begin_note(&note, node->name, NOTE_CONNECTIONS);
        text_append(&note, span_take_field(&line, ' '));
        if (map_find(&recovery->notes.map, text_span(&note)))
            round_ask(recovery->round, node, NULL, "CLIENT KILL ID %b", id.data + 3, id.length - 3);
    }
    text_free(&note);
}

static void fence(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    recovery->fenced = false;
    round_ask(recovery->round, recovery->node, on_clients, "CLIENT LIST TYPE normal");
    round_then(recovery->round, begin_draining);
}

static void on_notes(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)node;
    notes_add_reply(&((struct recovery *)owner)->notes, reply);
}

static void on_first_hint(void *owner, struct fleet_node *node, const redisReply *reply)
{
    if (reply_count(reply) > 0)
        notes_add(&((struct recovery *)owner)->holders, span_of(node->name));
}

static void clear_pass(struct recovery *recovery)
{
    struct notes *all[] = {&recovery->notes,   &recovery->tokens.before,    &recovery->tokens.after,
                           &recovery->holders, &recovery->tokens.forgetful, &recovery->batch};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        notes_clear(all[i]);
}

static void begin_pass(void *owner)
{
    struct recovery *recovery = owner;
    clear_pass(recovery);
    const struct map *own = &recovery->node->absence.notes.map;
    for (struct map_entry *entry = NULL; (entry = map_next(own, entry));)
        notes_add(&recovery->notes, entry->key);
    ask_tokens(recovery, on_token_before);
    LIST_EACH (item, &recovery->node->pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (hints_are_kept_by(node)) {
            hints_ask_notes(recovery->round, node, on_notes, recovery->node->name);
            hints_ask(recovery->round, node, on_first_hint, recovery->node->name, 1);
        }
    }
    round_then(recovery->round, fence);
}

void recovery_start(struct fleet_node *node)
{
    if (node->absence.recovery)
        return;
    struct recovery *recovery = allocate_zeroed(1, sizeof *recovery);
    recovery->node = node;
    recovery->round = round_new(node->pool->fleet, recovery);
    recovery->began_at = fleet_pool_now(node->pool);
    node->absence.recovery = recovery;
    if (node->absence.stage == STAGE_RETURNING)
        round_await_workers(recovery->round);
    round_then(recovery->round, begin_pass);
}

void recovery_stop(struct fleet_node *node)
{
    struct recovery *recovery = node->absence.recovery;
    if (!recovery)
        return;
    node->absence.recovery = NULL;
    round_close(recovery->round);
    clear_pass(recovery);
    text_free(&recovery->cursor);
    scan_end(&recovery->scan);
    free(recovery);
}
