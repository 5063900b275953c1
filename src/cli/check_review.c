#include "cli/check_review.h"

#include "admin/status.h"
#include "routing/placement_parts.h"

#include <math.h>

#define OVERLOADED 1.2
#define MOST_ARCS_OR_POINTS (1 << 24)
#define MOST_POINTS_PER_WEIGHT 1000000

/* A share made of this many arcs, or points, strays past OVERLOADED about once in 100,000 at most. */
#define AMPLE_ARCS 450.0
#define AMPLE_POINTS 550.0

struct review {
    const struct config_pool *pool;
    const struct placement *placement;
    json_t *rings;
    json_t *warnings;
};

/* Over all the rings of one layout, since they share their settings. */
struct balance {
    double peak;
    const char *busiest;
    size_t overloaded;
    const char *starved;
    double least_fair_share;
};

static PRINTF_LIKE(2) void warn(const struct review *review, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *cause = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(review->warnings,
                          json_sprintf("pool %s: %s", review->pool->name, json_string_value(cause)));
    json_decref(cause);
}

static json_t *review_nodes(const struct review *review, const struct ring *ring, struct balance *balance)
{
    uint32_t count = review->placement->node_count;
    double *shares = allocate_zeroed(count, sizeof *shares);
    double *fair = allocate_zeroed(count, sizeof *fair);
    ring_add_shares(ring, 1, shares);
    ring_add_fair_shares(ring, 1, fair);
    json_t *nodes = json_array();
    for (uint32_t node = 0; node < count; node++) {
        if (fair[node] == 0)
            continue;
        const char *name = placement_node(review->placement, node)->name;
        double load = shares[node] / fair[node];
        json_array_append_new(nodes, json_pack("{ss sf sf sf}", "name", name, "share", shares[node],
                                               "fair_share", fair[node], "load", load));
        balance->overloaded += load > OVERLOADED;
        balance->least_fair_share = fmin(balance->least_fair_share, fair[node]);
        if (load == 0)
            balance->starved = name;
        if (load > balance->peak) {
            balance->peak = load;
            balance->busiest = name;
        }
    }
    free(fair);
    free(shares);
    return nodes;
}

static json_t *routes_onto(const struct placement_table *table, const struct ring *ring)
{
    json_t *routes = json_array();
    for (size_t i = 0; i < table->layout->route_count; i++) {
        struct span prefix = table->rules[i].route->prefix;
        if (table->rules[i].ring == ring)
            json_array_append_new(routes, json_stringn(prefix.data, prefix.length));
    }
    return routes;
}

static json_t *drained_nodes(const struct config_layout *layout)
{
    json_t *names = json_array();
    for (size_t i = 0; i < layout->node_count; i++) {
        if (layout->nodes[i].weight == 0)
            json_array_append_new(names, json_string(layout->nodes[i].name));
    }
    return names;
}

static json_t *remedy(const struct config_layout *layout, const struct balance *balance)
{
    const struct ring_spec *ring = &layout->ring;
    if (ring->algorithm == RING_ARCS) {
        double arcs = exp2(ceil(log2(fmax(2.0 * ring->arcs, AMPLE_ARCS / balance->least_fair_share))));
        return arcs <= MOST_ARCS_OR_POINTS ? json_sprintf("ring: {arcs: %.0f}", arcs)
                                           : json_string("ring: {algorithm: rendezvous}");
    }
    double lightest = INFINITY;
    double total = 0;
    for (size_t i = 0; i < layout->node_count; i++) {
        double weight = (double)layout->nodes[i].weight / RING_WEIGHT_UNIT;
        lightest = weight > 0 ? fmin(lightest, weight) : lightest;
        total += weight;
    }
    double points = fmax(2.0 * ring->points, ceil(AMPLE_POINTS / lightest));
    if (ring->algorithm == RING_TWEMPROXY || points > MOST_POINTS_PER_WEIGHT ||
        points * total > MOST_ARCS_OR_POINTS)
        return json_string("ring: {algorithm: arcs}");
    return json_sprintf("ring: {algorithm: %s, points: %.0f}", config_algorithm_names[ring->algorithm],
                        points);
}

static void review_balance(const struct review *review, const struct config_layout *layout,
                           const struct balance *balance)
{
    const char *where = layout == review->pool->layout ? "" : "in the rollout, ";
    json_t *setting = remedy(layout, balance);
    if (balance->overloaded > 0)
        warn(review, "%s%s gets %.0f%% of its fair share (nodes above %.0f%%: %zu); to even that out, set %s",
             where, balance->busiest, 100 * balance->peak, 100 * OVERLOADED, balance->overloaded,
             json_string_value(setting));
    else if (balance->starved)
        warn(review, "%s%s has a weight but gets no keys; to give it some, set %s", where, balance->starved,
             json_string_value(setting));
    json_decref(setting);
}

static void review_nesting(const struct review *review, const struct placement_table *table)
{
    for (size_t i = 0; i < table->layout->route_count; i++) {
        const struct placement_rule *rule = &table->rules[i];
        const struct config_route *outer = placement_table_enclosing(table, rule->route);
        if (!outer && !rule->subset && !rule->route->together)
            warn(review, "route \"%s\" does nothing; give it labels, a node or together",
                 rule->route->prefix.data);
        if (outer && outer->together)
            warn(review,
                 "route \"%s\" takes its keys out of the together route \"%s\", so one command cannot "
                 "use keys of both",
                 rule->route->prefix.data, outer->prefix.data);
    }
}

static void review_table(const struct review *review, const struct placement_table *table, const char *side)
{
    struct balance balance = {.least_fair_share = 1};
    for (size_t i = 0; i < table->ring_count; i++) {
        const struct ring *ring = table->rings[i];
        bool whole = ring == table->unrouted.ring;
        json_array_append_new(
            review->rings, json_pack("{ss ss so sI sb so so so}", "layout", side, "algorithm",
                                     config_algorithm_names[table->layout->ring.algorithm], "fingerprint",
                                     status_fingerprint(ring_fingerprint(ring)), "memory",
                                     (json_int_t)ring_memory(ring), "default", whole, "routes",
                                     routes_onto(table, ring), "nodes", review_nodes(review, ring, &balance),
                                     "drained", whole ? drained_nodes(table->layout) : json_array()));
    }
    review_balance(review, table->layout, &balance);
    review_nesting(review, table);
}

static size_t count_labelled(const struct config_layout *layout, const struct config_strings *labels)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->node_count; i++)
        count += config_node_has_labels(&layout->nodes[i], labels);
    return count;
}

static json_t *json_of_strings(const struct config_strings *strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(array, json_string(strings->items[i]));
    return array;
}

static json_t *review_rollout(const struct review *review, const struct config_rollout *rollout)
{
    const struct placement *placement = review->placement;
    review_table(review, &placement->next, "next");
    if (placement->next.fingerprint == placement->current.fingerprint)
        warn(review, "the rollout places every key as the pool already does, so it moves nothing");
    else if (!count_labelled(placement->layout, &rollout->labels) ||
             !count_labelled(rollout->next, &rollout->labels))
        warn(review, "the rollout moves nothing: a key moves only if its old and its new owner both have all "
                     "of the rollout's labels");
    else if (rollout->prefixes.count > 0 && rollout->next->ring.hash_tag[0])
        warn(review,
             "keys inside and outside the rollout's prefixes may be placed apart even if they share a "
             "hash tag; list every prefix that such keys use");
    return json_pack("{sf so so}", "percent", rollout->basis_points / 100.0, "labels",
                     json_of_strings(&rollout->labels), "prefixes", json_of_strings(&rollout->prefixes));
}

json_t *check_review_pool(const struct config_pool *pool, json_t *warnings)
{
    struct placement *placement = placement_build(pool->layout);
    struct review review = {pool, placement, json_array(), warnings};
    review_table(&review, &placement->current, "current");
    const struct config_rollout *rollout = &pool->layout->rollout;
    json_t *report =
        json_pack("{ss ss so sI so so}", "name", pool->name, "mode", config_mode_names[pool->mode],
                  "fingerprint", status_fingerprint(placement_fingerprint(placement)), "memory",
                  (json_int_t)placement_memory(placement), "rollout",
                  rollout->next ? review_rollout(&review, rollout) : json_null(), "rings", review.rings);
    placement_release(placement);
    return report;
}
