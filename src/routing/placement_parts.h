/* What a placement is made of, for its own files and for the tools that report on it. */
#pragma once

#include "routing/placement.h"
#include "routing/placement_rollout.h"

struct placement {
    const struct placement_table *table; /* decides every key, unless there is a rollout */
    struct rollout *rollout;             /* NULL unless keys are on both sides of one */
    struct placement_table current;
    struct placement_table next; /* built only when the layout has a rollout */

    struct config_layout *layout;
    const struct config_node **nodes;
    double *shares;
    uint32_t node_count;
    uint64_t fingerprint;
    double build_seconds;
    atomic_uint references;
};

static inline struct placement_choice placement_choose(const struct placement *placement, struct span key)
{
    if (UNLIKELY(placement->rollout))
        return rollout_choose(placement->rollout, key);
    return placement_table_choose(placement->table, key);
}
