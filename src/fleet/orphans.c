#include "fleet/orphans.h"

#include "fleet/hints.h"
#include "fleet/pool.h"

static void take_step(void *owner);

static void on_discarded(void *owner, struct fleet_node *holder, const redisReply *reply)
{
    (void)holder;
    ((struct fleet_pool *)owner)->orphans.may_remain |= reply->integer >= HINTS_A_STEP;
}

static void end_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct orphans *orphans = &pool->orphans;
    bool failed = round_take_failure(orphans->round);
    if (orphans->may_remain) {
        take_step(pool);
    } else if (failed) {
        round_rest(orphans->round, take_step, pool->settings->health.interval);
    } else {
        notes_clear(&orphans->homes);
        reshard_hurry(pool);
    }
}

static void take_step(void *owner)
{
    struct fleet_pool *pool = owner;
    struct orphans *orphans = &pool->orphans;
    /* A later step may delete what a client has written since. A cache that has become a store cannot allow
     * that. */
    int most = pool->settings->mode == MODE_CACHE ? HINTS_A_STEP : HINTS_ALL;
    orphans->may_remain = false;
    LIST_EACH (item, &pool->nodes) {
        struct fleet_node *holder = CONTAINER_OF(item, struct fleet_node, link);
        /* One that is down drops its copies when it returns. */
        if (!server_is_up(holder->primary) || !holder->absence.token[0])
            continue;
        for (struct map_entry *home = NULL; (home = map_next(&orphans->homes.map, home));)
            hints_discard(orphans->round, holder, on_discarded, home->key.data, most);
    }
    round_then(orphans->round, end_step);
}

void orphans_delete(struct fleet_pool *pool, const char *home)
{
    bool under_way = orphans_remain(&pool->orphans);
    notes_add(&pool->orphans.homes, span_of(home));
    if (under_way)
        pool->orphans.may_remain = true;
    else
        take_step(pool);
}

void orphans_open(struct fleet_pool *pool)
{
    pool->orphans.round = round_new(pool->fleet, pool);
}

void orphans_close(struct fleet_pool *pool)
{
    round_close(pool->orphans.round);
    notes_clear(&pool->orphans.homes);
}
