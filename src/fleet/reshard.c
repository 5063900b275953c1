#include "fleet/reshard_parts.h"

#include <inttypes.h>

bool reshard_is_active(const struct fleet_pool *pool)
{
    return pool->settings->resharding.enabled || pool->reshard.record.head.phase > RING_PREPARING;
}

bool reshard_is_busy(const struct fleet_pool *pool)
{
    const struct ring_head *head = &pool->reshard.record.head;
    return head->epoch &&
           (head->phase != RING_STABLE || head->from != placement_fingerprint(pool->plan->placement));
}

bool reshard_leads(const struct fleet_pool *pool)
{
    const struct peers *peers = &pool->reshard.peers;
    return peers->count > 0 && peers->items[0].id == pool->fleet->proxy_id;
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
    } else if (!node->seat.admitted && reshard_is_active(node->pool) && round_reaches(node)) {
        reshard_hurry(node->pool);
    }
    return node->seat.admitted || !reshard_is_active(node->pool);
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

void reshard_follow_file(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    struct text layout = {0};
    config_layout_format(pool->settings->layout, &layout);
    reshard->file_text = ring_text_id(text_span(&layout));
    text_free(&layout);
    ring_record_offer(&reshard->record, pool->plan->placement, true);
    if (!reshard_is_active(pool))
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
    pool->reshard.opened_at = fleet_pool_now(pool);
    round_then(pool->reshard.round, reshard_begin_round);
}

void reshard_close(struct fleet_pool *pool)
{
    struct reshard *reshard = &pool->reshard;
    round_close(reshard->round);
    round_close(reshard->settling);
    reshard_abandon_build(reshard);
    ring_record_clear(&reshard->record);
    ring_record_clear(&reshard->incoming);
    text_free(&reshard->waiting_for);
    text_free(&reshard->rejected);
    text_free(&reshard->reported);
    free(reshard->peers.items);
    free(reshard->seen.items);
}
