#include "fleet/reshard.h"

#include "fleet/fleet.h"
#include "fleet/job.h"
#include "fleet/pool.h"
#include "fleet/reply.h"
#include "fleet/reshard_outlook.h"
#include "routing/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define BRISK_PAUSE 20
#define SWEEP_PAUSE 100

/* Every node gets a record that names every node, so a large fleet takes several rounds. */
#define MOST_BYTES_A_ROUND (8 * KIB * KIB)

/* After a flush the live proxies write their record again. A starting one waits this long for that. */
#define LONGEST_WAIT_FOR_RECORD 2000

/* Builds a record's placements on a thread. It outlives a pool that goes meanwhile. */
struct build {
    struct job job;
    struct fleet_pool *pool; /* NULL once that is gone */
    struct round *round;
    struct ring_record record;
    struct text error;
};

static void begin_round(void *owner);

static uint64_t now(const struct fleet_pool *pool)
{
    return uv_now(&pool->fleet->loop);
}

/* Turning moving off in mid-move would strand the keys that have not moved, so it waits for the end. */
static bool is_active(const struct fleet_pool *pool)
{
    return pool->settings->resharding.enabled || pool->reshard.record.head.phase > RING_PREPARING;
}

bool reshard_is_busy(const struct fleet_pool *pool)
{
    const struct ring_head *head = &pool->reshard.record.head;
    return head->epoch &&
           (head->phase != RING_STABLE || head->from != placement_fingerprint(pool->plan->placement));
}

struct placement *reshard_placement(const struct fleet_pool *pool)
{
    const struct ring_record *record = &pool->reshard.record;
    if (!record->head.epoch)
        return pool->plan->placement;
    return ring_phase_routes_by_next(record->head.phase) ? record->to : record->from;
}

struct placement *reshard_other_placement(const struct fleet_pool *pool)
{
    const struct ring_record *record = &pool->reshard.record;
    if (record->head.phase == RING_STABLE)
        return NULL;
    return ring_phase_routes_by_next(record->head.phase) ? record->from : record->to;
}

uint64_t reshard_move_id(const struct fleet_pool *pool)
{
    return pool->reshard.record.head.born + pool->reshard.record.head.since;
}

void reshard_hurry(struct fleet_pool *pool)
{
    pool->reshard.wants_all = true;
    round_hurry(pool->reshard.round);
}

bool reshard_admits(struct fleet_node *node, bool healthy)
{
    /* The operator gave up a node that was dead, not one that has come back since. */
    node->seat.given_up &= !server_is_up(node->primary);
    if (!healthy) {
        node->seat.admitted = false;
        presence_close(node);
    } else if (!node->seat.admitted && is_active(node->pool) && round_reaches(node)) {
        reshard_hurry(node->pool);
    }
    return node->seat.admitted || !is_active(node->pool);
}

void reshard_doubt(struct fleet_pool *pool)
{
    reshard_hurry(pool);
    LIST_EACH (item, &pool->nodes) {
        if (CONTAINER_OF(item, struct fleet_node, link)->seat.presence.confirmed)
            return;
    }
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        node->seat.admitted = false;
        fleet_node_review(node);
    }
}

bool reshard_forget(struct fleet_pool *pool, const char *name, struct text *error)
{
    struct fleet_node *node = fleet_pool_find_node(pool, name);
    if (!node)
        text_printf(error, "pool %s has no such node", pool->settings->name);
    else if (node->in_file)
        text_printf(error, "node %s is still in the fleet file: take it out and reload first", node->name);
    else if (server_is_up(node->primary))
        text_printf(error, "node %s is up, so its keys can be moved", node->name);
    else
        node->seat.given_up = true;
    reshard_hurry(pool);
    return error->length == 0;
}

static void rest(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    uint32_t pause = pool->settings->health.interval;
    /* While keys move, each round asks every node. */
    size_t sweep_pause = GREATER(SWEEP_PAUSE, pool->nodes_by_name.count / 4);
    if (ring_phase_holds(reshard->record.head.phase) || reshard->spreads ||
        (!reshard->ready && reshard->peers.count > 0))
        pause = LESSER(pause, BRISK_PAUSE);
    else if (reshard->sweeps)
        pause = LESSER(pause, GREATER(LESSER(now(pool) - reshard->sweep_began_at, sweep_pause), 2));
    round_rest(reshard->round, begin_round, pause);
}

static void go_round_again(void *owner)
{
    reshard_hurry(owner);
    rest(owner);
}

static void on_settled(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    const struct ring_head *head = &reshard->record.head;
    reshard->settled = ring_text_id(text_span(&reshard->record.parts[PART_HEAD]));
    if (head->phase == RING_STABLE && reshard->was_moving)
        log_info("resharded", "pool %s: every key is in its place on ring %016" PRIx64, pool->settings->name,
                 head->to);
    reshard->was_moving = head->phase > RING_HOLDING;
    reshard_hurry(pool);
}

static void set_sweeping(struct fleet_pool *pool, bool sweeps)
{
    if (sweeps == pool->reshard.sweeps)
        return;
    pool->reshard.sweeps = sweeps;
    pool->reshard.sweep_began_at = now(pool);
    pool->reshard.progress = (struct sweep_progress){0};
    fleet_pool_changed(pool);
}

static void put_in_force(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    uint64_t move_before = reshard_move_id(pool);
    ring_record_clear(&reshard->record);
    reshard->record = reshard->incoming;
    reshard->incoming = (struct ring_record){0};
    ring_record_offer(&reshard->record, pool->plan->placement, true);
    reshard->adopted_at = now(pool);

    const struct ring_head *head = &reshard->record.head;
    if (move_before != reshard_move_id(pool)) {
        set_sweeping(pool, false);
        reshard->progress = (struct sweep_progress){0};
        reshard->swept_for = 0;
        reshard->logged_at = now(pool);
    }
    if (head->phase != RING_STABLE)
        log_info("ring_changing", "pool %s: %s, from ring %016" PRIx64 " to %016" PRIx64,
                 pool->settings->name, ring_phase_name(head->phase), head->from, head->to);
    reshard->was_moving |= head->phase > RING_HOLDING;
    fleet_pool_reconcile(pool);
    round_await_workers(reshard->settling);
    round_then(reshard->settling, on_settled);
    go_round_again(pool);
}

/* A proxy that starts later with the old file finds the new ring on any node that both have. Where there is
 * none, the nodes that leave keep the record to show the way. */
static void take_leave_of_nodes(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    const struct placement *next = reshard->incoming.to;
    bool overlaps = false;
    for (uint32_t i = 0; i < placement_node_count(next) && !overlaps; i++)
        overlaps = placement_names(reshard->record.from, placement_node(next, i)->name);
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->in_file || placement_names(next, node->name))
            continue;
        if (overlaps)
            ring_record_remove(reshard->round, node);
        else
            ring_record_store(&reshard->incoming, reshard->round, node, text_span(&node->seat.head), NULL);
        if (pool->settings->mode == MODE_CACHE)
            round_ask(reshard->round, node, NULL, "UNLINK " HINTS_KEY " " BEATS_KEY);
    }
}

static void adopt(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    if (!reshard->incoming.head.epoch) {
        (round_take_failure(reshard->round) ? rest : go_round_again)(pool);
        return;
    }
    if (reshard->incoming.head.phase == RING_STABLE && reshard->record.head.phase != RING_STABLE)
        take_leave_of_nodes(pool);
    round_then(reshard->round, put_in_force);
}

static void reject(struct fleet_pool *pool, struct ring_record *record, const char *why)
{
    log_warning("record_ignored", "pool %s: a node's record of the ring is not valid: %s",
                pool->settings->name, why);
    text_clear(&pool->reshard.rejected);
    text_append(&pool->reshard.rejected, text_span(&record->parts[PART_HEAD]));
    ring_record_clear(record);
}

static void run_build(struct job *job)
{
    struct build *build = CONTAINER_OF(job, struct build, job);
    ring_record_complete(&build->record, &build->error);
}

static void end_build(struct job *job)
{
    struct build *build = CONTAINER_OF(job, struct build, job);
    if (build->pool && build->error.length)
        reject(build->pool, &build->record, build->error.data);
    if (build->pool) {
        build->pool->reshard.incoming = build->record;
        build->pool->reshard.build = NULL;
    } else {
        ring_record_clear(&build->record);
    }
    round_end_wait(build->round);
    text_free(&build->error);
    free(build);
}

static void on_fetched(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)node;
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    struct build *build = allocate(sizeof *build);
    *build = (struct build){.job = {.work = run_build, .finish = end_build},
                            .pool = pool,
                            .round = round_begin_wait(reshard->round)};
    struct ring_record *record = &build->record;
    bool valid = ring_record_read(record, reply, &build->error);
    ring_record_offer(record, pool->plan->placement, false);
    ring_record_offer(record, reshard->record.from, false);
    ring_record_offer(record, reshard->record.to, false);
    if (valid && ring_head_outranks(&record->head, &reshard->record.head)) {
        if (!(record->from && record->to) && job_start(&build->job, &pool->fleet->mailbox)) {
            reshard->build = build;
            return;
        }
        valid = record->from && record->to;
    } else {
        valid = false;
    }
    /* It may have been flushed or replaced since its head was read. */
    if (!valid && (!build->error.length || !record->parts[PART_HEAD].length)) {
        text_clear(&build->error);
        ring_record_clear(record);
    }
    end_build(&build->job);
}

/* The node with the best record, if that is better than ours. */
static struct fleet_node *find_newer(const struct fleet_pool *pool)
{
    const struct reshard *reshard = &pool->reshard;
    struct ring_head best = reshard->record.head;
    struct fleet_node *found = NULL;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct span written = text_span(&node->seat.head);
        struct ring_head head;
        if (!seat_answered(node) || ring_head_parse(written, &head) != HEAD_VALID ||
            span_equals(written, text_span(&reshard->rejected)) || !ring_head_outranks(&head, &best))
            continue;
        /* A node that is only about to join may have served another fleet. */
        if (reshard->ready && head.born != reshard->record.head.born &&
            !placement_names(reshard->record.from, node->name))
            continue;
        best = head;
        found = node;
    }
    return found;
}

/* Steps are written to one node first, which settles any race between two of them. */
static struct fleet_node *find_anchor(const struct fleet_pool *pool)
{
    struct fleet_node *anchor = NULL;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->routed && !node->forgotten && server_is_up(node->primary) && !node->seat.refuses &&
            (!anchor || strcmp(node->name, anchor->name) < 0))
            anchor = node;
    }
    return anchor;
}

static void on_stored(void *owner, struct fleet_node *node, const redisReply *reply)
{
    (void)owner;
    node->seat.refuses = reply_is_error(reply) && !reply_says_not_ready(reply);
    if (reply_is_error(reply))
        return;
    text_clear(&node->seat.head);
    text_append(&node->seat.head, reply_text(reply));
}

static void on_proposed(void *owner, struct fleet_node *anchor, const redisReply *reply)
{
    struct reshard *reshard = &((struct fleet_pool *)owner)->reshard;
    on_stored(owner, anchor, reply);
    reshard->won = span_equals(reply_text(reply), text_span(&reshard->incoming.parts[PART_HEAD])) ||
                   (anchor->seat.refuses && !reshard->record.head.epoch);
}

static void spread(struct fleet_pool *pool, const struct ring_record *record)
{
    size_t sent = 0;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct span theirs = text_span(&node->seat.head);
        if (sent < MOST_BYTES_A_ROUND && node->routed && seat_answered(node) && !node->seat.refuses &&
            !span_equals(theirs, text_span(&record->parts[PART_HEAD]))) {
            sent += ring_record_store(record, pool->reshard.round, node, theirs, on_stored);
            pool->reshard.wants_all = true;
        }
    }
    pool->reshard.spreads = sent >= MOST_BYTES_A_ROUND;
}

static void after_proposal(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    if (reshard->won) {
        spread(pool, &reshard->incoming);
        struct fleet_node *anchor = find_anchor(pool);
        if (anchor)
            presence_tell(reshard->round, anchor);
        round_then(reshard->round, adopt);
        return;
    }
    ring_record_clear(&reshard->incoming);
    adopt(pool);
}

/* A step may replace only the record that it follows from, and not one that this round has just learnt of. */
static bool can_propose_to(const struct fleet_node *anchor)
{
    const struct ring_record *record = &anchor->pool->reshard.record;
    return seat_answered(anchor) &&
           (!record->head.epoch ||
            span_equals(text_span(&anchor->seat.head), text_span(&record->parts[PART_HEAD])));
}

static void propose(struct fleet_pool *pool, const struct ring_head *head, struct span forgotten)
{
    struct reshard *reshard = &pool->reshard;
    struct fleet_node *anchor = find_anchor(pool);
    bool goes_on = head->since == reshard->record.head.since;
    ring_record_compose(&reshard->incoming, head, &reshard->record, pool->plan->placement,
                        goes_on && head->phase == RING_STABLE, goes_on ? forgotten : SPAN(""));
    /* Nodes that keep no record cannot be agreed through, but can still be served. */
    reshard->won = !anchor && !reshard->record.head.epoch;
    if (anchor && can_propose_to(anchor)) {
        ring_record_store(&reshard->incoming, reshard->round, anchor, text_span(&anchor->seat.head),
                          on_proposed);
    } else if (!reshard->won) {
        ring_record_clear(&reshard->incoming);
        rest(pool);
        return;
    }
    round_then(reshard->round, after_proposal);
}

static void take_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    struct text forgotten = {0};
    struct ring_outlook outlook = reshard_outlook(pool, &forgotten);
    struct ring_head next;
    struct fleet_node *anchor = find_anchor(pool);
    round_take_failure(reshard->round);
    if (!reshard->reads_all) {
        reshard->wants_all |= outlook.amendment;
        rest(pool);
    } else if (ring_next(&reshard->record.head, &outlook, &next)) {
        propose(pool, &next, text_span(&forgotten));
    } else {
        if (reshard->sweeps && anchor)
            reshard_share_progress(pool, anchor);
        rest(pool);
    }
    text_free(&forgotten);
}

/* True once some node has answered, and none that might has yet to. */
static bool has_heard_nodes(const struct fleet_pool *pool)
{
    bool any = false;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->routed && !seat_answered(node) && (node->warming || round_reaches(node)) &&
            now(pool) - GREATER(pool->reshard.opened_at, pool->reshard.adopted_at) < LONGEST_WAIT_FOR_RECORD)
            return false;
        any |= seat_answered(node);
    }
    return any;
}

static void write_first_record(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    for (size_t i = 0; i < reshard->peers.count; i++) {
        if (reshard->peers.items[i].acknowledged && reshard->peers.items[i].id != pool->fleet->proxy_id &&
            now(pool) - reshard->opened_at < LONGEST_WAIT_FOR_RECORD) {
            round_rest(reshard->round, begin_round, BRISK_PAUSE);
            return;
        }
    }
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    uint64_t file = placement_fingerprint(pool->plan->placement);
    propose(pool,
            &(struct ring_head){.born = (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000,
                                .epoch = 1,
                                .since = 1,
                                .from = file,
                                .to = file},
            SPAN(""));
}

static void admit_nodes(struct fleet_pool *pool)
{
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (seat_answered(node) && !node->seat.admitted) {
            node->seat.admitted = true;
            fleet_node_review(node);
        }
    }
}

static void consider(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    round_take_failure(reshard->round);
    if (reshard->seen.count > 0 || reshard->reads_all) {
        free(reshard->peers.items);
        reshard->peers = reshard->seen;
        reshard->seen = (struct peers){0};
    }
    struct fleet_node *newer = find_newer(pool);
    if (newer) {
        ring_record_ask(reshard->round, newer, on_fetched);
        round_then(reshard->round, adopt);
    } else if (!reshard->ready && !has_heard_nodes(pool)) {
        rest(pool);
    } else if (!reshard->record.head.epoch) {
        write_first_record(pool);
    } else {
        reshard->ready = true;
        admit_nodes(pool);
        /* One proxy sweeps, or the pace would be multiplied by their number. */
        set_sweeping(pool, reshard->record.head.phase == RING_MOVING && reshard->peers.count > 0 &&
                               reshard->peers.items[0].id == pool->fleet->proxy_id);
        spread(pool, &reshard->record);
        reshard_exchange_progress(pool);
        round_then(reshard->round, take_step);
    }
}

/* False for a node that is not ready, which has then not answered. */
static bool count_reply(struct fleet_node *node, const redisReply *reply)
{
    if (reply_says_not_ready(reply)) {
        fleet_node_suspect(node);
        return false;
    }
    node->seat.replies++;
    node->seat.refuses |= reply_is_error(reply);
    return true;
}

static void on_head(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct span written = reply_text(reply_element(reply, 0));
    node->seat.refuses = ring_head_parse(written, &(struct ring_head){0}) == HEAD_OF_LATER_FORMAT;
    if (!count_reply(node, reply))
        return;
    text_clear(&node->seat.head);
    text_append(&node->seat.head, written);
    reshard_take_progress(owner, reply_text(reply_element(reply, 1)));
}

static void on_channels(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct reshard *reshard = &((struct fleet_pool *)owner)->reshard;
    if (count_reply(node, reply))
        peers_add(&reshard->seen, reply, ring_text_id(text_span(&reshard->record.parts[PART_HEAD])));
}

/* After announcing: a proxy that then takes a step has either seen this one, or written what this one reads.
 */
static void read_nodes(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    struct fleet_node *anchor = find_anchor(pool);
    if (reshard->announced && anchor)
        presence_tell(reshard->round, anchor);
    free(reshard->seen.items);
    reshard->seen = (struct peers){0};

    size_t index = 0;
    size_t chosen = reshard->turn++ % pool->nodes_by_name.count;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        const struct presence *presence = &node->seat.presence;
        node->seat.replies = 0;
        if ((index++ != chosen && !reshard->reads_all) || !(presence->confirmed || presence->refused))
            continue;
        round_ask(reshard->round, node, on_head, "HMGET " RING_KEY " %s:head %s:progress",
                  pool->settings->name, pool->settings->name);
        presence_ask(reshard->round, node, on_channels);
    }
    round_then(reshard->round, consider);
}

static struct peer describe_self(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    /* Nobody should stop using the old owners while a proxy cannot reach the new ones. */
    if (reshard->record.head.phase != RING_PREPARING || placement_is_up(pool, reshard->record.to))
        reshard->acknowledged = reshard->settled;
    struct peer self = {.id = pool->fleet->proxy_id,
                        .file = placement_fingerprint(pool->plan->placement),
                        .file_text = reshard->file_text,
                        .acknowledged = reshard->acknowledged};
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    (void)snprintf(self.process, sizeof self.process, "%s/%d", host, getpid());
    (void)snprintf(self.version, sizeof self.version, "%s", pool->config->version);
    return self;
}

/* A record left behind would bring its ring back when moving is turned on again. */
static void stand_down(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    if (reshard->record.head.epoch) {
        ring_record_clear(&reshard->record);
        fleet_pool_reconcile(pool);
    }
    reshard->ready = false;
    reshard->peers.count = 0;
    text_clear(&reshard->waiting_for);
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        presence_close(node);
        node->seat.admitted = false;
        fleet_node_review(node);
        if (!node->seat.cleared && round_reaches(node))
            ring_record_remove(reshard->round, node);
        node->seat.cleared |= round_reaches(node);
    }
    reshard_exchange_progress(pool);
    rest(pool);
}

static void begin_round(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    if (!is_active(pool)) {
        stand_down(pool);
        return;
    }
    struct peer self = describe_self(pool);
    reshard->announced = false;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        node->seat.cleared = false;
        if (round_reaches(node) && fleet_node_is_healthy(node))
            reshard->announced |= presence_announce(node, &self, reshard->round);
    }
    reshard->reads_all = reshard->wants_all || reshard->announced || !reshard->ready || reshard_is_busy(pool);
    reshard->wants_all = false;
    round_then(reshard->round, read_nodes);
}

void reshard_follow_file(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    struct text layout = {0};
    config_layout_format(pool->settings->layout, &layout);
    reshard->file_text = ring_text_id(text_span(&layout));
    text_free(&layout);
    ring_record_offer(&reshard->record, pool->plan->placement, true);
    if (!is_active(pool))
        ring_record_clear(&reshard->record);
    uint64_t file = placement_fingerprint(pool->plan->placement);
    if (reshard->record.head.epoch && reshard->record.head.to != file)
        log_info("ring_differs",
                 "pool %s: keys will move to ring %016" PRIx64 " once every live proxy has it in its file",
                 pool->settings->name, file);
    reshard_hurry(pool);
}

void reshard_open(struct fleet_pool *pool)
{
    pool->reshard.round = round_new(pool->fleet, pool);
    pool->reshard.settling = round_new(pool->fleet, pool);
    pool->reshard.opened_at = now(pool);
    round_then(pool->reshard.round, begin_round);
}

void reshard_close(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    round_close(reshard->round);
    round_close(reshard->settling);
    if (reshard->build)
        reshard->build->pool = NULL;
    ring_record_clear(&reshard->record);
    ring_record_clear(&reshard->incoming);
    text_free(&reshard->waiting_for);
    text_free(&reshard->rejected);
    text_free(&reshard->reported);
    free(reshard->peers.items);
    free(reshard->seen.items);
}
