/* Deletes the keys that hints name: old values on the node, and copies on stand-ins and on the node itself.
 */
#include "fleet/fleet.h"
#include "fleet/recovery_parts.h"
#include "fleet/reply.h"
#include "routing/way.h"

/* Writes may keep up with the first pass for ever. */
#define LONGEST_FIRST_PASS 30000

static void on_copies(void *owner, struct fleet_node *node, const redisReply *reply)
{
    struct recovery *recovery = owner;
    notes_add_reply(&recovery->batch, reply);
    recovery_erase_batch(recovery, node, false);
    text_clear(&recovery->cursor);
    if (reply_count(reply) == HINTS_A_STEP)
        text_append(&recovery->cursor, reply_text(reply_element(reply, HINTS_A_STEP - 1)));
}

/* The copies that it holds as a stand-in may have been overwritten elsewhere while it was out. */
static void drop_copies(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    notes_clear(&recovery->batch);
    if (recovery->cursor.length == 0) {
        recovery->dropped_copies = true;
        recovery->then(recovery);
        return;
    }
    hints_ask_after(recovery->round, recovery->node, on_copies, text_span(&recovery->cursor));
    round_then(recovery->round, drop_copies);
}

static void fetch_batch(void *owner);

/* Another proxy may have written the key again under the same hint, and a third have refilled the node. */
static void erase_at_home_again(void *owner)
{
    struct recovery *recovery = owner;
    recovery_erase_batch(recovery, recovery->node, false);
    recovery->node->pool->outages.hints_settled += recovery->batch.map.count;
    bool overdue =
        recovery->node->absence.stage != STAGE_RETURNING && recovery_elapsed(recovery) > LONGEST_FIRST_PASS;
    if (recovery->batch.map.count < HINTS_A_STEP || overdue)
        recovery->holder = map_next(&recovery->holders.map, recovery->holder);
    round_then(recovery->round, fetch_batch);
}

static void erase_at_holder(void *owner)
{
    struct recovery *recovery = owner;
    struct fleet_node *holder = recovery_holder(recovery);
    if (recovery_retries(recovery))
        return;
    if (holder)
        recovery_erase_batch(recovery, holder, true);
    round_then(recovery->round, erase_at_home_again);
}

/* NULL for a store, whose keys no hint may cost it. */
static struct fleet_node *present_owner(const struct fleet_pool *pool, struct span hint)
{
    const struct pool_route *route = pool->route;
    if (!route || pool->settings->mode != MODE_CACHE)
        return NULL;
    return fleet_find_node(pool->fleet, way_owner_id(route, hints_key(hint)));
}

/* A proxy that never had the node out may have moved an old value from it to another owner. */
static void erase_at_owners(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    const struct fleet_node *holder = recovery_holder(recovery);
    struct notes one = {0};
    for (struct map_entry *hint = NULL; (hint = map_next(&recovery->batch.map, hint));) {
        struct fleet_node *node = present_owner(recovery->node->pool, hint->key);
        if (!node || node == recovery->node || node == holder || !hints_are_kept_by(node))
            continue;
        notes_add(&one, hint->key);
        hints_erase(recovery->round, node, recovery_warn_of_error, &one, false);
        notes_clear(&one);
    }
    round_then(recovery->round, erase_at_holder);
}

static void on_batch(void *owner, struct fleet_node *holder, const redisReply *reply)
{
    (void)holder;
    struct recovery *recovery = owner;
    notes_add_reply(&recovery->batch, reply);
    recovery_erase_batch(recovery, recovery->node, false);
}

static void fetch_batch(void *owner)
{
    struct recovery *recovery = owner;
    if (recovery_retries(recovery))
        return;
    notes_clear(&recovery->batch);
    if (recovery->holder) {
        struct fleet_node *holder = recovery_holder(recovery);
        if (holder)
            hints_ask(recovery->round, holder, on_batch, recovery->node->name, HINTS_A_STEP);
        round_then(recovery->round, erase_at_owners);
        return;
    }
    text_clear(&recovery->cursor);
    if (!recovery->dropped_copies && recovery->node->absence.stage != STAGE_SERVING &&
        hints_are_kept_by(recovery->node))
        text_append(&recovery->cursor, HINTS_START);
    drop_copies(recovery);
}

void recovery_drain(struct recovery *recovery, round_step *then)
{
    recovery->then = then;
    recovery->holder = map_next(&recovery->holders.map, NULL);
    fetch_batch(recovery);
}
