#include "routing/placement_table.h"

#include <endian.h>
#include <xxhash.h>

const struct config_route *placement_table_enclosing(const struct placement_table *table,
                                                     const struct config_route *route)
{
    if (route->prefix.length == 0)
        return NULL;
    size_t index =
        prefixes_match(table->prefixes, (struct span){route->prefix.data, route->prefix.length - 1});
    return index == PREFIXES_NO_MATCH ? NULL : &table->layout->routes[index];
}

/* A route that only keeps keys together must not take them out of the subset around it. */
static const struct config_route *subset_route(const struct placement_table *table,
                                               const struct config_route *route)
{
    while (route && !route->node && route->labels.count == 0)
        route = placement_table_enclosing(table, route);
    return route;
}

static size_t gather_members(const struct config_layout *layout, const struct config_route *subset,
                             const uint32_t *numbers, struct ring_member *members)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->node_count; i++) {
        const struct config_node *node = &layout->nodes[i];
        struct ring_member member = {node->name, &node->address, node->weight, numbers[i]};
        /* A pin holds whatever the weight, so a node of weight 0 can serve one tenant alone. */
        if (subset && subset->node)
            member.weight = strcmp(node->name, subset->node) == 0 ? RING_WEIGHT_UNIT : 0;
        if (member.weight && (!subset || config_node_has_labels(node, &subset->labels)))
            members[count++] = member;
    }
    return count;
}

static const struct ring *ring_for(struct placement_table *table, const struct config_route *subset,
                                   const uint32_t *numbers, const struct placement_table *previous)
{
    const struct config_layout *layout = table->layout;
    struct ring_member *members = allocate_zeroed(layout->node_count, sizeof *members);
    size_t count = gather_members(layout, subset, numbers, members);
    uint64_t fingerprint = ring_fingerprint_of(&layout->ring, members, count);
    size_t index = 0;
    while (index < table->ring_count && ring_fingerprint(table->rings[index]) != fingerprint)
        index++;
    if (index == table->ring_count)
        table->rings[table->ring_count++] =
            ring_build_or_share(&layout->ring, members, count, previous->rings, previous->ring_count);
    free(members);
    return table->rings[index];
}

static bool written_alike(const struct config_route *a, const struct config_route *b)
{
    if (!a || !b)
        return a == b;
    if (a->node || b->node)
        return a->node && b->node && strcmp(a->node, b->node) == 0;
    size_t same = 0;
    while (same < LESSER(a->labels.count, b->labels.count) &&
           strcmp(a->labels.items[same], b->labels.items[same]) == 0)
        same++;
    return same == GREATER(a->labels.count, b->labels.count);
}

/* Many routes name few subsets, so an earlier rule usually spares the walk over every node. */
static const struct ring *ring_for_rule(struct placement_table *table, const struct placement_rule *rule,
                                        const uint32_t *numbers, const struct placement_table *previous)
{
    for (const struct placement_rule *earlier = table->rules; earlier < rule; earlier++) {
        if (written_alike(earlier->subset, rule->subset))
            return earlier->ring;
    }
    return ring_for(table, rule->subset, numbers, previous);
}

/* Not a seeded hash: for short inputs XXH3 lets a change of seed cancel a change of the last byte. */
uint64_t placement_prefix_fingerprint(struct span prefix, uint64_t treatment)
{
    uint64_t parts[] = {htole64(XXH3_64bits(prefix.data, prefix.length)), htole64(treatment)};
    return XXH3_64bits(parts, sizeof parts);
}

static uint64_t rule_fingerprint(const struct placement_rule *rule)
{
    bool together = rule->route->together && ring_member_count(rule->ring) > 1;
    return placement_prefix_fingerprint(rule->route->prefix, ring_fingerprint(rule->ring) + together);
}

void placement_table_build(struct placement_table *table, const struct config_layout *layout,
                           const uint32_t *numbers, const struct placement_table *previous)
{
    *table = (struct placement_table){
        .layout = layout,
        .rules = allocate_zeroed(layout->route_count, sizeof *table->rules),
        .rings = allocate_zeroed(layout->route_count + 1, sizeof *table->rings),
    };
    struct span *prefixes = allocate_zeroed(layout->route_count, sizeof *prefixes);
    for (size_t i = 0; i < layout->route_count; i++)
        prefixes[i] = layout->routes[i].prefix;
    table->prefixes = prefixes_build(prefixes, layout->route_count);
    free(prefixes);

    table->unrouted.ring = ring_for(table, NULL, numbers, previous);
    table->fingerprint = ring_fingerprint(table->unrouted.ring);
    for (size_t i = 0; i < layout->route_count; i++) {
        struct placement_rule *rule = &table->rules[i];
        rule->route = &layout->routes[i];
        rule->subset = subset_route(table, rule->route);
        rule->ring = ring_for_rule(table, rule, numbers, previous);
        table->fingerprint += rule_fingerprint(rule); /* a sum, since the routes' order means nothing */
    }
}

void placement_table_free(struct placement_table *table)
{
    for (size_t i = 0; i < table->ring_count; i++)
        ring_free(table->rings[i]);
    free(table->rings);
    free(table->rules);
    prefixes_free(table->prefixes);
}

size_t placement_table_memory(const struct placement_table *table)
{
    size_t memory = prefixes_memory(table->prefixes) + table->layout->route_count * sizeof *table->rules;
    for (size_t i = 0; i < table->ring_count; i++)
        memory += ring_memory(table->rings[i]);
    return memory;
}
