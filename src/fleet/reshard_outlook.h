/* What a round of resharding has found, for the rules and for people. Control thread only. */
#pragma once

#include "fleet/reshard.h"

static inline bool seat_answered(const struct fleet_node *node)
{
    return node->seat.replies == 2;
}

bool placement_is_up(const struct fleet_pool *pool, const struct placement *placement);
bool placement_names(const struct placement *placement, const char *name);

/* Also sets waiting_for, and appends to `forgotten` the names that the next record is to give up. */
struct ring_outlook reshard_outlook(struct fleet_pool *pool, struct text *forgotten);

/* Reads the sweep's progress from the workers, and gives them the lines for INFO. The round waits for it. */
void reshard_exchange_progress(struct fleet_pool *pool);

/* Progress as the sweeping proxy shares it through the nodes. */
void reshard_share_progress(struct fleet_pool *pool, struct fleet_node *node);
void reshard_take_progress(struct fleet_pool *pool, struct span written);

/* What a change waits for, as logs, INFO and HTTP may show it: a node's error ends where it begins to quote,
 * since it may quote a key. */
struct span reshard_public_reason(const struct text *reason);
