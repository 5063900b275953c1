/* Private to the reshard*.c files. Control thread only. A round_step takes the pool, and each one ends by
 * naming the next:
 *
 *   begin_round --> fetch_newer ----------------------> adopt --> rest --> begin_round
 *             `---> propose_first or take_step --------^-------^
 */
#pragma once

#include "fleet/fleet.h"
#include "fleet/pool.h"

static inline bool seat_answered(const struct fleet_node *node)
{
    return node->seat.replies == 2;
}

/* reshard.c */

/* Turning moving off in mid-move would strand the keys that have not moved, so it waits for the end. */
bool reshard_is_active(const struct fleet_pool *pool);

/* reshard_round.c */

round_step reshard_begin_round, reshard_rest;

/* reshard_adopt.c */

/* True if some node has a better record than ours. It has then named the next step. */
bool reshard_fetch_newer(struct fleet_pool *pool);

/* Puts reshard->incoming in force, if there is one. */
round_step reshard_adopt;

void reshard_abandon_build(struct reshard *reshard);

/* reshard_propose.c */

/* Steps are written to this node first, which settles any race between two of them. NULL if none will do. */
struct fleet_node *reshard_anchor(const struct fleet_pool *pool);

/* Sends a record to the nodes that have another. */
void reshard_spread(struct fleet_pool *pool, const struct ring_record *record);

void reshard_propose_first(struct fleet_pool *pool);
round_step reshard_take_step;

/* reshard_outlook.c */

bool reshard_nodes_are_up(const struct fleet_pool *pool, const struct placement *placement);

/* Also sets waiting_for, and appends to `forgotten` the names that the next record is to give up. */
struct ring_outlook reshard_outlook(struct fleet_pool *pool, struct text *forgotten);

/* reshard_progress.c */

void reshard_set_sweeping(struct fleet_pool *pool, bool sweeps);

/* Reads the sweep's progress from the workers, and gives them the lines for INFO. The round waits for it. */
void reshard_exchange_progress(struct fleet_pool *pool);

/* Progress as the sweeping proxy shares it through the nodes. */
void reshard_share_progress(struct fleet_pool *pool, struct fleet_node *node);
void reshard_take_progress(struct fleet_pool *pool, struct span written);
