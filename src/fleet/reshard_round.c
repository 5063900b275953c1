/* The round: announcing this proxy, reading the nodes, and choosing what follows from what they say. */
#include "fleet/reply.h"
#include "fleet/reshard_parts.h"
#include "routing/records.h"

#include <stdio.h>
#include <unistd.h>

#define BRISK_PAUSE 20
#define SWEEP_PAUSE 250

/* After a flush the live proxies write their record again. A starting one waits this long for that. */
#define LONGEST_WAIT_FOR_RECORD 2000

void reshard_rest(void *owner)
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
        pause =
            LESSER(pause, GREATER(LESSER(fleet_pool_now(pool) - reshard->sweep_began_at, sweep_pause), 2));
    round_rest(reshard->round, reshard_begin_round, pause);
}

/* True once some node has answered, and none that might has yet to. */
static bool has_heard_nodes(const struct fleet_pool *pool)
{
    bool any = false;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (node->routed && !seat_answered(node) && (node->warming || round_reaches(node)) &&
            fleet_pool_now(pool) - GREATER(pool->reshard.opened_at, pool->reshard.adopted_at) <
                LONGEST_WAIT_FOR_RECORD)
            return false;
        any |= seat_answered(node);
    }
    return any;
}

static bool expects_record_from_peer(const struct fleet_pool *pool)
{
    const struct reshard *reshard = &pool->reshard;
    for (size_t i = 0; i < reshard->peers.count; i++) {
        if (reshard->peers.items[i].acknowledged && reshard->peers.items[i].id != pool->fleet->proxy_id)
            return fleet_pool_now(pool) - reshard->opened_at < LONGEST_WAIT_FOR_RECORD;
    }
    return false;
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
    if (reshard_fetch_newer(pool))
        return;
    if (!reshard->ready && !has_heard_nodes(pool)) {
        reshard_rest(pool);
    } else if (!reshard->record.head.epoch && expects_record_from_peer(pool)) {
        round_rest(reshard->round, reshard_begin_round, BRISK_PAUSE);
    } else if (!reshard->record.head.epoch) {
        reshard_propose_first(pool);
    } else {
        reshard->ready = true;
        admit_nodes(pool);
        /* One proxy sweeps, or the pace would be multiplied by their number. */
        reshard_set_sweeping(pool, reshard->record.head.phase == RING_MOVING && reshard_leads(pool));
        purge_review(pool);
        reshard_spread(pool, &reshard->record);
        reshard_exchange_progress(pool);
        round_then(reshard->round, reshard_take_step);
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
        peers_add(&reshard->seen, reply, ring_text_id(ring_record_head(&reshard->record)));
}

/* After announcing: a proxy that then takes a step has either seen this one, or written what this one reads.
 */
static void read_nodes(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    struct fleet_node *anchor = reshard_anchor(pool);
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
    /* Nobody should stop using the old owners while a proxy cannot reach the new ones, or knows that they may
     * hold old values. */
    if (reshard->record.head.phase != RING_PREPARING ||
        (reshard_nodes_are_up(pool, reshard->record.to) && !orphans_remain(&pool->orphans)))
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
    reshard_rest(pool);
}

void reshard_begin_round(void *owner)
{
    struct fleet_pool *pool = owner;
    struct reshard *reshard = &pool->reshard;
    if (!reshard_is_active(pool)) {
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
