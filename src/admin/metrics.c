#include "admin/metrics.h"

#include "admin/exposition.h"
#include "admin/top.h"
#include "base/bytes.h"

#include <inttypes.h>
#include <stdio.h>

#include <math.h>

/* Nodes can number thousands, so their histograms have half the buckets. */
#define NODE_BUCKET_STRIDE 2

static void put_process(struct exposition *out, const struct report *report)
{
    const struct fleet *fleet = report->fleet;
    exposition_put_by(out, "ringway_build_info", "The program's version.", "version", RINGWAY_VERSION, 1);
    exposition_put(out, "ringway_ready", "1 when /readyz passes.", !report_unreadiness(fleet));
    exposition_put(out, "ringway_workers", "Worker threads.", fleet->plan->workers);
    exposition_put(out, "ringway_clients_limit", "The most clients allowed, in all pools together.",
                   fleet->plan->config->limits.clients);
    exposition_put(out, "ringway_buffer_bytes", "Memory that holds requests and replies.",
                   blobs_total_size());
    exposition_put(out, "ringway_buffer_limit_bytes", "The most memory that may hold them.",
                   fleet->plan->config->limits.memory);
    exposition_put(out, "process_start_time_seconds", "When the process started.", report->started_at);
    exposition_put(out, "process_cpu_seconds_total", "User and system CPU time.", report->cpu_seconds);
    exposition_put(out, "process_resident_memory_bytes", "Resident memory.", report->resident_bytes);
}

static void put_reloads(struct exposition *out, const struct reloader *reloader)
{
    const char *help = "Reloads of the fleet file, by result.";
    exposition_put_by(out, "ringway_reloads_total", help, "result", "applied", reloader->applied);
    exposition_put_by(out, "ringway_reloads_total", help, "result", "failed", reloader->failed);
    exposition_put(out, "ringway_last_reload_successful", "0 while an earlier file stays in force.",
                   reloader->failure.length == 0);
}

static void put_by_ring(struct exposition *out, const char *name, const char *help, const char *version,
                        uint64_t fingerprint, double value)
{
    char digits[17];
    (void)snprintf(digits, sizeof digits, "%016" PRIx64, fingerprint);
    size_t mark = exposition_label(out, "version", version);
    exposition_put_by(out, name, help, "fingerprint", digits, value);
    exposition_drop_labels(out, mark);
}

static void put_ring(struct exposition *out, const struct pool_report *pool)
{
    put_by_ring(out, "ringway_ring_info",
                "The fleet file's version, and the fingerprint of the ring in force.",
                pool->pool->config->version, placement_fingerprint(pool->placement), 1);
    const struct ring_tally *rings = pool->stats.rings;
    for (size_t i = 0; i < RINGS_TALLIED && rings[i].fingerprint; i++)
        put_by_ring(out, "ringway_ring_requests_total", "Requests answered under each of the latest rings.",
                    rings[i].version, rings[i].fingerprint, rings[i].requests);
    exposition_put(out, "ringway_ring_memory_bytes", "Memory that the ring takes.",
                   placement_memory(pool->placement));
    exposition_put(out, "ringway_ring_build_seconds", "How long the ring took to build.",
                   placement_build_seconds(pool->placement));
}

static void put_connections(struct exposition *out, const struct pool_report *pool)
{
    exposition_put(out, "ringway_clients", "Open client connections.", pool->clients);
    exposition_put(out, "ringway_blocked_clients", "Clients that wait in a blocking command.",
                   pool->blocked_clients);
    exposition_put(out, "ringway_clients_accepted_total", "Client connections accepted.",
                   pool->stats.accepted);
    for (int reason = 0; reason < CLOSE_REASON_COUNT; reason++)
        exposition_put_by(out, "ringway_clients_closed_total",
                          "Client connections closed or turned away, by reason.", "reason",
                          close_reason_name(reason), pool->stats.closed[reason]);
    exposition_put(out, "ringway_received_bytes_total", "Bytes read from clients.",
                   pool->stats.bytes_received);
    exposition_put(out, "ringway_sent_bytes_total", "Bytes written to clients.", pool->stats.bytes_sent);
    exposition_put(out, "ringway_throttled_total", "Times that a client's input waited for limits.memory.",
                   pool->stats.throttled);
    exposition_put(out, "ringway_deferred_reads_total", "Reads sent again because their client was behind.",
                   pool->stats.deferred);
    exposition_put(out, "ringway_node_connections", "The workers' open connections to nodes.", pool->links);
    exposition_put(out, "ringway_dedicated_connections",
                   "Connections to nodes that are set aside for single clients.", pool->dedicated_links);
}

static void put_requests(struct exposition *out, const struct pool_report *pool)
{
    struct latency all = report_pool_latency(pool);
    exposition_put(out, "ringway_requests_total", "Requests answered.", latency_count(&all));
    for (int cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        exposition_put_by(out, "ringway_errors_total", "Requests answered with an error, by cause.", "cause",
                          error_cause_name(cause), pool->stats.errors[cause]);
    exposition_put(out, "ringway_hits_total", "Keys read that had a value.",
                   pool->stats.reads - pool->stats.misses);
    exposition_put(out, "ringway_misses_total", "Keys read that had none.", pool->stats.misses);

    for (size_t i = 0; i <= command_count(); i++) {
        const struct command_stats *command = &pool->stats.commands[i];
        if (latency_count(&command->latency) == 0 && command->errors == 0)
            continue;
        size_t mark = exposition_label(out, "command", i < command_count() ? command_at(i)->name : "other");
        exposition_put_histogram(out, "ringway_command_duration_seconds",
                                 "Time from reading a request to having its reply.", &command->latency, 1);
        exposition_put(out, "ringway_command_errors_total", "Requests answered with an error, by command.",
                       command->errors);
        exposition_drop_labels(out, mark);
    }
}

static void put_failover(struct exposition *out, const struct pool_report *pool)
{
    const struct outages *outages = &pool->pool->outages;
    exposition_put(out, "ringway_ejections_total", "Times that a node's keys went to stand-ins.",
                   outages->ejections);
    exposition_put(out, "ringway_retries_total", "Requests sent again after a cache node failed.",
                   pool->stats.retries);
    exposition_put(out, "ringway_hints_written_total", "Writes recorded on stand-ins.", pool->stats.hints);
    exposition_put(out, "ringway_hints_settled_total", "Hints settled for returning nodes.",
                   outages->hints_settled);
    exposition_put(out, "ringway_recovery_flushes_total", "Times that a returning node was emptied.",
                   outages->flushes);
}

static void put_resharding(struct exposition *out, const struct pool_report *report)
{
    const struct fleet_pool *pool = report->pool;
    const struct reshard *reshard = &pool->reshard;
    size_t disagreeing = 0;
    for (size_t i = 0; i < reshard->peers.count; i++)
        disagreeing += reshard->peers.items[i].file != placement_fingerprint(pool->plan->placement);
    exposition_put(out, "ringway_proxies", "Live proxies on the pool's nodes, this one included.",
                   reshard->peers.count);
    exposition_put(out, "ringway_proxies_disagreeing",
                   "Live proxies whose file has another ring than this one's.", disagreeing);
    exposition_put_by(out, "ringway_reshard_phase", "How far a change of ring has come.", "phase",
                      report_phase_name(pool), 1);
    exposition_put(out, "ringway_reshard_blocked", "1 while a proxy or a node holds a change of ring up.",
                   reshard_is_busy(pool) && reshard->waiting_for.length > 0);
    exposition_put(out, "ringway_reshard_progress_ratio", "The part of the move that is done; 0 outside one.",
                   reshard_share_done(reshard));
    exposition_put(out, "ringway_reshard_remaining_seconds",
                   "The move's time left; NaN when unknown, and 0 outside one.",
                   reshard->record.head.phase != RING_MOVING ? 0
                   : reshard_seconds_left(reshard) < 0       ? NAN
                                                             : reshard_seconds_left(reshard));
    exposition_put(out, "ringway_keys_moved_total", "Keys that this proxy has moved.",
                   report->stats.keys_moved);
}

static void put_node(struct exposition *out, const struct node_report *report)
{
    const struct fleet_node *node = report->node;
    exposition_put(out, "ringway_node_up", "1 when the node takes traffic.", node->state == NODE_UP);
    exposition_put(out, "ringway_node_ejected", "1 while stand-ins take the node's keys.",
                   node->state == NODE_EJECTED);
    exposition_put(out, "ringway_node_share_ratio", "The node's part of the keys that match no route.",
                   report->share);
    exposition_put(out, "ringway_node_connections_opened_total",
                   "Connections that workers opened to the node.", report->stats.connections_opened);
    exposition_put_histogram(out, "ringway_node_duration_seconds", "Time that the node took to answer.",
                             &report->stats.latency, NODE_BUCKET_STRIDE);
    for (int cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        if (cause <= CAUSE_TIMEOUT || report->stats.errors[cause] > 0)
            exposition_put_by(out, "ringway_node_errors_total", "Calls to the node that failed, by cause.",
                              "cause", error_cause_name(cause), report->stats.errors[cause]);
}

static void put_pool(struct exposition *out, const struct pool_report *pool)
{
    put_ring(out, pool);
    put_connections(out, pool);
    put_requests(out, pool);
    top_put_metrics(out, pool);
    put_failover(out, pool);
    put_resharding(out, pool);
    for (size_t i = 0; i < pool->node_count; i++) {
        size_t mark = exposition_label(out, "node", pool->nodes[i].node->name);
        put_node(out, &pool->nodes[i]);
        exposition_drop_labels(out, mark);
    }
}

void metrics_write(const struct report *report, struct text *document)
{
    struct exposition out = {0};
    put_process(&out, report);
    put_reloads(&out, &report->fleet->reloader);
    for (size_t i = 0; i < report->pool_count; i++) {
        size_t mark = exposition_label(&out, "pool", report->pools[i].pool->settings->name);
        put_pool(&out, &report->pools[i]);
        exposition_drop_labels(&out, mark);
    }
    exposition_finish(&out, document);
}
