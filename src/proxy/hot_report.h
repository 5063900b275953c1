/* A pool's hottest keys and largest values, merged from its workers. One thread at a time. Zero to start. */
#pragma once

#include "base/text.h"

#define HOT_REPORT_KEYS 20
#define HOT_REPORT_LARGE_KEYS 10

struct pool;

struct reported_key {
    uint64_t hash;
    struct text name; /* escaped; a long one is cut, and ends in "..." */
    double rate;      /* requests a second */
    size_t size;
    uint32_t node_id;
};

struct reported_keys {
    struct reported_key *items;
    size_t count;
};

struct hot_report {
    struct reported_keys hottest, largest;
    size_t cache_bytes;
    size_t copied_keys;
    uint32_t untracked_nodes; /* among those that have hot keys */
};

/* On the pool's worker. */
void hot_report_add(struct hot_report *report, const struct pool *pool);

/* After the last worker: merges, sorts and shortens both lists. */
void hot_report_finish(struct hot_report *report);
void hot_report_free(struct hot_report *report);
