#include "routing/placement_rollout.h"

#include <inttypes.h>
#include <xxhash.h>

/* Keeps a group's threshold independent of its place on a ring. */
#define THRESHOLD_SEED 0x726F6C6C6F7574
#define SHARE_SAMPLES 65536

struct rollout *rollout_build(const struct placement_table *current, const struct placement_table *next,
                              const uint32_t *next_numbers, uint32_t node_count)
{
    const struct config_rollout *settings = &current->layout->rollout;
    struct rollout *rollout = allocate(sizeof *rollout);
    *rollout = (struct rollout){.settings = settings, .current = current, .next = next};

    struct span *prefixes = allocate_zeroed(settings->prefixes.count, sizeof *prefixes);
    for (size_t i = 0; i < settings->prefixes.count; i++)
        prefixes[i] = span_of(settings->prefixes.items[i]);
    rollout->prefixes = prefixes_build(prefixes, settings->prefixes.count);
    free(prefixes);

    if (settings->labels.count > 0) {
        rollout->may_give = allocate_zeroed(node_count, sizeof(bool));
        rollout->may_take = allocate_zeroed(node_count, sizeof(bool));
        for (size_t i = 0; i < current->layout->node_count; i++)
            rollout->may_give[i] = config_node_has_labels(&current->layout->nodes[i], &settings->labels);
        for (size_t i = 0; i < next->layout->node_count; i++)
            rollout->may_take[next_numbers[i]] =
                config_node_has_labels(&next->layout->nodes[i], &settings->labels);
    }
    return rollout;
}

void rollout_free(struct rollout *rollout)
{
    if (!rollout)
        return;
    prefixes_free(rollout->prefixes);
    free(rollout->may_give);
    free(rollout->may_take);
    free(rollout);
}

/* Groups are those of the next layout, so that keys which are together before and after never part. */
struct rollout_key rollout_examine(const struct rollout *rollout, struct span key)
{
    struct rollout_key examined = {
        .current = placement_table_choose(rollout->current, key),
        .next = placement_table_choose(rollout->next, key),
    };
    const struct config_route *route = examined.next.rule->route;
    examined.group = route && route->node ? route->prefix : examined.next.hashed_part;

    struct span scoped = route && route->together ? route->prefix : key;
    examined.in_scope = !rollout->prefixes || prefixes_match(rollout->prefixes, scoped) != PREFIXES_NO_MATCH;
    if (examined.in_scope && rollout->may_give)
        examined.in_scope = rollout->may_give[placement_choice_owner(examined.current)] &&
                            rollout->may_take[placement_choice_owner(examined.next)];
    return examined;
}

uint32_t rollout_threshold(struct span group)
{
    return (uint32_t)(XXH3_64bits_withSeed(group.data, group.length, THRESHOLD_SEED) % ROLLOUT_WHOLE) + 1;
}

bool rollout_has_moved(const struct rollout *rollout, const struct rollout_key *key)
{
    return key->in_scope && rollout_threshold(key->group) <= rollout->settings->basis_points;
}

struct placement_choice rollout_choose(const struct rollout *rollout, struct span key)
{
    struct rollout_key examined = rollout_examine(rollout, key);
    return rollout_has_moved(rollout, &examined) ? examined.next : examined.current;
}

static uint64_t hash_string(const char *string)
{
    return XXH3_64bits(string, strlen(string));
}

/* Sums, since no list's order means anything. Labels count only through the nodes that they select. */
static uint64_t scoped_nodes_fingerprint(const struct rollout *rollout, const struct config_layout *layout)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < layout->node_count; i++) {
        if (config_node_has_labels(&layout->nodes[i], &rollout->settings->labels))
            sum += hash_string(layout->nodes[i].name);
    }
    return sum;
}

uint64_t rollout_fingerprint(const struct rollout *rollout)
{
    const struct config_rollout *settings = rollout->settings;
    uint64_t prefixes = 0;
    for (size_t i = 0; i < settings->prefixes.count; i++)
        prefixes += hash_string(settings->prefixes.items[i]);
    /* These shape the groups even where they change no ring, as on a ring of one. */
    uint64_t grouping = hash_string(rollout->next->layout->ring.hash_tag);
    for (size_t i = 0; i < rollout->next->layout->route_count; i++) {
        const struct config_route *route = &rollout->next->layout->routes[i];
        grouping += placement_prefix_fingerprint(route->prefix, 2 * route->together + (route->node != NULL));
    }
    struct text definition = {0};
    text_printf(&definition, "%" PRIx64 " %" PRIx64 " %u %" PRIx64 " %" PRIx64, rollout->current->fingerprint,
                rollout->next->fingerprint, settings->basis_points, prefixes, grouping);
    if (rollout->may_give)
        text_printf(&definition, " %" PRIx64 " %" PRIx64,
                    scoped_nodes_fingerprint(rollout, rollout->current->layout),
                    scoped_nodes_fingerprint(rollout, rollout->next->layout));
    uint64_t fingerprint = hash_string(text_string(&definition));
    text_free(&definition);
    return fingerprint;
}

static void blend_shares(const struct rollout *rollout, void (*add)(const struct ring *, double, double *),
                         double *shares)
{
    const struct ring *current = rollout->current->unrouted.ring;
    const struct ring *next = rollout->next->unrouted.ring;
    double chosen = rollout->prefixes ? 0 : (double)rollout->settings->basis_points / ROLLOUT_WHOLE;
    if (!rollout->may_give) {
        add(current, 1 - chosen, shares);
        add(next, chosen, shares);
        return;
    }
    /* How two rings overlap has no closed form, so sample what a scope of labels lets through. */
    add(current, 1, shares);
    for (uint64_t sample = 0; sample < SHARE_SAMPLES; sample++) {
        uint64_t random = XXH3_64bits(&sample, sizeof sample);
        struct span key = {(const char *)&random, sizeof random};
        uint32_t from = ring_owner(current, key);
        uint32_t to = ring_owner(next, key);
        if (rollout->may_give[from] && rollout->may_take[to]) {
            double moved = LESSER(chosen / SHARE_SAMPLES, shares[from]);
            shares[from] -= moved;
            shares[to] += moved;
        }
    }
}

void rollout_add_shares(const struct rollout *rollout, double *shares)
{
    blend_shares(rollout, ring_add_shares, shares);
}

void rollout_add_fair_shares(const struct rollout *rollout, double *shares)
{
    blend_shares(rollout, ring_add_fair_shares, shares);
}
