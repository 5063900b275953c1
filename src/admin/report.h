/* The daemon at one moment: the workers' counters, summed and set beside the control thread's pools and
 * nodes. Status and metrics are both written from it. Control thread only.
 *
 * To show something new, read it through `fleet`, `pool` or `node`. If workers hold it, add a field here and
 * sum it in report.c. */
#pragma once

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "proxy/hot_report.h"
#include "proxy/stats.h"

struct node_report {
    const struct fleet_node *node;
    bool on_ring;
    double share; /* of the keys that match no route, on the ring in force */
    struct node_stats stats;

    uint32_t id;
    struct map_entry by_id;
};

struct pool_report {
    const struct fleet_pool *pool;
    const struct placement *placement; /* the ring in force */
    struct pool_stats stats;
    struct hot_report hot;
    uint64_t clients, blocked_clients, links, dedicated_links;
    struct node_report *nodes;
    size_t node_count;
    long *places; /* for each of the placement's nodes, its index in `nodes`, or -1 */

    uint32_t id;
};

struct report {
    const struct fleet *fleet;
    double started_at; /* seconds since 1970 */
    double uptime;
    double cpu_seconds;
    size_t resident_bytes;
    struct pool_report *pools;
    size_t pool_count;
};

/* Embed one in the request. The report lives until the callback returns, and is NULL when a worker is stuck
 * or the daemon is closing: REPORT_MISSING says so. */
struct report_request {
    void (*on_report)(struct report_request *request, const struct report *report);
    struct list link;
};

#define REPORT_MISSING "the workers do not answer"

struct reporter {
    struct fleet *fleet;
    struct list waiting; /* for the next round */
    struct list served;  /* by the round that is out */
    bool round_is_out;
    struct visit round;
    struct report report;
    struct map nodes_by_id;
    uv_timer_t pause;
    uv_timer_t deadline;
    double started_at;
    uint64_t opened_at;
};

void reporter_open(struct reporter *reporter, struct fleet *fleet);

/* Once the workers have stopped. */
void reporter_close(struct reporter *reporter);

/* on_report runs exactly once, never inside this call, with counts taken after it. Requests that wait
 * together share one report, and rounds are paced so that no flood of them can keep probes waiting. */
void reporter_request(struct reporter *reporter, struct report_request *request);

const char *report_state_name(enum node_state state);

/* The record's phase, or "waiting" while the file asks for a change that has not begun. */
const char *report_phase_name(const struct fleet_pool *pool);

uint64_t report_error_count(const uint64_t errors[CAUSE_COUNT]);

/* Every command's times, as one. */
struct latency report_pool_latency(const struct pool_report *pool);

/* NULL when the daemon should be sent traffic, and otherwise why not. */
const char *report_unreadiness(const struct fleet *fleet);
