/* What a change to one pool would move, and the ways to show it. Main thread. */
#pragma once

#include "base/map.h"
#include "cli/offline.h"

enum plan_side {
    PLAN_OLD,
    PLAN_NEW,
    PLAN_SIDES
};

struct plan_node {
    const char *name;
    double shares[PLAN_SIDES];
    double fair_shares[PLAN_SIDES];
    double reads; /* the share that its failure would miss, after the change */
};

struct plan_flow {
    struct map_entry entry;
    uint32_t nodes[PLAN_SIDES];
    double share;
};

struct plan_prefix {
    struct span prefix;
    double moved;
};

/* Shares are fractions of the given keys, or else of the keys that match no prefix. */
struct plan {
    const struct config_pool *pool; /* the new one */
    struct placement *placements[PLAN_SIDES];
    uint32_t *numbers[PLAN_SIDES]; /* from a placement's node numbers to positions in `nodes` */
    struct plan_node *nodes;
    uint32_t node_count;

    bool real_keys;
    size_t keys;
    double moved;
    double least;             /* that any way of getting from the old shares to the new must move */
    struct plan_flow **flows; /* largest first */
    size_t flow_count;
    struct plan_prefix *prefixes; /* of routes and rollouts; none with real keys */
    size_t prefix_count;
};

/* Reads `keys`, or makes keys up if it is NULL. False after printing an error. Free the plan either way;
 * it borrows the pools. */
bool plan_measure(struct plan *plan, const struct config_pool *old, const struct config_pool *new, FILE *keys,
                  const char *keys_name);
void plan_free(struct plan *plan);

bool plan_changes_nothing(const struct plan *plan);

/* The busiest node's share as a multiple of its fair share. */
double plan_peak(const struct plan *plan, enum plan_side side);

void plan_print(const struct plan *plan);
json_t *plan_json(const struct plan *plan);
void plan_draw(const struct plan *plans, size_t count, struct text *svg);
