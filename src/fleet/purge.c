#include "fleet/purge.h"

#include "fleet/pool.h"

static uint64_t id_of_record(const struct fleet_pool *pool)
{
    return ring_text_id(ring_record_head(&pool->reshard.record));
}

static bool may_have_had_stand_ins(const struct fleet_node *node)
{
    return node->forgotten && outage_governs(node);
}

bool purge_is_due(const struct fleet_pool *pool)
{
    bool needed = false;
    LIST_EACH (item, &pool->nodes)
        needed |= may_have_had_stand_ins(CONTAINER_OF(item, struct fleet_node, link));
    return needed && (pool->purge.record_id != id_of_record(pool) || pool->purge.holder);
}

const char *purge_node_name(const struct purge *purge)
{
    return purge->holder ? purge->holder->key.data : NULL;
}

/* A newer record may have other rings, or may have given up more nodes. */
static bool is_current(const struct fleet_pool *pool)
{
    return pool->reshard.sweeps && pool->purge.record_id == id_of_record(pool);
}

static const struct fleet_node *owner_in(const struct fleet_pool *pool, const struct placement *placement,
                                         struct span key)
{
    return fleet_pool_find_node(pool, placement_node(placement, placement_owner(placement, key))->name);
}

/* A key's new owner keeps it: a client may have written it there since. */
static bool is_abandoned_copy(const void *context, const struct fleet_node *holder, struct span key)
{
    const struct fleet_pool *pool = context;
    const struct ring_record *record = &pool->reshard.record;
    return may_have_had_stand_ins(owner_in(pool, record->from, key)) &&
           owner_in(pool, record->to, key) != holder;
}

static void on_scanned(void *owner, struct fleet_node *holder, const redisReply *reply)
{
    struct fleet_pool *pool = owner;
    struct purge *purge = &pool->purge;
    if (is_current(pool))
        scan_erase_found(&purge->scan, purge->round, holder, NULL, reply, is_abandoned_copy, pool);
    scan_advance(&purge->scan, pool, reply);
}

static void take_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct purge *purge = &pool->purge;
    bool failed = round_take_failure(purge->round);
    if (!is_current(pool)) {
        purge->record_id = 0;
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
    if (purge->holder || !pool->reshard.sweeps || !purge_is_due(pool))
        return;
    LIST_EACH (item, &pool->nodes) {
        const struct fleet_node *node = CONTAINER_OF(item, struct fleet_node, link);
        if (!node->forgotten && placement_has_node(pool->reshard.record.from, node->name))
            notes_add(&purge->holders, span_of(node->name));
    }
    purge->record_id = id_of_record(pool);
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
