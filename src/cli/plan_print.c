#include "admin/status.h"
#include "cli/plan_forecast.h"

#include <inttypes.h>
#include <math.h>

#define BAR_WIDTH 16
#define LISTED_FLOWS 12
#define LISTED_NODES 40
#define LISTED_PREFIXES 40

static int name_width(const struct forecast *forecast)
{
    int width = (int)strlen("node");
    for (uint32_t node = 0; node < forecast->node_count; node++)
        width = GREATER(width, output_name_width(forecast->nodes[node].name));
    return width;
}

static void print_summary(const struct forecast *forecast)
{
    printf("pool ");
    output_name(forecast->pool->name, 0);
    printf(": %016" PRIx64 " -> %016" PRIx64 "\n", placement_fingerprint(forecast->placements[SIDE_OLD]),
           placement_fingerprint(forecast->placements[SIDE_NEW]));
    if (forecast_changes_nothing(forecast)) {
        printf("  No key moves: placement is unchanged.\n");
    } else {
        int decimals = forecast->least > 0 && forecast->least < 0.01 ? 3 : 1;
        printf("  %.*f%% of %s move; the least possible is %.*f%% (%zu %s keys).\n", decimals,
               100 * forecast->moved, forecast->prefix_count ? "the keys under no listed prefix" : "keys",
               decimals, 100 * forecast->least, forecast->keys, forecast->real_keys ? "distinct" : "sample");
        if (!forecast->pool->resharding.enabled)
            printf("  Resharding is off in this pool, so a key that changes owner is left behind.\n");
    }
    printf("  The busiest node has %.1f%% of its fair share before, and %.1f%% after.\n",
           100 * forecast_peak(forecast, SIDE_OLD), 100 * forecast_peak(forecast, SIDE_NEW));
}

static void print_flows(const struct forecast *forecast)
{
    if (forecast->flow_count == 0)
        return;
    int width = name_width(forecast);
    int decimals = output_share_decimals(forecast->flow_count);
    printf("\n  %-*s    %-*s %9s\n", width, "from", width, "to", "keys");
    double rest = forecast->moved;
    for (size_t i = 0; i < LESSER(forecast->flow_count, LISTED_FLOWS); i++) {
        printf("  ");
        output_name(forecast->nodes[forecast->flows[i]->nodes[SIDE_OLD]].name, -width);
        printf(" -> ");
        output_name(forecast->nodes[forecast->flows[i]->nodes[SIDE_NEW]].name, -width);
        printf(" %8.*f%%\n", decimals, 100 * forecast->flows[i]->share);
        rest -= forecast->flows[i]->share;
    }
    if (forecast->flow_count > LISTED_FLOWS)
        printf("  and %.*f%% between %zu more pairs, which --json lists\n", decimals, 100 * rest,
               forecast->flow_count - LISTED_FLOWS);
}

static void print_prefixes(const struct forecast *forecast)
{
    if (forecast->prefix_count == 0 || forecast_changes_nothing(forecast))
        return;
    printf("\n  %7s  of the keys under\n", "move");
    size_t changed = 0;
    for (size_t i = 0; i < forecast->prefix_count; i++) {
        if (forecast->prefixes[i].moved == 0 || changed++ >= LISTED_PREFIXES)
            continue;
        printf("  %6.1f%%  \"", 100 * forecast->prefixes[i].moved);
        output_name(forecast->prefixes[i].prefix.data, 0);
        printf("\"\n");
    }
    if (changed > LISTED_PREFIXES)
        printf("  %7s  %zu more prefixes, which --json lists\n", "some", changed - LISTED_PREFIXES);
    size_t unchanged = forecast->prefix_count - changed;
    if (unchanged > 0)
        printf("  %7s  %zu %sprefix%s\n", "none", unchanged, changed ? "other " : "",
               unchanged == 1 ? "" : "es");
}

static int compare_changes(const void *a, const void *b)
{
    const struct forecast_node *left = a;
    const struct forecast_node *right = b;
    double order = fabs(right->shares[SIDE_NEW] - right->shares[SIDE_OLD]) -
                   fabs(left->shares[SIDE_NEW] - left->shares[SIDE_OLD]);
    return order != 0 ? (order > 0) - (order < 0) : strcmp(left->name, right->name);
}

static void print_balance(const struct forecast *forecast)
{
    struct forecast_node *nodes = allocate_zeroed(forecast->node_count, sizeof *nodes);
    memcpy(nodes, forecast->nodes, forecast->node_count * sizeof *nodes);
    size_t count = LESSER(forecast->node_count, LISTED_NODES);
    if (count < forecast->node_count)
        qsort(nodes, forecast->node_count, sizeof *nodes, compare_changes);
    double largest = 1e-12;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fmax(nodes[i].shares[SIDE_OLD], nodes[i].shares[SIDE_NEW]));

    int width = name_width(forecast);
    int decimals = output_share_decimals(forecast->node_count);
    printf("\n  %-*s %9s %*s %9s %*s %9s\n", width, "node", "before", BAR_WIDTH, "", "after", BAR_WIDTH, "",
           "if down");
    for (size_t i = 0; i < count; i++) {
        printf("  ");
        output_name(nodes[i].name, -width);
        for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
            printf(" %8.*f%% ", decimals, 100 * nodes[i].shares[side]);
            output_bar(nodes[i].shares[side] / largest, BAR_WIDTH);
        }
        printf(" %8.*f%%\n", decimals, 100 * nodes[i].reads);
    }
    if (count < forecast->node_count)
        printf("  and %zu nodes that change less, which --json lists\n", forecast->node_count - count);
    printf("  if down: the share of reads that the node's failure would %s\n",
           forecast->pool->mode == MODE_CACHE ? "send to the database" : "fail or send to the database");
    free(nodes);
}

void forecast_print(const struct forecast *forecast)
{
    print_summary(forecast);
    print_prefixes(forecast);
    print_flows(forecast);
    print_balance(forecast);
}

static json_t *side_json(const struct forecast *forecast, enum forecast_side side)
{
    return json_pack("{so sf}", "fingerprint",
                     status_fingerprint(placement_fingerprint(forecast->placements[side])), "peak_load",
                     forecast_peak(forecast, side));
}

json_t *forecast_json(const struct forecast *forecast)
{
    json_t *nodes = json_array();
    for (const struct forecast_node *node = forecast->nodes; node < forecast->nodes + forecast->node_count;
         node++)
        json_array_append_new(
            nodes, json_pack("{ss sf sf sf sf sf}", "name", node->name, "before", node->shares[SIDE_OLD],
                             "after", node->shares[SIDE_NEW], "fair_before", node->fair_shares[SIDE_OLD],
                             "fair_after", node->fair_shares[SIDE_NEW], "reads_missed_if_down", node->reads));
    json_t *flows = json_array();
    for (size_t i = 0; i < forecast->flow_count; i++) {
        const struct forecast_flow *flow = forecast->flows[i];
        json_array_append_new(
            flows, json_pack("{ss ss sf}", "from", forecast->nodes[flow->nodes[SIDE_OLD]].name, "to",
                             forecast->nodes[flow->nodes[SIDE_NEW]].name, "share", flow->share));
    }
    json_t *prefixes = json_array();
    for (size_t i = 0; i < forecast->prefix_count; i++)
        json_array_append_new(prefixes, json_pack("{ss% sf}", "prefix", forecast->prefixes[i].prefix.data,
                                                  forecast->prefixes[i].prefix.length, "moved",
                                                  forecast->prefixes[i].moved));
    return json_pack("{ss sf sf sI sb so so so so so}", "name", forecast->pool->name, "moved",
                     forecast->moved, "least_possible", forecast->least, "keys", (json_int_t)forecast->keys,
                     "sampled", !forecast->real_keys, "before", side_json(forecast, SIDE_OLD), "after",
                     side_json(forecast, SIDE_NEW), "prefixes", prefixes, "flows", flows, "nodes", nodes);
}
