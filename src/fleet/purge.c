#include "fleet/purge.h"

#include "fleet/pool.h"

static bool precedes_move(const struct fleet_pool *pool)
{
    enum ring_phase phase = pool->reshard.record.head.phase;
    return phase == RING_PREPARING || phase == RING_HOLDING;
}

static bool may_have_had_stand_ins(const struct fleet_node *node)
{
    return node->forgotten && outage_governs(node);
}

/* 0 for none. A scan before a move holds good through every epoch until then. In a move, a newer record may
 * have given up more nodes. */
static uint64_t task_id(const struct fleet_pool *pool)
{
    const struct ring_record *record = &pool->reshard.record;
    if (precedes_move(pool))
        return pool->settings->mode == MODE_CACHE ? (reshard_move_id(pool) ^ record->head.to) | 1 : 0;
    LIST_EACH (item, &pool->nodes) {
        if (may_have_had_stand_ins(CONTAINER_OF(item, struct fleet_node, link)))
            return ring_text_id(ring_record_head(record));
    }
    return 0;
}

bool purge_is_due(const struct fleet_pool *pool)
{
    uint64_t task = task_id(pool);
    return task && (pool->purge.task_id != task || pool->purge.holder);
}

void purge_start_over(struct purge *purge)
{
    purge->task_id = 0;
}

const char *purge_node_name(const struct purge *purge)
{
    return purge->holder ? purge->holder->key.data : NULL;
}

static bool is_ours_to_do(const struct fleet_pool *pool)
{
    return precedes_move(pool) ? reshard_leads(pool) : pool->reshard.sweeps;
}

static bool is_current(const struct fleet_pool *pool)
{
    return is_ours_to_do(pool) && pool->purge.task_id && pool->purge.task_id == task_id(pool);
}

static const struct fleet_node *owner_in(const struct fleet_pool *pool, const struct placement *placement,
                                         struct span key)
{
    return fleet_pool_find_node(pool, placement_node(placement, placement_owner(placement, key))->name);
}

/* A node that is being renamed is one server under two names. */
static bool is_same_server(const struct fleet_node *a, const struct fleet_node *b)
{
    return a == b || (a->seen.run_id[0] && strcmp(a->seen.run_id, b->seen.run_id) == 0);
}

static bool serves_as(const struct fleet_node *holder, const struct fleet_node *owner)
{
    return holder == owner || (!owner->was_out && is_same_server(holder, owner));
}

static bool is_stray_on_next_owner(const void *context, const struct fleet_node *holder, struct span key)
{
    const struct fleet_pool *pool = context;
    const struct ring_record *record = &pool->reshard.record;
    return owner_in(pool, record->to, key) == holder && !serves_as(holder, owner_in(pool, record->from, key));
}

/* A key's new owner keeps it: a client may have written it there since. */
static bool is_abandoned_copy(const void *context, const struct fleet_node *holder, struct span key)
{
    const struct fleet_pool *pool = context;
    const struct ring_record *record = &pool->reshard.record;
    return may_have_had_stand_ins(owner_in(pool, record->from, key)) &&
           !is_same_server(holder, owner_in(pool, record->to, key));
}

static void on_scanned(void *owner, struct fleet_node *holder, const redisReply *reply)
{
    struct fleet_pool *pool = owner;
    struct purge *purge = &pool->purge;
    if (is_current(pool))
        scan_erase_found(&purge->scan, purge->round, holder, NULL, reply,
                         precedes_move(pool) ? is_stray_on_next_owner : is_abandoned_copy, pool);
    scan_advance(&purge->scan, pool, reply);
}

static void take_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct purge *purge = &pool->purge;
    bool failed = round_take_failure(purge->round);
    if (!is_current(pool)) {
        purge->task_id = 0;
        purge->holder = NULL;
    } else if (failed) {
        /* The cursor means nothing to a node that has restarted. */
        scan_begin(&purge->scan, pool);
        round_rest(purge->round, take_step, pool->settings->health.interval);
        return;
    } else if (scan_is_over(&purge->scan)) {
        purge->holder = map_next(&purge->holders.map, purge->holder);
        scan_begin(&purge->scan, pool);
    }
    if (!purge->holder) {
        notes_clear(&purge->holders);
        reshard_hurry(pool);
        return;
    }
    scan_ask(&purge->scan, purge->round, fleet_pool_node_named(pool, purge->holder->key), on_scanned);
    round_then(purge->round, take_step);
}

void purge_review(struct fleet_pool *pool)
{
    struct purge *purge = &pool->purge;
    if (!is_current(pool))
        purge_start_over(purge);
    if (purge->holder || !is_ours_to_do(pool) || !purge_is_due(pool))
        return;
    const struct placement *ring = precedes_move(pool) ? pool->reshard.record.to : pool->reshard.record.from;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (!node->forgotten && placement_has_node(ring, node->name))
            notes_add(&purge->holders, span_of(node->name));
    }
    purge->task_id = task_id(pool);
    purge->holder = map_next(&purge->holders.map, NULL);
    scan_begin(&purge->scan, pool);
    if (purge->holder)
        round_then(purge->round, take_step);
}

void purge_open(struct fleet_pool *pool)
{
    pool->purge.round = round_new(pool->fleet, pool);
}

void purge_close(struct fleet_pool *pool)
{
    round_close(pool->purge.round);
    notes_clear(&pool->purge.holders);
    scan_end(&pool->purge.scan);
}
