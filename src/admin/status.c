#include "admin/status.h"

#include "routing/placement_parts.h"
#include "routing/way.h"

#include <inttypes.h>
#include <unistd.h>

#define RING_SAMPLE_BITS 9
#define OWNERS_EXPLAINED 3

json_t *status_string(const char *string)
{
    if (!string)
        return json_null();
    json_t *value = json_string(string);
    if (value)
        return value;
    struct text escaped = {0};
    text_append_escaped(&escaped, span_of(string));
    value = json_string(text_string(&escaped));
    text_free(&escaped);
    return value;
}

static int append_piece(const char *piece, size_t length, void *document)
{
    text_append(document, (struct span){piece, length});
    return 0;
}

void status_write(json_t *value, struct text *document)
{
    REQUIRE(json_dump_callback(value, append_piece, document, JSON_COMPACT | JSON_REAL_PRECISION(12)) == 0);
    text_append(document, SPAN("\n"));
    json_decref(value);
}

static void set(json_t *object, const char *name, json_t *value)
{
    REQUIRE(json_object_set_new_nocheck(object, name, value) == 0);
}

static json_t *count_of(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *address_of(const struct address *address)
{
    return status_string(address_format(address).string);
}

json_t *status_fingerprint(uint64_t fingerprint)
{
    return json_sprintf("%016" PRIx64, fingerprint);
}

static void set_traffic(json_t *object, const struct latency *latency, const uint64_t errors[CAUSE_COUNT])
{
    set(object, "requests", count_of(latency_count(latency)));
    set(object, "request_seconds", json_real((double)latency->total_nanoseconds / 1e9));
    set(object, "errors", count_of(report_error_count(errors)));
}

static json_t *describe_health(const struct fleet_node *node)
{
    json_t *object = json_object();
    set(object, "name", status_string(node->name));
    set(object, "address", node->primary ? address_of(&node->primary->address) : json_null());
    set(object, "state", json_string(report_state_name(node->state)));
    if (node->state != NODE_UP)
        set(object, "fault", status_string(fleet_node_fault(node)));
    if (node->replicas.reader)
        set(object, "reads_from", address_of(&node->replicas.reader->address));
    return object;
}

static json_t *describe_node(const struct node_report *report)
{
    const struct config_node *settings = report->node->settings;
    json_t *labels = json_array();
    for (size_t i = 0; i < settings->labels.count; i++)
        json_array_append_new(labels, status_string(settings->labels.items[i]));
    json_t *object = describe_health(report->node);
    if (!report->node->in_file)
        set(object, "role", json_string(report->node->forgotten ? "forgotten" : "leaving"));
    else if (!report->on_ring)
        set(object, "role", json_string("joining"));
    set(object, "labels", labels);
    set(object, "weight", json_real((double)settings->weight / RING_WEIGHT_UNIT));
    set(object, "share", json_real(report->share));
    set(object, "redis_version", status_string(report->node->seen.version));
    set_traffic(object, &report->stats.latency, report->stats.errors);
    return object;
}

/* The owners of evenly spaced hashes, as indexes into the pool's nodes. */
static json_t *sample_ring(const struct pool_report *pool)
{
    const struct ring *ring = pool->placement->table->unrouted.ring;
    json_t *owners = json_array();
    for (uint64_t i = 0; i < 1 << RING_SAMPLE_BITS; i++)
        json_array_append_new(owners,
                              json_integer(pool->places[ring_owner_at(ring, i << (64 - RING_SAMPLE_BITS))]));
    return owners;
}

static json_t *describe_ring(const struct pool_report *pool, enum status_audience audience)
{
    const struct config_layout *layout = placement_layout(pool->placement);
    json_t *ring = json_object();
    set(ring, "algorithm", json_string(config_algorithm_names[layout->ring.algorithm]));
    set(ring, "fingerprint", status_fingerprint(placement_fingerprint(pool->placement)));
    set(ring, "memory_bytes", count_of(placement_memory(pool->placement)));
    set(ring, "build_seconds", json_real(placement_build_seconds(pool->placement)));
    if (layout->rollout.next)
        set(ring, "rollout_percent", json_real(layout->rollout.basis_points / 100.0));
    if (audience == STATUS_FOR_ANYONE)
        set(ring, "owners", sample_ring(pool));
    return ring;
}

static json_t *describe_proxies(const struct fleet_pool *pool)
{
    const struct peers *peers = &pool->reshard.peers;
    json_t *proxies = json_array();
    for (size_t i = 0; i < peers->count; i++) {
        const struct peer *peer = &peers->items[i];
        json_t *object = json_object();
        set(object, "name", status_string(peer->process));
        set(object, "version", status_string(peer->version));
        set(object, "fingerprint", status_fingerprint(peer->file));
        set(object, "self", json_boolean(peer->id == pool->fleet->proxy_id));
        set(object, "agrees", json_boolean(peer->file == placement_fingerprint(pool->plan->placement)));
        json_array_append_new(proxies, object);
    }
    return proxies;
}

static json_t *describe_change(const struct fleet_pool *pool, enum status_audience audience)
{
    const struct reshard *reshard = &pool->reshard;
    const struct ring_head *head = &reshard->record.head;
    json_t *object = json_object();
    set(object, "phase", json_string(report_phase_name(pool)));
    set(object, "from", status_fingerprint(head->from));
    set(object, "to",
        status_fingerprint(head->phase == RING_STABLE ? placement_fingerprint(pool->plan->placement)
                                                      : head->to));
    struct text reason = {0};
    text_append(&reason, audience == STATUS_FOR_ANYONE ? reshard_public_reason(&reshard->waiting_for)
                                                       : text_span(&reshard->waiting_for));
    if (reason.length > 0)
        set(object, "waiting_for", status_string(text_string(&reason)));
    text_free(&reason);
    set(object, "progress", json_real(reshard_share_done(reshard)));
    set(object, "keys_moved", count_of(reshard->progress.moved));
    set(object, "keys_per_second", json_real(reshard_keys_per_second(reshard)));
    if (reshard_seconds_left(reshard) >= 0)
        set(object, "seconds_left", json_real(reshard_seconds_left(reshard)));
    return object;
}

static json_t *describe_failover(const struct pool_report *pool)
{
    json_t *object = json_object();
    set(object, "ejections", count_of(pool->pool->outages.ejections));
    set(object, "hints_written", count_of(pool->stats.hints));
    set(object, "hints_settled", count_of(pool->pool->outages.hints_settled));
    set(object, "flushes", count_of(pool->pool->outages.flushes));
    return object;
}

static json_t *describe_pool(const struct pool_report *pool, enum status_audience audience)
{
    const struct config_pool *settings = pool->pool->settings;
    json_t *listen = json_array();
    for (size_t i = 0; i < settings->listen.count; i++)
        json_array_append_new(listen, address_of(&settings->listen.items[i]));
    json_t *nodes = json_array();
    for (size_t i = 0; i < pool->node_count; i++)
        json_array_append_new(nodes, describe_node(&pool->nodes[i]));
    struct latency latency = report_pool_latency(pool);

    json_t *object = json_object();
    set(object, "name", status_string(settings->name));
    set(object, "mode", json_string(config_mode_names[settings->mode]));
    set(object, "listen", listen);
    set(object, "clients", count_of(pool->clients));
    set_traffic(object, &latency, pool->stats.errors);
    set(object, "hits", count_of(pool->stats.reads - pool->stats.misses));
    set(object, "misses", count_of(pool->stats.misses));
    set(object, "ring", describe_ring(pool, audience));
    if (settings->mode == MODE_CACHE)
        set(object, "failover", describe_failover(pool));
    if (reshard_is_busy(pool->pool))
        set(object, "change", describe_change(pool->pool, audience));
    set(object, "proxies", describe_proxies(pool->pool));
    set(object, "nodes", nodes);
    return object;
}

static json_t *describe_reloads(const struct reloader *reloader, enum status_audience audience)
{
    json_t *object = json_object();
    set(object, "applied", count_of(reloader->applied));
    set(object, "failed", count_of(reloader->failed));
    set(object, "last_failed", json_boolean(reloader->failure.length > 0));
    if (reloader->failure.length > 0 && audience == STATUS_FOR_OWNER)
        set(object, "error", status_string(text_string(&reloader->failure)));
    return object;
}

json_t *status_of_daemon(const struct report *report, enum status_audience audience)
{
    const struct fleet *fleet = report->fleet;
    json_t *pools = json_array();
    for (size_t i = 0; i < report->pool_count; i++)
        json_array_append_new(pools, describe_pool(&report->pools[i], audience));

    json_t *object = json_object();
    set(object, "ringway", json_string(RINGWAY_VERSION));
    set(object, "version", status_string(fleet->plan->config->version));
    set(object, "pid", json_integer(getpid()));
    set(object, "workers", json_integer(fleet->plan->workers));
    set(object, "uptime_seconds", json_real(report->uptime));
    set(object, "cpu_seconds", json_real(report->cpu_seconds));
    set(object, "resident_bytes", count_of(report->resident_bytes));
    const char *unreadiness = report_unreadiness(fleet);
    set(object, "ready", json_boolean(!unreadiness));
    if (unreadiness)
        set(object, "fault", json_string(unreadiness));
    set(object, "reloads", describe_reloads(&fleet->reloader, audience));
    set(object, "pools", pools);
    return object;
}

static json_t *describe_owner(const struct fleet_pool *pool, uint32_t number)
{
    const char *name = pool->route->nodes[number].settings->name;
    const struct fleet_node *node = fleet_pool_find_node(pool, name);
    return node ? describe_health(node)
                : json_pack("{s:o,s:s}", "name", status_string(name), "state", "removed");
}

json_t *status_of_key(const struct fleet_pool *pool, struct span key)
{
    json_t *object = json_object();
    set(object, "pool", status_string(pool->settings->name));
    const struct pool_route *route = pool->route;
    if (!route) {
        set(object, "node", json_null());
        set(object, "why", json_string("the pool is starting"));
        return object;
    }
    struct way way = way_find(route, key);
    const struct node_route *serving = &route->nodes[way.node];
    set(object, "node", status_string(serving->state == NODE_UP ? serving->settings->name : NULL));
    set(object, "held", json_boolean(way.held));
    set(object, "stand_in", json_boolean(way.skipped_count > 0));
    if (way.source != NO_NODE)
        set(object, "moves_from", describe_owner(pool, way.source));

    struct text why = {0};
    placement_explain(route->placement, key, &why);
    set(object, "why", status_string(text_string(&why)));
    text_free(&why);
    set(object, "fingerprint", status_fingerprint(placement_fingerprint(route->placement)));
    set(object, "phase", json_string(report_phase_name(pool)));

    uint32_t numbers[MOST_FAILOVER_DEPTH + 1];
    size_t count =
        placement_owners(route->placement, key, numbers, GREATER(OWNERS_EXPLAINED, way.skipped_count + 1));
    json_t *owners = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(owners, describe_owner(pool, numbers[i]));
    set(object, "owners", owners);
    return object;
}
