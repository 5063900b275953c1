#include "routing/placement_parts.h"

#include "base/map.h"

#include <uv.h>

/* Returns the number of each of a layout's nodes, giving new numbers to names not seen before. */
static uint32_t *number_nodes(struct placement *placement, const struct config_layout *layout)
{
    uint32_t known = placement->node_count;
    uint32_t *numbers = allocate_zeroed(layout->node_count, sizeof *numbers);
    placement->nodes = reallocate(placement->nodes, known + layout->node_count, sizeof *placement->nodes);
    struct map_entry *entries = allocate_zeroed(known, sizeof *entries);
    struct map names = {0};
    for (uint32_t i = 0; i < known; i++)
        map_insert(&names, &entries[i], span_of(placement->nodes[i]->name));
    for (size_t i = 0; i < layout->node_count; i++) {
        const struct map_entry *entry = map_find(&names, span_of(layout->nodes[i].name));
        numbers[i] = entry ? (uint32_t)(entry - entries) : placement->node_count++;
        if (!entry)
            placement->nodes[numbers[i]] = &layout->nodes[i];
    }
    map_clear(&names);
    free(entries);
    return numbers;
}

/* A rollout that leaves every key on one side is that side's plain layout, in cost and in fingerprint. */
static void add_rollout(struct placement *placement, const struct config_rollout *settings,
                        const struct placement *previous)
{
    uint32_t *numbers = number_nodes(placement, settings->next);
    placement_table_build(&placement->next, settings->next, numbers, &previous->next);
    bool scoped = settings->labels.count > 0 || settings->prefixes.count > 0;
    if (settings->basis_points == ROLLOUT_WHOLE && !scoped)
        placement->table = &placement->next;
    else if (settings->basis_points > 0 && placement->next.fingerprint != placement->current.fingerprint)
        placement->rollout =
            rollout_build(&placement->current, &placement->next, numbers, placement->node_count);
    free(numbers);
}

struct placement *placement_build(struct config_layout *layout)
{
    static const struct placement nothing;
    return placement_rebuild(&nothing, layout);
}

struct placement *placement_rebuild(const struct placement *previous, struct config_layout *layout)
{
    uint64_t started = uv_hrtime();
    struct placement *placement = allocate_zeroed(1, sizeof *placement);
    atomic_init(&placement->references, 1);
    placement->layout = config_layout_retain(layout);

    uint32_t *numbers = number_nodes(placement, layout);
    placement_table_build(&placement->current, layout, numbers, &previous->current);
    free(numbers);
    placement->table = &placement->current;
    if (layout->rollout.next)
        add_rollout(placement, &layout->rollout, previous);

    placement->shares = allocate_zeroed(placement->node_count, sizeof *placement->shares);
    if (placement->rollout) {
        placement->fingerprint = rollout_fingerprint(placement->rollout);
        rollout_add_shares(placement->rollout, placement->shares);
    } else {
        placement->fingerprint = placement->table->fingerprint;
        ring_add_shares(placement->table->unrouted.ring, 1, placement->shares);
    }
    placement->build_seconds = (double)(uv_hrtime() - started) / 1e9;
    return placement;
}

struct placement *placement_retain(struct placement *placement)
{
    atomic_fetch_add(&placement->references, 1);
    return placement;
}

void placement_release(struct placement *placement)
{
    if (!placement || atomic_fetch_sub(&placement->references, 1) > 1)
        return;
    rollout_free(placement->rollout);
    placement_table_free(&placement->next);
    placement_table_free(&placement->current);
    config_layout_release(placement->layout);
    free(placement->shares);
    free(placement->nodes);
    free(placement);
}

struct config_layout *placement_layout(const struct placement *placement)
{
    return placement->layout;
}

uint32_t placement_node_count(const struct placement *placement)
{
    return placement->node_count;
}

const struct config_node *placement_node(const struct placement *placement, uint32_t node)
{
    return placement->nodes[node];
}

bool placement_has_node(const struct placement *placement, const char *name)
{
    for (uint32_t i = 0; i < placement_node_count(placement); i++) {
        if (strcmp(placement_node(placement, i)->name, name) == 0)
            return true;
    }
    return false;
}

FLATTEN uint32_t placement_owner(const struct placement *placement, struct span key)
{
    return placement_choice_owner(placement_choose(placement, key));
}

size_t placement_owners(const struct placement *placement, struct span key, uint32_t *owners, size_t most)
{
    struct placement_choice choice = placement_choose(placement, key);
    return ring_owners(choice.rule->ring, choice.hashed_part, owners, most);
}

static bool is_fixed(struct placement_choice choice)
{
    return ring_member_count(choice.rule->ring) == 1;
}

/* A shared tag is not enough: on two different rings it leads to two different nodes. */
static bool choices_agree(struct placement_choice a, struct placement_choice b)
{
    return a.rule->ring == b.rule->ring && (is_fixed(a) || span_equals(a.hashed_part, b.hashed_part));
}

/* Answers alike at every percentage, so that no caller comes to rely on two keys' luck. */
static bool together_in_rollout(const struct rollout *rollout, struct span first, struct span second)
{
    struct rollout_key a = rollout_examine(rollout, first);
    struct rollout_key b = rollout_examine(rollout, second);
    if (!choices_agree(a.current, b.current))
        return false;
    if (!a.in_scope && !b.in_scope)
        return true;
    if (!choices_agree(a.next, b.next))
        return false;
    if (a.in_scope == b.in_scope && span_equals(a.group, b.group))
        return true;
    return is_fixed(a.current) && is_fixed(a.next) &&
           placement_choice_owner(a.current) == placement_choice_owner(a.next);
}

bool placement_together(const struct placement *placement, struct span a, struct span b)
{
    if (placement->rollout)
        return together_in_rollout(placement->rollout, a, b);
    return choices_agree(placement_choose(placement, a), placement_choose(placement, b));
}

static const struct config_route *together_route(struct placement_choice choice)
{
    return choice.rule->route && choice.rule->route->together ? choice.rule->route : NULL;
}

const struct config_route *placement_together_route(const struct placement *placement, struct span key)
{
    if (!placement->rollout)
        return together_route(placement_choose(placement, key));
    /* Midway, a route holds its keys together only if both layouts have it. */
    struct rollout_key examined = rollout_examine(placement->rollout, key);
    const struct config_route *current = together_route(examined.current);
    const struct config_route *next = together_route(examined.next);
    return current && next && span_equals(current->prefix, next->prefix) ? current : NULL;
}

uint64_t placement_fingerprint(const struct placement *placement)
{
    return placement->fingerprint;
}

void placement_shares(const struct placement *placement, double *shares)
{
    memcpy(shares, placement->shares, placement->node_count * sizeof *shares);
}

size_t placement_memory(const struct placement *placement)
{
    size_t memory = sizeof *placement + placement_table_memory(&placement->current) +
                    placement->node_count * (sizeof *placement->nodes + sizeof *placement->shares);
    return placement->next.layout ? memory + placement_table_memory(&placement->next) : memory;
}

double placement_build_seconds(const struct placement *placement)
{
    return placement->build_seconds;
}
