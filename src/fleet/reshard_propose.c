/* Writing records: the first one, each next step, and copies for the nodes that lack ours. */
#include "fleet/reply.h"
#include "fleet/reshard_parts.h"

#include <time.h>

/* Every node gets a record that names every node, so a large fleet takes several rounds. */
#define MOST_BYTES_A_ROUND (8 * MIB)

struct fleet_node *reshard_anchor(const struct fleet_pool *pool)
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
    reshard->won = span_equals(reply_text(reply), ring_record_head(&reshard->incoming)) ||
                   (anchor->seat.refuses && !reshard->record.head.epoch);
}

void reshard_spread(struct fleet_pool *pool, const struct ring_record *record)
{
    size_t sent = 0;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        struct span theirs = text_span(&node->seat.head);
        if (sent < MOST_BYTES_A_ROUND && node->routed && seat_answered(node) && !node->seat.refuses &&
            !span_equals(theirs, ring_record_head(record))) {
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
        reshard_spread(pool, &reshard->incoming);
        struct fleet_node *anchor = reshard_anchor(pool);
        if (anchor)
            presence_tell(reshard->round, anchor);
        round_then(reshard->round, reshard_adopt);
        return;
    }
    ring_record_clear(&reshard->incoming);
    reshard_adopt(pool);
}

/* A step may replace only the record that it follows from, and not one that this round has just learnt of. */
static bool can_propose_to(const struct fleet_node *anchor)
{
    const struct ring_record *record = &anchor->pool->reshard.record;
    return seat_answered(anchor) &&
           (!record->head.epoch || span_equals(text_span(&anchor->seat.head), ring_record_head(record)));
}

static void propose(struct fleet_pool *pool, const struct ring_head *head, struct span forgotten)
{
    struct reshard *reshard = &pool->reshard;
    struct fleet_node *anchor = reshard_anchor(pool);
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
        reshard_rest(pool);
        return;
    }
    round_then(reshard->round, after_proposal);
}

void reshard_take_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    struct text forgotten = {0};
    struct ring_outlook outlook = reshard_outlook(pool, &forgotten);
    struct ring_head next;
    struct fleet_node *anchor = reshard_anchor(pool);
    round_take_failure(reshard->round);
    if (!reshard->reads_all) {
        reshard->wants_all |= outlook.amendment;
        reshard_rest(pool);
    } else if (ring_next(&reshard->record.head, &outlook, &next)) {
        propose(pool, &next, text_span(&forgotten));
    } else {
        if (reshard->sweeps && anchor)
            reshard_share_progress(pool, anchor);
        reshard_rest(pool);
    }
    text_free(&forgotten);
}

void reshard_propose_first(struct fleet_pool *pool)
{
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
