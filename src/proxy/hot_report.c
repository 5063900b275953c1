#include "proxy/hot_report.h"

#include "proxy/hot_detect.h"
#include "proxy/hot_store.h"
#include "proxy/sketch.h"

/* More than are shown, since a key can be hot in sum and lead on no worker. */
#define KEYS_FROM_A_WORKER (4 * (size_t)HOT_REPORT_KEYS)

static void add_key(struct reported_keys *keys, const struct sketch_key *key, double rate)
{
    keys->items = reallocate(keys->items, keys->count + 1, sizeof *keys->items);
    struct reported_key *added = &keys->items[keys->count++];
    *added =
        (struct reported_key){.hash = key->hash, .rate = rate, .size = key->size, .node_id = key->node_id};
    text_append_escaped(&added->name, sketch_name(key));
    if (key->length > SKETCH_LONGEST_NAME)
        text_append(&added->name, SPAN("..."));
}

static void add_store(struct hot_report *report, const struct hot_store *store)
{
    uint32_t untracked = 0;
    for (uint32_t i = 0; i < store->tracker_count; i++) {
        const struct tracker *tracker = store->trackers[i];
        untracked += tracker && (tracker->state == TRACKER_UNTRACKED || tracker->state == TRACKER_FORBIDDEN);
    }
    report->untracked_nodes = GREATER(report->untracked_nodes, untracked);
    report->copied_keys = GREATER(report->copied_keys, store->keys.count);
    report->cache_bytes += store->bytes;
}

void hot_report_add(struct hot_report *report, const struct pool *pool)
{
    struct sketch *sketch = pool->sketch;
    uint64_t now = pool->worker->now;
    const struct sketch_key *top[SKETCH_SLOTS];
    sketch_fade(sketch, now);
    size_t count = sketch_rank(sketch, top);
    for (size_t i = 0; i < LESSER(count, KEYS_FROM_A_WORKER); i++)
        add_key(&report->hottest, top[i], sketch_rate(sketch, top[i], now) * HOT_SAMPLE_GAP);
    for (size_t i = 0; i < SKETCH_LARGE_SLOTS; i++) {
        if (sketch->large[i].name)
            add_key(&report->largest, &sketch->large[i], 0);
    }
    if (pool->hot)
        add_store(report, pool->hot);
}

#define DESCENDING(member, a, b)                                                                             \
    ((((const struct reported_key *)(a))->member < ((const struct reported_key *)(b))->member) -             \
     (((const struct reported_key *)(a))->member > ((const struct reported_key *)(b))->member))

static int compare_hashes(const void *a, const void *b)
{
    return DESCENDING(hash, a, b);
}

static int compare_rates(const void *a, const void *b)
{
    return DESCENDING(rate, a, b);
}

static int compare_sizes(const void *a, const void *b)
{
    return DESCENDING(size, a, b);
}

static void shorten(struct reported_keys *keys, size_t most)
{
    while (keys->count > most)
        text_free(&keys->items[--keys->count].name);
}

static void rank(struct reported_keys *keys, int (*compare)(const void *, const void *), size_t most)
{
    if (keys->count == 0)
        return;
    qsort(keys->items, keys->count, sizeof *keys->items, compare_hashes);
    struct reported_key *kept = keys->items;
    for (struct reported_key *key = kept + 1; key < keys->items + keys->count; key++) {
        if (key->hash != kept->hash) {
            *++kept = *key;
            continue;
        }
        kept->rate += key->rate;
        kept->size = GREATER(kept->size, key->size);
        text_free(&key->name);
    }
    keys->count = (size_t)(kept - keys->items) + 1;
    qsort(keys->items, keys->count, sizeof *keys->items, compare);
    shorten(keys, most);
}

void hot_report_finish(struct hot_report *report)
{
    rank(&report->hottest, compare_rates, HOT_REPORT_KEYS);
    rank(&report->largest, compare_sizes, HOT_REPORT_LARGE_KEYS);
}

void hot_report_free(struct hot_report *report)
{
    shorten(&report->hottest, 0);
    shorten(&report->largest, 0);
    free(report->hottest.items);
    free(report->largest.items);
}
