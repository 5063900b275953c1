#include "fleet/recovery.h"

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "fleet/reply.h"
#include "fleet/round.h"
#include "fleet/tokens.h"
#include "routing/records.h"

#define BATCH 500
#define RETRY_PAUSE 100

/* Writes may keep up with the first pass for ever. */
#define LONGEST_FIRST_PASS 30000

/* ARGV: the database of the records, whether to remove the hints too, and the hints. */
static const char erase_script[] =
    "for i=3,#ARGV do local db,key=ARGV[i]:match('^h[^%z]*%z(%d+)%z(.*)$') "
    "if db and not redis.pcall('SELECT',db).err then redis.call('UNLINK',key) end end "
    "redis.call('SELECT',ARGV[1]) "
    "if ARGV[2]=='1' then redis.call('ZREM','" HINTS_KEY "',unpack(ARGV,3)) end";

/* ARGV: the node's name, and the notes that have been dealt with. The mark stays while anything newer does.
 */
static const char close_script[] =
    "local H,name='" HINTS_KEY "',ARGV[1] "
    "for i=2,#ARGV do redis.call('ZREM',H,ARGV[i]) end "
    "local function count(kind) return "
    "redis.call('ZLEXCOUNT',H,'['..kind..name..'\\0','('..kind..name..'\\1') end "
    "if count('h')+count('p')==0 then redis.call('ZREM',H,'@'..name) end";

/* ARGV: a database and a cursor. Returns nothing past the last database. */
static const char scan_script[] =
    "if not redis.pcall('SELECT',ARGV[1]).err then return redis.call('SCAN',ARGV[2],'COUNT',1000) end";

/* The same, but deletes what it finds and returns only the cursor. */
static const char wipe_script[] =
    "if redis.pcall('SELECT',ARGV[1]).err then return end "
    "local found=redis.call('SCAN',ARGV[2],'COUNT',1000) "
    "for _,key in ipairs(found[2]) do redis.call('UNLINK',key) end return {found[1]}";

struct recovery {
    struct fleet_node *node;
    struct round *round;
    uint64_t began_at;
    bool dropped_copies;
    bool fenced;

    /* Of one pass. */
    struct notes notes;
    struct tokens tokens;
    struct notes holders; /* the names of the nodes with hints for it */
    const struct map_entry *holder;
    struct notes batch;
    struct text cursor;
    uint32_t database;
};

static void begin_pass(void *owner);

static uint64_t elapsed(const struct recovery *recovery)
{
    return uv_now(&recovery->node->pool->fleet->loop) - recovery->began_at;
}

/* One that has restarted is not believed until a patrol has checked how much it lost. */
static bool keeps_hints(const struct fleet_node *node)
{
    return node && round_reaches(node) && node->absence.token[0] &&
           strcmp(node->absence.run_id, node->seen.run_id) == 0;
}

static struct fleet_node *node_named(const struct recovery *recovery, struct span name)
{
    struct map_entry *found = map_find(&recovery->node->pool->nodes_by_name, name);
    return found ? CONTAINER_OF(found, struct fleet_node, by_name) : NULL;
}

/* True once it has arranged to start the pass again. */
static bool retries(struct recovery *recovery)
{
    bool failed = round_take_failure(recovery->round);
    if (failed)
        round_rest(recovery->round, begin_pass, RETRY_PAUSE);
    return failed;
}

static void warn_of_error(void *owner, struct fleet_node *node, const redisReply *reply)
{
    if (reply_is_error(reply))
        log_warning("recovery_failed", "pool %s, node %s stays out, because node %s says: %.200s",
                    node->pool->settings->name, ((struct recovery *)owner)->node->name, node->name,
                    reply->str);
}

static void add_all(struct notes *notes, const redisReply *reply)
{
    for (size_t i = 0; i < reply_count(reply); i++)
        notes_add(notes, reply_text(reply_element(reply, i)));
}

static void ask_range(struct recovery *recovery, struct fleet_node *node, round_callback *on_reply,
                      const char *kind, int most)
{
    const char *name = recovery->node->name;
    round_ask(recovery->round, node, on_reply, "ZRANGEBYLEX " HINTS_KEY " [%s%s%b (%s%s\1 LIMIT 0 %d", kind,
              name, "", (size_t)1, kind, name, most);
}

static void run_on(struct recovery *recovery, struct fleet_node *node, const char *script, size_t count,
                   const struct span *first, const struct notes *rest)
{
    struct span *argv = allocate_zeroed(3 + count + rest->map.count, sizeof *argv);
    argv[0] = SPAN("EVAL");
    argv[1] = span_of(script);
    argv[2] = SPAN("0");
    memcpy(argv + 3, first, count * sizeof *argv);
    size_t argc = 3 + count;
    for (struct map_entry *entry = NULL; (entry = map_next(&rest->map, entry));)
        argv[argc++] = entry->key;
    round_send(recovery->round, node, warn_of_error, argc, argv);
    free(argv);
}

static void erase_batch(struct recovery *recovery, struct fleet_node *node, bool with_hints)
{
    struct text database = {0};
    text_printf(&database, "%u", node->pool->settings->database);
    if (recovery->batch.map.count > 0)
        run_on(recovery, node, erase_script, 2,
               (struct span[]){text_span(&database), with_hints ? SPAN("1") : SPAN("0")}, &recovery->batch);
    text_free(&database);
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
        if (keeps_hints(node))
            round_ask(recovery->round, node, on_reply, TOKENS_QUESTION);
    }
}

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

/* With its hints gone, a stand-in's copies are never served, but a later change of ring could give it those
 * keys. */
static void purge_next(void *owner);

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
        text_clear(&hint);
        text_printf(&hint, "h%c%u%c", '\0', recovery->database, '\0');
        text_append(&hint, key);
        notes_add(&recovery->batch, text_span(&hint));
    }
    text_free(&hint);
    erase_batch(recovery, node, false);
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
    struct fleet_node *node = recovery->holder ? node_named(recovery, recovery->holder->key) : NULL;
    if (!node || node == recovery->node || !node->pool->route) {
        recovery_stop(recovery->node);
        return;
    }
    round_ask(recovery->round, node, on_purge_scanned, "EVAL %s 0 %u %s", scan_script, recovery->database,
              text_string(&recovery->cursor));
    round_then(recovery->round, purge_next);
}

static void finish(void *owner)
{
    struct recovery *recovery = owner;
    struct absence *absence = &recovery->node->absence;
    if (retries(recovery))
        return;
    absence->recovered = absence->stage == STAGE_RETURNING;
    absence->answered = false;
    notes_clear(&absence->notes);
    if (absence->recovered)
        outages_hurry(recovery->node->pool);
    recovery->holder = NULL;
    text_clear(&recovery->cursor);
    purge_next(recovery);
}

static void close_outage(void *owner)
{
    struct recovery *recovery = owner;
    if (retries(recovery))
        return;
    LIST_EACH (item, &recovery->node->pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (keeps_hints(node))
            run_on(recovery, node, close_script, 1, (struct span[]){span_of(recovery->node->name)},
                   &recovery->notes);
    }
    round_then(recovery->round, finish);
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
    warn_of_error(owner, node, reply);
    advance_scan(recovery, reply);
    if (!reply_is_error(reply) && recovery->cursor.length == 0)
        note_emptied(recovery);
}

static void wipe_next(void *owner)
{
    struct recovery *recovery = owner;
    if (retries(recovery))
        return;
    if (recovery->cursor.length == 0) {
        close_outage(recovery);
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

static void judge(void *owner)
{
    struct recovery *recovery = owner;
    struct fleet_node *node = recovery->node;
    const struct config_pool *settings = node->pool->settings;
    if (retries(recovery))
        return;
    enum hints_verdict verdict = tokens_judge(&recovery->tokens, node, &recovery->notes);
    if (elapsed(recovery) < tokens_patience(node, verdict)) {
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
    /* A stranger may be the wrong server at a mistyped address. */
    if (node->absence.suspect || (verdict != HINTS_INTACT && !node->absence.stranger)) {
        log_warning("node_flushed", "pool %s, node %s: %s", settings->name, node->name,
                    verdict == HINTS_INTACT ? "it restarted with older data than it had"
                                            : "the record of what was written while it was out is lost");
        round_ask(recovery->round, node, on_flushed, settings->database ? "FLUSHDB ASYNC" : "FLUSHALL ASYNC");
    }
    round_then(recovery->round, wipe_next);
}

/* The copies that it holds as a stand-in may have been overwritten elsewhere while it was out. */
static void drop_copies(void *owner);

static void on_copies(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    add_all(&recovery->batch, reply);
    erase_batch(recovery, node, false);
    text_clear(&recovery->cursor);
    if (reply_count(reply) == BATCH)
        text_append(&recovery->cursor, reply_text(reply_element(reply, BATCH - 1)));
}

static void drop_copies(void *owner)
{
    struct recovery *recovery = owner;
    if (retries(recovery))
        return;
    notes_clear(&recovery->batch);
    if (recovery->cursor.length == 0) {
        recovery->dropped_copies = true;
        ask_tokens(recovery, on_token_after);
        round_then(recovery->round, judge);
        return;
    }
    round_ask(recovery->round, recovery->node, on_copies, "ZRANGEBYLEX " HINTS_KEY " (%b (i LIMIT 0 %d",
              recovery->cursor.data, recovery->cursor.length, BATCH);
    round_then(recovery->round, drop_copies);
}

static void fetch_batch(void *owner);

/* Another proxy may have written the key again under the same hint, and a third have refilled the node. */
static void erase_at_home_again(void *owner)
{
    struct recovery *recovery = owner;
    erase_batch(recovery, recovery->node, false);
    recovery->node->pool->outages.hints_settled += recovery->batch.map.count;
    bool overdue = recovery->node->absence.stage != STAGE_RETURNING && elapsed(recovery) > LONGEST_FIRST_PASS;
    if (recovery->batch.map.count < BATCH || overdue)
        recovery->holder = map_next(&recovery->holders.map, recovery->holder);
    round_then(recovery->round, fetch_batch);
}

static void erase_at_holder(void *owner)
{
    struct recovery *recovery = owner;
    struct fleet_node *holder = node_named(recovery, recovery->holder->key);
    if (retries(recovery))
        return;
    if (holder)
        erase_batch(recovery, holder, true);
    round_then(recovery->round, erase_at_home_again);
}

static void on_batch(void *owner, struct fleet_node *holder, const redisReply *reply)
{
    (void)holder;
    struct recovery *recovery = owner;
    add_all(&recovery->batch, reply);
    erase_batch(recovery, recovery->node, false);
}

static void fetch_batch(void *owner)
{
    struct recovery *recovery = owner;
    if (retries(recovery))
        return;
    notes_clear(&recovery->batch);
    if (recovery->holder) {
        struct fleet_node *holder = node_named(recovery, recovery->holder->key);
        if (holder)
            ask_range(recovery, holder, on_batch, "h", BATCH);
        round_then(recovery->round, erase_at_holder);
        return;
    }
    text_clear(&recovery->cursor);
    if (!recovery->dropped_copies && recovery->node->absence.stage != STAGE_SERVING &&
        keeps_hints(recovery->node))
        text_append(&recovery->cursor, SPAN("h"));
    drop_copies(recovery);
}

static void begin_draining(void *owner)
{
    struct recovery *recovery = owner;
    /* A node that forbids CLIENT cannot be fenced, and a connection may have gone by itself. */
    round_take_failure(recovery->round);
    recovery->holder = map_next(&recovery->holders.map, NULL);
    if (recovery->fenced)
        fetch_batch(recovery);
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
        text_clear(&note);
        text_printf(&note, "p%s%cc", node->name, '\0');
        text_append(&note, span_take_field(&line, ' '));
        if (map_find(&recovery->notes.map, text_span(&note)))
            round_ask(recovery->round, node, NULL, "CLIENT KILL ID %b", id.data + 3, id.length - 3);
    }
    text_free(&note);
}

static void fence(void *owner)
{
    struct recovery *recovery = owner;
    if (retries(recovery))
        return;
    recovery->fenced = false;
    round_ask(recovery->round, recovery->node, on_clients, "CLIENT LIST TYPE normal");
    round_then(recovery->round, begin_draining);
}

static void on_notes(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)node;
    add_all(&((struct recovery *)owner)->notes, reply);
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
        if (keeps_hints(node)) {
            ask_range(recovery, node, on_notes, "p", -1);
            ask_range(recovery, node, on_first_hint, "h", 1);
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
    recovery->began_at = uv_now(&node->pool->fleet->loop);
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
    free(recovery);
}
