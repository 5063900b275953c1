#include "cli/plan_forecast.h"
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
    struct forecast *forecast;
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

static void add_fair_shares(struct forecast *forecast, enum forecast_side side)
{
    const struct placement *placement = forecast->placements[side];
    double *fair = allocate_zeroed(placement->node_count, sizeof *fair);
    if (placement->rollout)
        rollout_add_fair_shares(placement->rollout, fair);
    else
        ring_add_fair_shares(placement->table->unrouted.ring, 1, fair);
    for (uint32_t node = 0; node < placement->node_count; node++)
        forecast->nodes[forecast->numbers[side][node]].fair_shares[side] = fair[node];
    free(fair);
}

static void list_nodes(struct forecast *forecast)
{
    size_t most = forecast->placements[SIDE_OLD]->node_count + forecast->placements[SIDE_NEW]->node_count;
    forecast->nodes = allocate_zeroed(most, sizeof *forecast->nodes);
    struct map_entry *entries = allocate_zeroed(most, sizeof *entries);
    struct map names = {0};
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        const struct placement *placement = forecast->placements[side];
        forecast->numbers[side] = allocate_zeroed(placement->node_count, sizeof(uint32_t));
        for (uint32_t node = 0; node < placement->node_count; node++) {
            const char *name = placement_node(placement, node)->name;
            struct map_entry *entry = map_find(&names, span_of(name));
            if (!entry) {
                entry = &entries[forecast->node_count];
                forecast->nodes[forecast->node_count++].name = name;
                map_insert(&names, entry, span_of(name));
            }
            forecast->numbers[side][node] = (uint32_t)(entry - entries);
        }
        add_fair_shares(forecast, side);
    }
    map_clear(&names);
    free(entries);
}

static uint32_t owner_on(const struct forecast *forecast, enum forecast_side side, struct span key)
{
    return forecast->numbers[side][placement_owner(forecast->placements[side], key)];
}

static void count_key(struct tally *tally, const uint32_t owners[SIDE_COUNT])
{
    tally->forecast->keys++;
    if (owners[SIDE_OLD] == owners[SIDE_NEW])
        return;
    struct span pair = {(const char *)owners, SIDE_COUNT * sizeof *owners};
    struct map_entry *entry = map_find(&tally->flows, pair);
    if (!entry) {
        struct forecast_flow *flow = allocate_zeroed(1, sizeof *flow);
        memcpy(flow->nodes, owners, pair.length);
        entry = &flow->entry;
        map_insert(&tally->flows, entry, (struct span){(const char *)flow->nodes, pair.length});
    }
    CONTAINER_OF(entry, struct forecast_flow, entry)->share++;
}

static void count_real_key(void *context, struct span key)
{
    struct tally *tally = context;
    struct forecast *forecast = tally->forecast;
    uint32_t owners[SIDE_COUNT] = {owner_on(forecast, SIDE_OLD, key), owner_on(forecast, SIDE_NEW, key)};
    tally->reads++;
    forecast->nodes[owners[SIDE_NEW]].reads++;
    if (!seen_add(&tally->seen, XXH3_64bits(key.data, key.length)))
        return;
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++)
        forecast->nodes[owners[side]].shares[side]++;
    count_key(tally, owners);
}

static bool count_real_keys(struct tally *tally, FILE *keys, const char *name)
{
    struct forecast *forecast = tally->forecast;
    if (!offline_read_keys(keys, name, count_real_key, tally))
        return false;
    if (forecast->keys == 0) {
        output_fail("%s holds no keys", name);
        return false;
    }
    for (struct forecast_node *node = forecast->nodes; node < forecast->nodes + forecast->node_count;
         node++) {
        node->shares[SIDE_OLD] /= (double)forecast->keys;
        node->shares[SIDE_NEW] /= (double)forecast->keys;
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

/* Fills forecast->prefixes, and returns them as a set. */
static struct prefixes *list_prefixes(struct forecast *forecast)
{
    struct prefix_list list = {0};
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        for (const struct config_layout *layout = forecast->placements[side]->layout; layout;
             layout = layout->rollout.next) {
            for (size_t i = 0; i < layout->route_count; i++)
                add_prefix(&list, layout->routes[i].prefix);
            for (size_t i = 0; i < layout->rollout.prefixes.count; i++)
                add_prefix(&list, span_of(layout->rollout.prefixes.items[i]));
        }
    }
    forecast->prefixes = allocate_zeroed(list.count, sizeof *forecast->prefixes);
    for (; forecast->prefix_count < list.count; forecast->prefix_count++)
        forecast->prefixes[forecast->prefix_count].prefix = list.items[forecast->prefix_count];
    struct prefixes *set = prefixes_build(list.items, list.count);
    free(list.seen.slots);
    free(list.items);
    return set;
}

static size_t affordable_samples(const struct forecast *forecast)
{
    size_t draws = 1;
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        for (const struct config_layout *layout = forecast->placements[side]->layout; layout;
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

static double sample_prefix(const struct forecast *forecast, const struct prefixes *set, size_t index,
                            size_t samples)
{
    struct text scratch = {0};
    size_t keys = 0;
    size_t moved = 0;
    for (size_t i = 0; i < samples; i++) {
        struct span key = sample_key(&scratch, forecast->prefixes[index].prefix, i);
        if (prefixes_match(set, key) == index) {
            keys++;
            moved += owner_on(forecast, SIDE_OLD, key) != owner_on(forecast, SIDE_NEW, key);
        }
    }
    text_free(&scratch);
    return moved ? (double)moved / (double)keys : 0;
}

static void count_sample_keys(struct tally *tally)
{
    struct forecast *forecast = tally->forecast;
    struct prefixes *set = list_prefixes(forecast);
    size_t samples = affordable_samples(forecast);
    struct text scratch = {0};
    for (size_t i = 0; i < samples; i++) {
        struct span key = sample_key(&scratch, SPAN(""), i);
        if (prefixes_match(set, key) == PREFIXES_NO_MATCH)
            count_key(tally,
                      (uint32_t[]){owner_on(forecast, SIDE_OLD, key), owner_on(forecast, SIDE_NEW, key)});
    }
    text_free(&scratch);
    for (size_t i = 0; i < forecast->prefix_count; i++)
        forecast->prefixes[i].moved =
            sample_prefix(forecast, set, i, GREATER(samples / forecast->prefix_count, LEAST_PREFIX_SAMPLES));
    prefixes_free(set);

    /* A ring knows its shares exactly, which on a large fleet no sample would. */
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        for (uint32_t node = 0; node < forecast->placements[side]->node_count; node++)
            forecast->nodes[forecast->numbers[side][node]].shares[side] =
                forecast->placements[side]->shares[node];
    }
    for (uint32_t node = 0; node < forecast->node_count; node++)
        forecast->nodes[node].reads = forecast->nodes[node].shares[SIDE_NEW];
}

static int compare_flows(const void *a, const void *b)
{
    const struct forecast_flow *left = *(struct forecast_flow *const *)a;
    const struct forecast_flow *right = *(struct forecast_flow *const *)b;
    if (left->share != right->share)
        return left->share > right->share ? -1 : 1;
    enum forecast_side side = left->nodes[SIDE_OLD] != right->nodes[SIDE_OLD] ? SIDE_OLD : SIDE_NEW;
    return (int)left->nodes[side] - (int)right->nodes[side];
}

static void sum_flows(struct forecast *forecast, const struct map *flows)
{
    forecast->flows = allocate_zeroed(flows->count, sizeof *forecast->flows);
    uint8_t *roles = allocate_zeroed(forecast->node_count, 1);
    bool some_node_gives_and_takes = false;
    for (struct map_entry *entry = map_next(flows, NULL); entry; entry = map_next(flows, entry)) {
        struct forecast_flow *flow = CONTAINER_OF(entry, struct forecast_flow, entry);
        forecast->moved += flow->share;
        flow->share /= (double)forecast->keys;
        forecast->flows[forecast->flow_count++] = flow;
        for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
            roles[flow->nodes[side]] |= (uint8_t)(1 << side);
            some_node_gives_and_takes |= roles[flow->nodes[side]] != 1 << side;
        }
    }
    free(roles);
    qsort(forecast->flows, forecast->flow_count, sizeof *forecast->flows, compare_flows);
    forecast->moved /= (double)GREATER(forecast->keys, 1);

    for (uint32_t node = 0; node < forecast->node_count; node++)
        forecast->least +=
            fmax(0, forecast->nodes[node].shares[SIDE_NEW] - forecast->nodes[node].shares[SIDE_OLD]);
    /* When keys flow one way only, the two figures are the same but for the sample's error. */
    forecast->least = some_node_gives_and_takes ? fmin(forecast->least, forecast->moved) : forecast->moved;
}

bool forecast_measure(struct forecast *forecast, const struct config_pool *old, const struct config_pool *new,
                      FILE *keys, const char *keys_name)
{
    *forecast = (struct forecast){
        .pool = new,
        .placements = {placement_build(old->layout), placement_build(new->layout)},
        .real_keys = keys != NULL,
    };
    list_nodes(forecast);
    struct tally tally = {.forecast = forecast};
    bool counted = !keys || count_real_keys(&tally, keys, keys_name);
    if (!keys)
        count_sample_keys(&tally);
    sum_flows(forecast, &tally.flows);
    map_clear(&tally.flows);
    free(tally.seen.slots);
    return counted;
}

void forecast_free(struct forecast *forecast)
{
    for (size_t i = 0; i < forecast->flow_count; i++)
        free(forecast->flows[i]);
    for (enum forecast_side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        placement_release(forecast->placements[side]);
        free(forecast->numbers[side]);
    }
    free(forecast->flows);
    free(forecast->prefixes);
    free(forecast->nodes);
}

bool forecast_changes_nothing(const struct forecast *forecast)
{
    return placement_fingerprint(forecast->placements[SIDE_OLD]) ==
           placement_fingerprint(forecast->placements[SIDE_NEW]);
}

double forecast_peak(const struct forecast *forecast, enum forecast_side side)
{
    double peak = 0;
    for (const struct forecast_node *node = forecast->nodes; node < forecast->nodes + forecast->node_count;
         node++) {
        if (node->fair_shares[side] > 0)
            peak = fmax(peak, node->shares[side] / node->fair_shares[side]);
    }
    return peak;
}
