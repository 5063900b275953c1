#include "fleet/outage.h"

#include "base/random.h"
#include "fleet/fleet.h"
#include "fleet/hints.h"
#include "fleet/pool.h"
#include "fleet/recovery.h"
#include "fleet/reply.h"
#include "fleet/round.h"
#include "routing/records.h"

#include <inttypes.h>
#include <stdio.h>

/* How many nodes keep the record of an outage, for a proxy that starts during it. */
#define WITNESSES 5

/* ARGV: a fresh token, the node's run ID, and the run ID and beat that this proxy saw last. A beat is counted
 * whenever the node has unsaved changes, so one that restarts from an earlier snapshot shows fewer. The
 * count goes on from where it was if its key is flushed or evicted. Hints are read too often to be evicted
 * before the node's own keys, so they are dropped once they take a quarter of its memory. Returns the beat,
 * 'behind', 'stranger' or '', and the token and marks at the head of the hints. */
static const char patrol_script[] =
    "local H,B,run,verdict='" HINTS_KEY "','" BEATS_KEY "',ARGV[2],'' " LUA_EVEN_WHEN_FULL
    "local restarted=ARGV[3]~='' and ARGV[3]~=run "
    "if restarted then "
    "verdict=redis.call('HGET',B,'checked:'..run) "
    "if not verdict then verdict='' "
    "if not redis.call('INFO','keyspace'):find('keys=') then verdict='' "
    "elseif redis.call('EXISTS',H,B)==0 then verdict='stranger' "
    "elseif tonumber(redis.call('HGET',B,ARGV[3]) or 0)<tonumber(ARGV[4]) then return {0,'behind',{}} end "
    "redis.call('HSET',B,'checked:'..run,verdict) end end "
    "if ARGV[3]==run and tonumber(redis.call('HGET',B,run) or 0)<tonumber(ARGV[4]) then "
    "redis.call('HSET',B,run,ARGV[4]) end "
    "if redis.call('ZCARD',H)>1000 then "
    "local most=tonumber(redis.call('INFO','memory'):match('maxmemory:(%d+)') or 0) "
    "if most>0 and (tonumber(redis.pcall('MEMORY','USAGE',H,'SAMPLES',200)) or 0)>most/4 then "
    "redis.call('UNLINK',H) end end "
    "local saved=redis.call('INFO','persistence'):find('rdb_changes_since_last_save:0') "
    "local beat=saved and tonumber(redis.call('HGET',B,run) or 0) or redis.call('HINCRBY',B,run,1) "
    "if redis.call('ZLEXCOUNT',H,'[!','(\"')==0 then redis.call('ZADD',H,0,'!'..ARGV[1]) end "
    "return {beat,verdict,redis.call('ZRANGEBYLEX',H,'-','(h')}";

bool outage_governs(const struct fleet_node *node)
{
    return node->pool->settings->mode == MODE_CACHE || node->absence.recorded;
}

void outage_name_links(const struct fleet_node *node, char name[LINK_NAME_SIZE])
{
    (void)snprintf(name, LINK_NAME_SIZE, RESERVED_PREFIX "%016" PRIx64 ":%u:%u", node->pool->fleet->proxy_id,
                   node->id, node->absence.count);
}

void outages_hurry(struct fleet_pool *pool)
{
    round_hurry(pool->outages.round);
}

static void enter(struct fleet_node *node, enum outage_stage stage)
{
    node->absence.stage = stage;
    node->absence.ejected = false;
    node->absence.recovered = false;
    outages_hurry(node->pool);
}

/* What the workers sent on their connections so far may still be on its way to the node. */
static void leave(struct fleet_node *node)
{
    char link_name[LINK_NAME_SIZE];
    outage_name_links(node, link_name);
    struct text note = {0};
    hints_begin_note(&note, node->name, NOTE_CONNECTIONS);
    text_append(&note, span_of(link_name));
    notes_add(&node->absence.notes, text_span(&note));
    text_free(&note);
    node->absence.count++;
    /* Having served, a stranger holds values that this outage can make old. */
    node->absence.stranger &= node->absence.recorded;
    node->absence.recorded = true;
    enter(node, STAGE_LEAVING);
}

enum node_state outage_decide(struct fleet_node *node, bool healthy, bool undecided)
{
    struct absence *absence = &node->absence;
    if (!healthy) {
        recovery_stop(node);
        absence->answered = false;
        if (undecided && absence->stage == STAGE_SERVING)
            enter(node, STAGE_UNCHECKED);
        else if (!undecided && absence->stage != STAGE_LEAVING && absence->stage != STAGE_OUT)
            leave(node);
    } else if (absence->stage != STAGE_SERVING && !absence->answered && round_reaches(node)) {
        outages_hurry(node->pool);
    }
    if (absence->stage == STAGE_OUT)
        return absence->ejected ? NODE_EJECTED : NODE_DOWN;
    return absence->stage == STAGE_SERVING ? NODE_UP : NODE_HELD;
}

void outage_doubt(struct fleet_node *node)
{
    node->absence.answered = false;
    node->absence.recovered = false;
    recovery_stop(node);
    if (node->absence.stage == STAGE_SERVING)
        enter(node, STAGE_UNCHECKED);
}

void outage_begin_return(struct fleet_node *node)
{
    enter(node, STAGE_RETURNING);
    fleet_node_review(node);
}

static void patrol(void *owner);

static void note_head(struct fleet_node *node, const redisReply *head)
{
    for (size_t i = 0; i < reply_count(head); i++) {
        struct span member = reply_text(reply_element(head, i));
        if (span_starts_with(member, SPAN("!"))) {
            (void)snprintf(node->absence.token, TOKEN_SIZE, "%s", member.data + 1);
        } else if (span_starts_with(member, SPAN("@"))) {
            struct fleet_node *absent = fleet_pool_find_node(node->pool, member.data + 1);
            if (absent)
                absent->absence.marked = true;
            /* The proxy that gave that node up may have stopped before it had deleted every copy. */
            if ((!absent || absent->forgotten) && node->absence.stage != STAGE_SERVING &&
                node->pool->settings->mode == MODE_CACHE)
                orphans_delete(node->pool, member.data + 1);
        }
    }
}

static void on_patrolled(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct fleet_pool *pool = owner;
    struct absence *absence = &node->absence;
    if (reply_says_not_ready(reply)) {
        fleet_node_suspect(node);
        return;
    }
    absence->answered = true;
    absence->token[0] = '\0';
    if (reply_is_error(reply) && !absence->refuses)
        log_warning("hints_refused", "pool %s, node %s cannot keep hints, which stops failover: %.200s",
                    pool->settings->name, node->name, reply->str);
    if (absence->refuses && !reply_is_error(reply) && absence->stage == STAGE_SERVING) {
        /* Outages may have been closed without it, so its copies are as doubtful as if it had been out. */
        recovery_stop(node);
        outage_begin_return(node);
    }
    absence->refuses = reply_is_error(reply);
    if (absence->refuses)
        return;
    struct span verdict = reply_text(reply_element(reply, 1));
    if (span_equals(verdict, SPAN("behind"))) {
        absence->suspect = true;
        absence->recovered = false;
        return;
    }
    if (strcmp(absence->run_id, node->seen.run_id) != 0)
        absence->stranger = span_equals(verdict, SPAN("stranger"));
    (void)snprintf(absence->run_id, sizeof absence->run_id, "%s", node->seen.run_id);
    absence->beat = reply_element(reply, 0) ? reply_element(reply, 0)->integer : 0;
    note_head(node, reply_element(reply, 2));
}

static bool is_absent(const struct fleet_node *node)
{
    return node->absence.stage == STAGE_LEAVING || node->absence.stage == STAGE_OUT;
}

/* Whether it serves now, or will at the end of this patrol. */
static bool is_present(const struct fleet_node *node)
{
    const struct absence *absence = &node->absence;
    return absence->stage == STAGE_SERVING || absence->admitted;
}

static size_t ejection_room(const struct fleet_pool *pool)
{
    size_t routed = 0;
    size_t ejected = 0;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        /* Each request sent there in another's place would fail, and break a shared connection. */
        if (node->routed && is_present(node) && node->absence.refuses)
            return 0;
        routed += node->routed;
        ejected += node->routed && !node->forgotten && node->absence.ejectable;
    }
    size_t most = routed * pool->settings->failover.max_ejected_percent / 100;
    bool allowed = pool->settings->mode == MODE_CACHE && pool->settings->failover.depth > 0;
    return allowed && most > ejected ? most - ejected : 0;
}

static bool can_witness(const struct fleet_node *node)
{
    return round_reaches(node) && node->absence.token[0] && !is_absent(node);
}

static void tell_witnesses(const struct fleet_node *node, const struct notes *notes)
{
    size_t told = 0;
    LIST_EACH (item, &node->pool->nodes) {
        struct fleet_node *witness = CONTAINER_OF(item, struct fleet_node, link);
        if (can_witness(witness) && told++ < WITNESSES)
            hints_note_outage(node->pool->outages.round, witness, node->name, notes);
    }
}

/* Notes each node that may stand in, and writes the outage down if that is news or a peer has cleared it. */
static void record_absence(struct fleet_node *node)
{
    struct absence *absence = &node->absence;
    struct text note = {0};
    struct notes current = {0};
    bool changed = false;
    LIST_EACH (item, &node->pool->nodes) {
        const struct fleet_node *other = CONTAINER_OF(item, struct fleet_node, link);
        if (!absence->ejectable || !is_present(other) || !other->routed || !other->absence.token[0])
            continue;
        hints_begin_note(&note, node->name, NOTE_STAND_IN);
        text_printf(&note, "%s%c%s", other->name, '\0', other->absence.token);
        changed |= notes_add(&absence->notes, text_span(&note));
        notes_add(&current, text_span(&note));
    }
    changed |= current.map.count < absence->stand_ins;
    absence->stand_ins = current.map.count;
    /* A stand-in that has gone, or has a new token, may have taken hints with it, and a peer may have cleared
     * its note since. Otherwise an outdated note is left out, or that peer would flush the node again and
     * again.
     */
    for (struct map_entry *entry = NULL; (entry = map_next(&absence->notes.map, entry));) {
        struct span rest = entry->key;
        if (changed || hints_take_note_kind(&rest) == NOTE_CONNECTIONS)
            notes_add(&current, entry->key);
    }
    if (changed || !absence->marked || absence->stage == STAGE_LEAVING)
        tell_witnesses(node, &current);
    notes_clear(&current);
    text_free(&note);
}

static void readmit(struct fleet_node *node)
{
    struct absence *absence = &node->absence;
    absence->stage = STAGE_SERVING;
    absence->recorded = absence->recovered = absence->ejectable = false;
    absence->stand_ins = 0;
    notes_clear(&absence->notes);
}

static void end_patrol(void *owner)
{
    struct fleet_pool *pool = owner;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct absence *absence = &node->absence;
        if (absence->admitted && absence->answered && !is_absent(node) &&
            (absence->stage == STAGE_UNCHECKED || absence->recovered))
            readmit(node);
        if (absence->noted && is_absent(node)) {
            if (absence->ejectable && !absence->ejected) {
                pool->outages.ejections++;
                log_warning("node_ejected", "pool %s, node %s: its keys go to their next owners",
                            pool->settings->name, node->name);
            }
            if (absence->stage == STAGE_LEAVING)
                outages_hurry(pool);
            absence->stage = STAGE_OUT;
            absence->ejected = absence->ejectable;
        }
        absence->admitted = absence->noted = false;
        fleet_node_review(node);
    }
    round_rest(pool->outages.round, patrol, pool->settings->health.interval);
}

static void choose_next_stage(struct fleet_node *node)
{
    struct absence *absence = &node->absence;
    if (!absence->answered || absence->stage == STAGE_LEAVING)
        return;
    bool tainted = absence->marked || absence->suspect;
    if (absence->stage == STAGE_UNCHECKED && tainted && absence->refuses) {
        /* Its hints cannot be settled, and its requests must not be held until they can. */
        leave(node);
        fleet_node_review(node);
        return;
    }
    if ((absence->stage == STAGE_UNCHECKED && tainted) ||
        (absence->stage == STAGE_SERVING && absence->suspect)) {
        outage_begin_return(node);
    }
    if (absence->stage == STAGE_UNCHECKED || absence->recovered)
        absence->admitted = true;
    else if (absence->stage != STAGE_SERVING || tainted)
        recovery_start(node);
}

static void act_on_patrol(void *owner)
{
    struct fleet_pool *pool = owner;
    bool undecided = false;
    bool anyone_leaving = false;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        /* The mark of an outage may be on any node, so nothing is admitted while one has yet to be read. */
        undecided |= node->absence.stage == STAGE_UNCHECKED && !node->absence.answered &&
                     (node->warming || (fleet_node_is_healthy(node) && round_reaches(node))) &&
                     node->routed && !node->absence.run_id[0];
    }
    LIST_EACH (item, &pool->nodes) {
        if (!undecided)
            choose_next_stage(CONTAINER_OF(item, struct fleet_node, link));
    }
    size_t room = ejection_room(pool);
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct absence *absence = &node->absence;
        if (!is_absent(node) || undecided)
            continue;
        if (!absence->ejectable && node->routed && room > 0) {
            absence->ejectable = true;
            room--;
        }
        absence->noted = true;
        anyone_leaving |= absence->stage == STAGE_LEAVING;
        record_absence(node);
    }
    if (anyone_leaving)
        round_await_workers(pool->outages.round);
    round_then(pool->outages.round, end_patrol);
}

static void patrol(void *owner)
{
    struct fleet_pool *pool = owner;
    bool needed = false;
    LIST_EACH (item, &pool->nodes)
        needed |= outage_governs(CONTAINER_OF(item, struct fleet_node, link));
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct absence *absence = &node->absence;
        absence->marked = absence->answered = false;
        if (!needed)
            absence->stage = STAGE_UNCHECKED;
        else if (fleet_node_is_healthy(node))
            round_ask(pool->outages.round, node, on_patrolled, "EVAL %s 0 %016llx %s %s %lld", patrol_script,
                      (unsigned long long)random_number(), node->seen.run_id, absence->run_id,
                      (long long)absence->beat);
    }
    if (needed)
        round_then(pool->outages.round, act_on_patrol);
    else
        round_rest(pool->outages.round, patrol, UINT32_MAX);
}

void outage_give_up(struct fleet_node *node)
{
    if (!node->absence.recorded)
        return;
    node->absence.suspect = true;
    LIST_EACH (item, &node->pool->nodes) {
        struct fleet_node *witness = CONTAINER_OF(item, struct fleet_node, link);
        if (can_witness(witness))
            hints_note_loss(node->pool->outages.round, witness, node->name);
    }
    orphans_delete(node->pool, node->name);
}

void outage_forget(struct fleet_node *node)
{
    recovery_stop(node);
    notes_clear(&node->absence.notes);
}

void outages_open(struct fleet_pool *pool)
{
    pool->outages.round = round_new(pool->fleet, pool);
    round_then(pool->outages.round, patrol);
}

void outages_close(struct fleet_pool *pool)
{
    round_close(pool->outages.round);
}
