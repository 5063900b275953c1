#include "cli/plan.h"

#include <inttypes.h>
#include <math.h>

#define BAR_WIDTH 16
#define LISTED_FLOWS 12
#define LISTED_NODES 40
#define LISTED_PREFIXES 40

static int name_width(const struct plan *plan)
{
    int width = (int)strlen("node");
    for (uint32_t node = 0; node < plan->node_count; node++)
        width = GREATER(width, offline_name_width(plan->nodes[node].name));
    return width;
}

static void print_summary(const struct plan *plan)
{
    printf("pool ");
    offline_print_name(plan->pool->name, 0);
    printf(": %016" PRIx64 " -> %016" PRIx64 "\n", placement_fingerprint(plan->placements[PLAN_OLD]),
           placement_fingerprint(plan->placements[PLAN_NEW]));
    if (plan_changes_nothing(plan)) {
        printf("  No key moves: placement is unchanged.\n");
    } else {
        int decimals = plan->least > 0 && plan->least < 0.01 ? 3 : 1;
        printf("  %.*f%% of %s move; the least possible is %.*f%% (%zu %s keys).\n", decimals,
               100 * plan->moved, plan->prefix_count ? "the keys under no listed prefix" : "keys", decimals,
               100 * plan->least, plan->keys, plan->real_keys ? "distinct" : "sample");
        if (!plan->pool->resharding.enabled)
            printf("  Resharding is off in this pool, so a key that changes owner is left behind.\n");
    }
    printf("  The busiest node has %.1f%% of its fair share before, and %.1f%% after.\n",
           100 * plan_peak(plan, PLAN_OLD), 100 * plan_peak(plan, PLAN_NEW));
}

static void print_flows(const struct plan *plan)
{
    if (plan->flow_count == 0)
        return;
    int width = name_width(plan);
    int decimals = offline_share_decimals(plan->flow_count);
    printf("\n  %-*s    %-*s %9s\n", width, "from", width, "to", "keys");
    double rest = plan->moved;
    for (size_t i = 0; i < LESSER(plan->flow_count, LISTED_FLOWS); i++) {
        printf("  ");
        offline_print_name(plan->nodes[plan->flows[i]->nodes[PLAN_OLD]].name, -width);
        printf(" -> ");
        offline_print_name(plan->nodes[plan->flows[i]->nodes[PLAN_NEW]].name, -width);
        printf(" %8.*f%%\n", decimals, 100 * plan->flows[i]->share);
        rest -= plan->flows[i]->share;
    }
    if (plan->flow_count > LISTED_FLOWS)
        printf("  and %.*f%% between %zu more pairs, which --json lists\n", decimals, 100 * rest,
               plan->flow_count - LISTED_FLOWS);
}

static void print_prefixes(const struct plan *plan)
{
    if (plan->prefix_count == 0 || plan_changes_nothing(plan))
        return;
    printf("\n  %7s  of the keys under\n", "move");
    size_t changed = 0;
    for (size_t i = 0; i < plan->prefix_count; i++) {
        if (plan->prefixes[i].moved == 0 || changed++ >= LISTED_PREFIXES)
            continue;
        printf("  %6.1f%%  \"", 100 * plan->prefixes[i].moved);
        offline_print_name(plan->prefixes[i].prefix.data, 0);
        printf("\"\n");
    }
    if (changed > LISTED_PREFIXES)
        printf("  %7s  %zu more prefixes, which --json lists\n", "some", changed - LISTED_PREFIXES);
    size_t unchanged = plan->prefix_count - changed;
    if (unchanged > 0)
        printf("  %7s  %zu %sprefix%s\n", "none", unchanged, changed ? "other " : "",
               unchanged == 1 ? "" : "es");
}

static int compare_changes(const void *a, const void *b)
{
    const struct plan_node *left = a;
    const struct plan_node *right = b;
    double order = fabs(right->shares[PLAN_NEW] - right->shares[PLAN_OLD]) -
                   fabs(left->shares[PLAN_NEW] - left->shares[PLAN_OLD]);
    return order != 0 ? (order > 0) - (order < 0) : strcmp(left->name, right->name);
}

static void print_balance(const struct plan *plan)
{
    struct plan_node *nodes = allocate_zeroed(plan->node_count, sizeof *nodes);
    memcpy(nodes, plan->nodes, plan->node_count * sizeof *nodes);
    size_t count = LESSER(plan->node_count, LISTED_NODES);
    if (count < plan->node_count)
        qsort(nodes, plan->node_count, sizeof *nodes, compare_changes);
    double largest = 1e-12;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fmax(nodes[i].shares[PLAN_OLD], nodes[i].shares[PLAN_NEW]));

    int width = name_width(plan);
    int decimals = offline_share_decimals(plan->node_count);
    printf("\n  %-*s %9s %*s %9s %*s %9s\n", width, "node", "before", BAR_WIDTH, "", "after", BAR_WIDTH, "",
           "if down");
    for (size_t i = 0; i < count; i++) {
        printf("  ");
        offline_print_name(nodes[i].name, -width);
        for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
            printf(" %8.*f%% ", decimals, 100 * nodes[i].shares[side]);
            offline_print_bar(nodes[i].shares[side] / largest, BAR_WIDTH);
        }
        printf(" %8.*f%%\n", decimals, 100 * nodes[i].reads);
    }
    if (count < plan->node_count)
        printf("  and %zu nodes that change less, which --json lists\n", plan->node_count - count);
    printf("  if down: the share of reads that the node's failure would %s\n",
           plan->pool->mode == MODE_CACHE ? "send to the database" : "fail or send to the database");
    free(nodes);
}

void plan_print(const struct plan *plan)
{
    print_summary(plan);
    print_prefixes(plan);
    print_flows(plan);
    print_balance(plan);
}

static json_t *side_json(const struct plan *plan, enum plan_side side)
{
    return json_pack("{so sf}", "fingerprint",
                     offline_json_fingerprint(placement_fingerprint(plan->placements[side])), "peak_load",
                     plan_peak(plan, side));
}

json_t *plan_json(const struct plan *plan)
{
    json_t *nodes = json_array();
    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        json_array_append_new(
            nodes, json_pack("{ss sf sf sf sf sf}", "name", node->name, "before", node->shares[PLAN_OLD],
                             "after", node->shares[PLAN_NEW], "fair_before", node->fair_shares[PLAN_OLD],
                             "fair_after", node->fair_shares[PLAN_NEW], "reads_missed_if_down", node->reads));
    json_t *flows = json_array();
    for (size_t i = 0; i < plan->flow_count; i++) {
        const struct plan_flow *flow = plan->flows[i];
        json_array_append_new(flows,
                              json_pack("{ss ss sf}", "from", plan->nodes[flow->nodes[PLAN_OLD]].name, "to",
                                        plan->nodes[flow->nodes[PLAN_NEW]].name, "share", flow->share));
    }
    json_t *prefixes = json_array();
    for (size_t i = 0; i < plan->prefix_count; i++)
        json_array_append_new(prefixes,
                              json_pack("{ss% sf}", "prefix", plan->prefixes[i].prefix.data,
                                        plan->prefixes[i].prefix.length, "moved", plan->prefixes[i].moved));
    return json_pack("{ss sf sf sI sb so so so so so}", "name", plan->pool->name, "moved", plan->moved,
                     "least_possible", plan->least, "keys", (json_int_t)plan->keys, "sampled",
                     !plan->real_keys, "before", side_json(plan, PLAN_OLD), "after",
                     side_json(plan, PLAN_NEW), "prefixes", prefixes, "flows", flows, "nodes", nodes);
}
