#include "cli/plan.h"
#include "routing/placement_parts.h"

#include <math.h>
#include <xxhash.h>

#define SAMPLE_KEYS (1 << 20)
#define RENDEZVOUS_BUDGET (1 << 28) /* draws, since each key costs one for every node */
#define LEAST_PREFIX_SAMPLES 256
#define SAMPLE_LENGTH 12

/* The hashes of the keys seen so far, which take a fraction of the room that the keys would. */
struct seen {
    uint64_t *slots;
    size_t capacity;
    size_t count;
};

struct tally {
    struct plan *plan;
    struct map flows;
    struct seen seen;
    size_t reads;
};

/* True if the hash is new. */
static bool seen_add(struct seen *seen, uint64_t hash)
{
    if (seen->count >= seen->capacity / 4 * 3) {
        struct seen old = *seen;
        *seen = (struct seen){.capacity = GREATER(2 * old.capacity, 1024)};
        seen->slots = allocate_zeroed(seen->capacity, sizeof *seen->slots);
        for (size_t i = 0; i < old.capacity; i++) {
            if (old.slots[i])
                seen_add(seen, old.slots[i]);
        }
        free(old.slots);
    }
    size_t slot = (size_t)(hash >> 1) & (seen->capacity - 1);
    while (seen->slots[slot] && seen->slots[slot] != (hash | 1))
        slot = (slot + 1) & (seen->capacity - 1);
    bool added = !seen->slots[slot];
    seen->slots[slot] = hash | 1;
    seen->count += added;
    return added;
}

static void add_fair_shares(struct plan *plan, enum plan_side side)
{
    const struct placement *placement = plan->placements[side];
    double *fair = allocate_zeroed(placement->node_count, sizeof *fair);
    if (placement->rollout)
        rollout_add_fair_shares(placement->rollout, fair);
    else
        ring_add_fair_shares(placement->table->unrouted.ring, 1, fair);
    for (uint32_t node = 0; node < placement->node_count; node++)
        plan->nodes[plan->numbers[side][node]].fair_shares[side] = fair[node];
    free(fair);
}

static void list_nodes(struct plan *plan)
{
    size_t most = plan->placements[PLAN_OLD]->node_count + plan->placements[PLAN_NEW]->node_count;
    plan->nodes = allocate_zeroed(most, sizeof *plan->nodes);
    struct map_entry *entries = allocate_zeroed(most, sizeof *entries);
    struct map names = {0};
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        const struct placement *placement = plan->placements[side];
        plan->numbers[side] = allocate_zeroed(placement->node_count, sizeof(uint32_t));
        for (uint32_t node = 0; node < placement->node_count; node++) {
            const char *name = placement_node(placement, node)->name;
            struct map_entry *entry = map_find(&names, span_of(name));
            if (!entry) {
                entry = &entries[plan->node_count];
                plan->nodes[plan->node_count++].name = name;
                map_insert(&names, entry, span_of(name));
            }
            plan->numbers[side][node] = (uint32_t)(entry - entries);
        }
        add_fair_shares(plan, side);
    }
    map_clear(&names);
    free(entries);
}

static uint32_t owner_on(const struct plan *plan, enum plan_side side, struct span key)
{
    return plan->numbers[side][placement_owner(plan->placements[side], key)];
}

static void count_key(struct tally *tally, const uint32_t owners[PLAN_SIDES])
{
    tally->plan->keys++;
    if (owners[PLAN_OLD] == owners[PLAN_NEW])
        return;
    struct span pair = {(const char *)owners, PLAN_SIDES * sizeof *owners};
    struct map_entry *entry = map_find(&tally->flows, pair);
    if (!entry) {
        struct plan_flow *flow = allocate_zeroed(1, sizeof *flow);
        memcpy(flow->nodes, owners, pair.length);
        entry = &flow->entry;
        map_insert(&tally->flows, entry, (struct span){(const char *)flow->nodes, pair.length});
    }
    CONTAINER_OF(entry, struct plan_flow, entry)->share++;
}

static void count_real_key(void *context, struct span key)
{
    struct tally *tally = context;
    struct plan *plan = tally->plan;
    uint32_t owners[PLAN_SIDES] = {owner_on(plan, PLAN_OLD, key), owner_on(plan, PLAN_NEW, key)};
    tally->reads++;
    plan->nodes[owners[PLAN_NEW]].reads++;
    if (!seen_add(&tally->seen, XXH3_64bits(key.data, key.length)))
        return;
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++)
        plan->nodes[owners[side]].shares[side]++;
    count_key(tally, owners);
}

static bool count_real_keys(struct tally *tally, FILE *keys, const char *name)
{
    struct plan *plan = tally->plan;
    if (!offline_read_keys(keys, name, count_real_key, tally))
        return false;
    if (plan->keys == 0) {
        offline_fail("%s holds no keys", name);
        return false;
    }
    for (struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        node->shares[PLAN_OLD] /= (double)plan->keys;
        node->shares[PLAN_NEW] /= (double)plan->keys;
        node->reads /= (double)tally->reads;
    }
    return true;
}

struct prefix_list {
    struct span *items;
    size_t count;
    struct seen seen;
};

static void add_prefix(struct prefix_list *list, struct span prefix)
{
    if (prefix.length == 0 || !seen_add(&list->seen, XXH3_64bits(prefix.data, prefix.length)))
        return;
    list->items = reallocate(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = prefix;
}

/* Fills plan->prefixes, and returns them as a set. */
static struct prefixes *list_prefixes(struct plan *plan)
{
    struct prefix_list list = {0};
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        for (const struct config_layout *layout = plan->placements[side]->layout; layout;
             layout = layout->rollout.next) {
            for (size_t i = 0; i < layout->route_count; i++)
                add_prefix(&list, layout->routes[i].prefix);
            for (size_t i = 0; i < layout->rollout.prefixes.count; i++)
                add_prefix(&list, span_of(layout->rollout.prefixes.items[i]));
        }
    }
    plan->prefixes = allocate_zeroed(list.count, sizeof *plan->prefixes);
    for (; plan->prefix_count < list.count; plan->prefix_count++)
        plan->prefixes[plan->prefix_count].prefix = list.items[plan->prefix_count];
    struct prefixes *set = prefixes_build(list.items, list.count);
    free(list.seen.slots);
    free(list.items);
    return set;
}

static size_t affordable_samples(const struct plan *plan)
{
    size_t draws = 1;
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        for (const struct config_layout *layout = plan->placements[side]->layout; layout;
             layout = layout->rollout.next)
            draws += layout->ring.algorithm == RING_RENDEZVOUS ? layout->node_count : 0;
    }
    return LESSER(SAMPLE_KEYS, RENDEZVOUS_BUDGET / draws);
}

/* The same keys on every run. */
static struct span sample_key(struct text *key, struct span prefix, uint64_t number)
{
    text_clear(key);
    text_append(key, prefix);
    char *letters = text_reserve(key, SAMPLE_LENGTH);
    uint64_t random = XXH3_64bits_withSeed(&number, sizeof number, prefix.length);
    for (size_t i = 0; i < SAMPLE_LENGTH; i++, random /= 36)
        letters[i] = "0123456789abcdefghijklmnopqrstuvwxyz"[random % 36];
    text_commit(key, SAMPLE_LENGTH);
    return text_span(key);
}

static double sample_prefix(const struct plan *plan, const struct prefixes *set, size_t index, size_t samples)
{
    struct text scratch = {0};
    size_t keys = 0;
    size_t moved = 0;
    for (size_t i = 0; i < samples; i++) {
        struct span key = sample_key(&scratch, plan->prefixes[index].prefix, i);
        if (prefixes_match(set, key) == index) {
            keys++;
            moved += owner_on(plan, PLAN_OLD, key) != owner_on(plan, PLAN_NEW, key);
        }
    }
    text_free(&scratch);
    return moved ? (double)moved / (double)keys : 0;
}

static void count_sample_keys(struct tally *tally)
{
    struct plan *plan = tally->plan;
    struct prefixes *set = list_prefixes(plan);
    size_t samples = affordable_samples(plan);
    struct text scratch = {0};
    for (size_t i = 0; i < samples; i++) {
        struct span key = sample_key(&scratch, SPAN(""), i);
        if (prefixes_match(set, key) == PREFIXES_NO_MATCH)
            count_key(tally, (uint32_t[]){owner_on(plan, PLAN_OLD, key), owner_on(plan, PLAN_NEW, key)});
    }
    text_free(&scratch);
    for (size_t i = 0; i < plan->prefix_count; i++)
        plan->prefixes[i].moved =
            sample_prefix(plan, set, i, GREATER(samples / plan->prefix_count, LEAST_PREFIX_SAMPLES));
    prefixes_free(set);

    /* A ring knows its shares exactly, which on a large fleet no sample would. */
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        for (uint32_t node = 0; node < plan->placements[side]->node_count; node++)
            plan->nodes[plan->numbers[side][node]].shares[side] = plan->placements[side]->shares[node];
    }
    for (uint32_t node = 0; node < plan->node_count; node++)
        plan->nodes[node].reads = plan->nodes[node].shares[PLAN_NEW];
}

static int compare_flows(const void *a, const void *b)
{
    const struct plan_flow *left = *(struct plan_flow *const *)a;
    const struct plan_flow *right = *(struct plan_flow *const *)b;
    if (left->share != right->share)
        return left->share > right->share ? -1 : 1;
    enum plan_side side = left->nodes[PLAN_OLD] != right->nodes[PLAN_OLD] ? PLAN_OLD : PLAN_NEW;
    return (int)left->nodes[side] - (int)right->nodes[side];
}

static void sum_flows(struct plan *plan, const struct map *flows)
{
    plan->flows = allocate_zeroed(flows->count, sizeof *plan->flows);
    uint8_t *roles = allocate_zeroed(plan->node_count, 1);
    bool some_node_gives_and_takes = false;
    for (struct map_entry *entry = map_next(flows, NULL); entry; entry = map_next(flows, entry)) {
        struct plan_flow *flow = CONTAINER_OF(entry, struct plan_flow, entry);
        plan->moved += flow->share;
        flow->share /= (double)plan->keys;
        plan->flows[plan->flow_count++] = flow;
        for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
            roles[flow->nodes[side]] |= (uint8_t)(1 << side);
            some_node_gives_and_takes |= roles[flow->nodes[side]] != 1 << side;
        }
    }
    free(roles);
    qsort(plan->flows, plan->flow_count, sizeof *plan->flows, compare_flows);
    plan->moved /= (double)GREATER(plan->keys, 1);

    for (uint32_t node = 0; node < plan->node_count; node++)
        plan->least += fmax(0, plan->nodes[node].shares[PLAN_NEW] - plan->nodes[node].shares[PLAN_OLD]);
    /* When keys flow one way only, the two figures are the same but for the sample's error. */
    plan->least = some_node_gives_and_takes ? fmin(plan->least, plan->moved) : plan->moved;
}

bool plan_measure(struct plan *plan, const struct config_pool *old, const struct config_pool *new, FILE *keys,
                  const char *keys_name)
{
    *plan = (struct plan){
        .pool = new,
        .placements = {placement_build(old->layout), placement_build(new->layout)},
        .real_keys = keys != NULL,
    };
    list_nodes(plan);
    struct tally tally = {.plan = plan};
    bool counted = !keys || count_real_keys(&tally, keys, keys_name);
    if (!keys)
        count_sample_keys(&tally);
    sum_flows(plan, &tally.flows);
    map_clear(&tally.flows);
    free(tally.seen.slots);
    return counted;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->flow_count; i++)
        free(plan->flows[i]);
    for (enum plan_side side = PLAN_OLD; side < PLAN_SIDES; side++) {
        placement_release(plan->placements[side]);
        free(plan->numbers[side]);
    }
    free(plan->flows);
    free(plan->prefixes);
    free(plan->nodes);
}

bool plan_changes_nothing(const struct plan *plan)
{
    return placement_fingerprint(plan->placements[PLAN_OLD]) ==
           placement_fingerprint(plan->placements[PLAN_NEW]);
}

double plan_peak(const struct plan *plan, enum plan_side side)
{
    double peak = 0;
    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        if (node->fair_shares[side] > 0)
            peak = fmax(peak, node->shares[side] / node->fair_shares[side]);
    }
    return peak;
}
