#include "admin/top.h"

#include "admin/status.h"
#include "proxy/hot_versions.h"

#include <math.h>

static const char *name_of_node(const struct pool_report *pool, uint32_t id)
{
    for (size_t i = 0; i < pool->node_count; i++) {
        if (pool->nodes[i].id == id)
            return pool->nodes[i].node->name;
    }
    return NULL;
}

static json_t *list_keys(const struct pool_report *pool, const struct reported_keys *keys, bool with_rates)
{
    json_t *list = json_array();
    for (const struct reported_key *key = keys->items; key && key < keys->items + keys->count; key++) {
        json_t *row = json_pack("{ss sI so}", "key", text_string(&key->name), "bytes", (json_int_t)key->size,
                                "node", status_string(name_of_node(pool, key->node_id)));
        if (with_rates)
            json_object_set_new(row, "per_second", json_integer(llround(key->rate)));
        json_array_append_new(list, row);
    }
    return list;
}

static json_t *list_nodes(const struct pool_report *pool)
{
    json_t *list = json_array();
    for (const struct node_report *node = pool->nodes; node < pool->nodes + pool->node_count; node++)
        json_array_append_new(list, json_pack("{so sf sI}", "name", status_string(node->node->name), "share",
                                              node->share, "requests",
                                              (json_int_t)latency_count(&node->stats.latency)));
    return list;
}

static json_t *top_of_pool(const struct pool_report *pool)
{
    struct latency all = report_pool_latency(pool);
    return json_pack("{so sI sI sI sI sI so so so}", "name", status_string(pool->pool->settings->name),
                     "requests", (json_int_t)latency_count(&all), "cache_hits",
                     (json_int_t)pool->stats.hot.hits, "spilled_reads", (json_int_t)pool->stats.hot.spills,
                     "cache_bytes", (json_int_t)pool->hot.cache_bytes, "untracked_nodes",
                     (json_int_t)pool->hot.untracked_nodes, "hottest",
                     list_keys(pool, &pool->hot.hottest, true), "largest",
                     list_keys(pool, &pool->hot.largest, false), "nodes", list_nodes(pool));
}

json_t *top_of_daemon(const struct report *report, const char *only_pool)
{
    json_t *pools = json_array();
    for (size_t i = 0; i < report->pool_count; i++) {
        if (!only_pool || strcmp(report->pools[i].pool->settings->name, only_pool) == 0)
            json_array_append_new(pools, top_of_pool(&report->pools[i]));
    }
    return json_pack("{sf so}", "uptime_seconds", report->uptime, "pools", pools);
}

static void put_copies(struct exposition *out, const struct pool_report *pool)
{
    const struct hot_stats *stats = &pool->stats.hot;
    exposition_put(out, "ringway_hot_keys", "Keys that count as hot.", pool->hot.copied_keys);
    exposition_put(out, "ringway_hot_cache_bytes", "Memory that copies of hot keys take.",
                   pool->hot.cache_bytes);
    exposition_put(out, "ringway_hot_cache_hits_total", "Reads of hot keys that no node saw.", stats->hits);
    exposition_put(out, "ringway_hot_fills_total", "Reads sent to a hot key's node to make a copy.",
                   stats->fills);
    exposition_put(out, "ringway_hot_invalidations_total", "Times that a change ended a hot key's copies.",
                   stats->invalidations);
    exposition_put(out, "ringway_hot_spills_total", "Reads answered by a key's next owners.", stats->spills);
    exposition_put(out, "ringway_hot_spill_misses_total",
                   "Spilled reads that found no copy and were sent again.", stats->spill_misses);
    exposition_put(out, "ringway_hot_untracked_nodes", "Nodes with hot keys that forbid client tracking.",
                   pool->hot.untracked_nodes);
}

/* Two long names can be cut to the same text, and a series must not repeat. */
static bool repeats_a_name(const struct reported_keys *keys, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (span_equals(text_span(&keys->items[i].name), text_span(&keys->items[index].name)))
            return true;
    }
    return false;
}

void top_put_metrics(struct exposition *out, const struct pool_report *pool)
{
    const struct config_pool *settings = pool->pool->settings;
    const struct reported_keys *hottest = &pool->hot.hottest;
    const struct reported_keys *largest = &pool->hot.largest;
    exposition_put(out, "ringway_hottest_key_rate", "Requests a second for the hottest key.",
                   hottest->count ? hottest->items[0].rate : 0);
    exposition_put(out, "ringway_largest_value_bytes", "The largest value seen in the last minute.",
                   largest->count ? largest->items[0].size : 0);
    if (hot_keys_are_copied(settings))
        put_copies(out, pool);
    for (size_t i = 0; settings->hot_keys.expose_names && i < hottest->count; i++) {
        if (!repeats_a_name(hottest, i))
            exposition_put_by(out, "ringway_hot_key_rate", "Requests a second for each of the hottest keys.",
                              "key", text_string(&hottest->items[i].name), hottest->items[i].rate);
    }
}
