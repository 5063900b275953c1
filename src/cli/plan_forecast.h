/* What a change to one pool would move, and the ways to show it. Main thread. */
#pragma once

#include "base/map.h"
#include "cli/offline.h"

enum forecast_side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT
};

struct forecast_node {
    const char *name;
    double shares[SIDE_COUNT];
    double fair_shares[SIDE_COUNT];
    double reads; /* the share that its failure would miss, after the change */
};

struct forecast_flow {
    struct map_entry entry;
    uint32_t nodes[SIDE_COUNT];
    double share;
};

struct forecast_prefix {
    struct span prefix;
    double moved;
};

/* Shares are fractions of the given keys, or else of the keys that match no prefix. */
struct forecast {
    const struct config_pool *pool; /* the new one */
    struct placement *placements[SIDE_COUNT];
    uint32_t *numbers[SIDE_COUNT]; /* from a placement's node numbers to positions in `nodes` */
    struct forecast_node *nodes;
    uint32_t node_count;

    bool real_keys;
    size_t keys;
    double moved;
    double least;                 /* that any way of getting from the old shares to the new must move */
    struct forecast_flow **flows; /* largest first */
    size_t flow_count;
    struct forecast_prefix *prefixes; /* of routes and rollouts; none with real keys */
    size_t prefix_count;
};

/* Reads `keys`, or makes keys up if it is NULL. False after printing an error. Free the forecast either way;
 * it borrows the pools. */
bool forecast_measure(struct forecast *forecast, const struct config_pool *old, const struct config_pool *new,
                      FILE *keys, const char *keys_name);
void forecast_free(struct forecast *forecast);

bool forecast_changes_nothing(const struct forecast *forecast);

/* The busiest node's share as a multiple of its fair share. */
double forecast_peak(const struct forecast *forecast, enum forecast_side side);

void forecast_print(const struct forecast *forecast);
json_t *forecast_json(const struct forecast *forecast);
void forecast_draw(const struct forecast *forecasts, size_t count, struct text *svg);
