/* Decides which keys follow a rollout's next layout. Immutable once built, so any thread may read it.
 * It borrows the layout. */
#pragma once

#include "routing/placement_table.h"

#define ROLLOUT_WHOLE 10000

struct rollout {
    const struct config_rollout *settings;
    const struct placement_table *current;
    const struct placement_table *next;
    struct prefixes *prefixes;
    bool *may_give; /* by node number; both NULL unless labels set the scope */
    bool *may_take;
};

/* `next_numbers` gives the number of each of the next layout's nodes, all below `node_count`. */
struct rollout *rollout_build(const struct placement_table *current, const struct placement_table *next,
                              const uint32_t *next_numbers, uint32_t node_count);
void rollout_free(struct rollout *rollout);

/* A key under both layouts. */
struct rollout_key {
    struct placement_choice current;
    struct placement_choice next;
    struct span group; /* keys of one group change sides at the same percentage */
    bool in_scope;
};

struct rollout_key rollout_examine(const struct rollout *rollout, struct span key);

/* The least basis points at which a group follows the next layout: 1 to ROLLOUT_WHOLE. */
uint32_t rollout_threshold(struct span group);

bool rollout_has_moved(const struct rollout *rollout, const struct rollout_key *key);
struct placement_choice rollout_choose(const struct rollout *rollout, struct span key);
uint64_t rollout_fingerprint(const struct rollout *rollout);

/* Adds each node's part of the keys that match no route and no prefix of the scope. */
void rollout_add_shares(const struct rollout *rollout, double *shares);

/* The same by weight alone. */
void rollout_add_fair_shares(const struct rollout *rollout, double *shares);
