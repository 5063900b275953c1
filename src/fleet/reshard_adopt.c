/* Taking up a record: fetching a newer one from a node, building its placements, and routing by it. */
#include "fleet/job.h"
#include "fleet/reshard_parts.h"
#include "routing/records.h"

#include <inttypes.h>

/* Builds a record's placements on a thread. It outlives a pool that goes meanwhile. */
struct build {
    struct job job;
    struct fleet_pool *pool; /* NULL once that is gone */
    struct round *round;
    struct ring_record record;
    struct text error;
};

static void go_round_again(void *owner)
{
    reshard_hurry(owner);
    reshard_rest(owner);
}

static void on_settled(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    const struct ring_head *head = &reshard->record.head;
    reshard->settled = ring_text_id(ring_record_head(&reshard->record));
    if (head->phase == RING_STABLE && reshard->was_moving)
        log_info("resharded", "pool %s: every key is in its place on ring %016" PRIx64, pool->settings->name,
                 head->to);
    reshard->was_moving = head->phase > RING_HOLDING;
    reshard_hurry(pool);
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
    reshard->adopted_at = fleet_pool_now(pool);

    const struct ring_head *head = &reshard->record.head;
    if (move_before != reshard_move_id(pool)) {
        reshard_set_sweeping(pool, false);
        reshard->progress = (struct sweep_progress){0};
        reshard->swept_for = 0;
        reshard->logged_at = fleet_pool_now(pool);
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
        overlaps = placement_has_node(reshard->record.from, placement_node(next, i)->name);
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->in_file || placement_has_node(next, node->name))
            continue;
        if (overlaps)
            ring_record_remove(reshard->round, node);
        else
            ring_record_store(&reshard->incoming, reshard->round, node, text_span(&node->seat.head), NULL);
        if (pool->settings->mode == MODE_CACHE)
            round_ask(reshard->round, node, NULL, "UNLINK " HINTS_KEY " " BEATS_KEY);
    }
}

void reshard_adopt(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    if (!reshard->incoming.head.epoch) {
        (round_take_failure(reshard->round) ? reshard_rest : go_round_again)(pool);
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
    text_append(&pool->reshard.rejected, ring_record_head(record));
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
            !placement_has_node(reshard->record.from, node->name))
            continue;
        best = head;
        found = node;
    }
    return found;
}

bool reshard_fetch_newer(struct fleet_pool *pool)
{
    struct fleet_node *newer = find_newer(pool);
    if (!newer)
        return false;
    ring_record_ask(pool->reshard.round, newer, on_fetched);
    round_then(pool->reshard.round, reshard_adopt);
    return true;
}

void reshard_abandon_build(struct reshard *reshard)
{
    if (reshard->build)
        reshard->build->pool = NULL;
}
