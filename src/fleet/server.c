#include "fleet/server.h"

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "fleet/reply.h"

#include <stdio.h>

/* How old a name's addresses may be while its server is in trouble. */
#define SUSPECT_NAME_AGE 500

/* A look-up may wait behind those of a whole fleet, so it gets longer than a reply does. */
#define LOOKUP_PATIENCE 1500

static void probe(struct server *server);

static uint64_t now(const struct server *server)
{
    return uv_now(server->timer.loop);
}

static void on_probe_due(uv_timer_t *timer)
{
    probe(timer->data);
}

static struct endpoint with_tls(const struct server *server, struct endpoint endpoint)
{
    const char *name = server->pool->settings->node_tls.server_name;
    endpoint.tls = server->pool->plan->node_tls;
    (void)snprintf(endpoint.server_name, sizeof endpoint.server_name, "%s",
                   name ? name : server->address.host);
    return endpoint;
}

static struct remote *dial(const struct server *server, struct endpoint endpoint,
                           struct remote_options options)
{
    options.user = server->user;
    options.password = server->password;
    options.database = server->kind == SERVER_SENTINEL ? 0 : server->pool->settings->database;
    endpoint = with_tls(server, endpoint);
    return remote_open(server->timer.loop, &endpoint, &options);
}

static void hang_up(struct server *server)
{
    struct remote *remote = server->remote;
    server->remote = NULL;
    server->answered = false;
    remote_close(remote);
}

static size_t address_count(const struct server *server)
{
    return server->name.host ? host_address_count(&server->name) : 1;
}

/* The candidate's place among the name's addresses, or their count if it is not one of them. */
static size_t candidate_index(const struct server *server)
{
    size_t count = host_address_count(&server->name);
    for (size_t i = 0; i < count; i++) {
        struct endpoint each;
        host_address(&server->name, i, &each);
        if (endpoint_same_socket(&each, &server->candidate))
            return i;
    }
    return count;
}

static void try_next_address(struct server *server)
{
    size_t count = address_count(server);
    if (count < 2)
        return;
    hang_up(server);
    host_address(&server->name, (candidate_index(server) + 1) % count, &server->candidate);
}

static void refresh_name(struct server *server, bool suspect)
{
    uint32_t interval = server->pool->settings->health.dns_interval;
    if (server->name.host)
        host_refresh(&server->name, suspect ? LESSER(interval, SUSPECT_NAME_AGE) : interval);
}

static void conclude(struct server *server, enum probe_result result)
{
    const struct config_pool *settings = server->pool->settings;
    const struct health_policy policy = {
        .interval = settings->health.interval,
        .timeout = settings->health.timeout,
        .window = settings->health.window,
        .max_backoff = settings->health.max_backoff,
        .failures = settings->health.failures,
        .successes = settings->health.successes,
    };
    server->probing = false;
    server->addresses_tried = 0;
    server->passed = result == PROBE_PASSED;
    uint32_t delay = health_record(&server->health, &policy, result, now(server));
    if (result == PROBE_FAILED && server_is_up(server)) /* a timeout was pause enough */
        delay -= (uint32_t)LESSER(delay, now(server) - server->probed_at);
    uv_timer_start(&server->timer, on_probe_due, delay, 0);

    if (server->passed && !endpoint_same_socket(&server->proven, &server->candidate)) {
        if (server->proven.length > 0)
            log_info("address_changed", "%s is now at %s", address_format(&server->address).string,
                     endpoint_format(&server->candidate).string);
        server->proven = server->candidate;
        server->incarnation = fleet_new_id(server->pool->fleet);
    }
    if (result == PROBE_FAILED || result == PROBE_UNFIT)
        refresh_name(server, true);
    server->on_probed(server->context);
}

static void set_fault(struct server *server, const char *prefix, const char *cause)
{
    text_clear(&server->fault);
    text_printf(&server->fault, "%s%.200s", prefix, cause);
}

static void on_remote_failed(void *context)
{
    struct server *server = context;
    enum remote_fault fault = remote_fault(server->remote);
    bool answered = server->answered;
    if (server->probing)
        set_fault(server, "", remote_error(server->remote));
    hang_up(server);
    if (fault == REMOTE_BROKEN && answered && server->on_broken)
        server->on_broken(server->context);

    if (!server->probing) {
        /* An idle connection may close for innocent reasons, so only the probe that follows counts. */
        if (server->passed)
            server_hurry(server);
    } else if (fault == REMOTE_OUR_FAULT) {
        log_warning("probe_skipped", "cannot probe %s: %s", address_format(&server->address).string,
                    text_string(&server->fault));
        conclude(server, PROBE_SKIPPED);
    } else if (fault == REMOTE_BROKEN && !answered && ++server->addresses_tried < address_count(server)) {
        try_next_address(server);
        probe(server);
    } else {
        /* Another address may be another process, which one slow reply is no reason to move to. */
        if (!server_is_up(server) || (fault == REMOTE_BROKEN && !answered))
            try_next_address(server);
        conclude(server, fault == REMOTE_REJECTED ? PROBE_UNFIT : PROBE_FAILED);
    }
}

static void copy_field(char *into, size_t size, const redisReply *info, const char *name)
{
    struct span value = reply_info_field(info, name);
    (void)snprintf(into, size, "%.*s", (int)LESSER(value.length, size), value.data);
}

static void on_server_info(void *context, const redisReply *reply)
{
    struct server_facts *facts = &((struct server *)context)->facts;
    if (!reply || reply_is_error(reply))
        return;
    copy_field(facts->version, sizeof facts->version, reply, "redis_version");
    facts->version[strspn(facts->version, "0123456789.")] = '\0';
    copy_field(facts->run_id, sizeof facts->run_id, reply, "run_id");
}

static void on_replication_info(void *context, const redisReply *reply)
{
    struct server *server = context;
    struct server_facts *facts = &server->facts;
    if (!reply)
        return;
    facts->is_primary = span_equals(reply_info_field(reply, "role"), SPAN("master"));
    facts->is_linked = span_equals(reply_info_field(reply, "master_link_status"), SPAN("up"));
    copy_field(facts->replication_id, sizeof facts->replication_id, reply, "master_replid");
    const char *offset = facts->is_primary ? "master_repl_offset" : "slave_repl_offset";
    if (!span_to_integer(reply_info_field(reply, offset), &facts->offset))
        facts->offset = 0;
    facts->offset_read_at = now(server);
}

static void on_pong(void *context, const redisReply *reply)
{
    struct server *server = context;
    if (!reply)
        return;
    server->answered = true;
    if (reply_says_not_ready(reply)) {
        set_fault(server, "not ready: ", reply->str);
        conclude(server, PROBE_UNFIT);
    } else if (server->kind == SERVER_ELECTED && !server->facts.is_primary) {
        set_fault(server, "", "Sentinel names it, but its INFO does not say role:master");
        conclude(server, PROBE_UNFIT);
    } else {
        conclude(server, PROBE_PASSED);
    }
}

static void fail_unresolved(struct server *server)
{
    const char *error = host_error(&server->name);
    set_fault(server, "cannot resolve its name: ", error ? error : "no answer yet");
    conclude(server, PROBE_FAILED);
}

static void on_lookup_overdue(uv_timer_t *timer)
{
    fail_unresolved(timer->data);
}

static void on_looked_up(struct host_watch *name)
{
    struct server *server = CONTAINER_OF(name, struct server, name);
    size_t count = host_address_count(name);
    if (count == 0) {
        if (server->probing)
            fail_unresolved(server);
    } else if (candidate_index(server) == count) {
        hang_up(server);
        host_address(name, 0, &server->candidate);
        server->addresses_tried = 0;
        probe(server);
    } else if (host_error(name)) {
        log_warning("resolve_failed", "%s keeps its last addresses: %s", server->address.host,
                    host_error(name));
    }
}

static void probe(struct server *server)
{
    const struct config_pool *settings = server->pool->settings;
    uv_timer_stop(&server->timer);
    server->probing = true;
    server->probed_at = now(server);
    refresh_name(server, !server->passed);
    if (server->candidate.length == 0) {
        uv_timer_start(&server->timer, on_lookup_overdue, LOOKUP_PATIENCE, 0);
        return;
    }

    /* A restart ends the connection, so once it is answering the server's identity need not be read again. */
    bool identified = server->answered && server->passed;
    if (!server->remote)
        server->remote =
            dial(server, server->candidate,
                 (struct remote_options){
                     .timeout = settings->health.timeout, .on_failed = on_remote_failed, .context = server});
    remote_set_timeout(server->remote, settings->health.timeout);
    if (server->kind != SERVER_SENTINEL) {
        if (!identified)
            remote_command(server->remote, on_server_info, server, "INFO server");
        if (server->kind == SERVER_ELECTED || settings->replica_reads.enabled)
            remote_command(server->remote, on_replication_info, server, "INFO replication");
    }
    remote_command(server->remote, on_pong, server, "PING");
}

struct server *server_open(struct fleet_pool *pool, const struct server_options *options)
{
    struct server *server = allocate_zeroed(1, sizeof *server);
    server->pool = pool;
    server->kind = options->kind;
    server->address = *options->address;
    server->user = options->user ? duplicate_string(options->user) : NULL;
    server->password = options->password ? duplicate_string(options->password) : NULL;
    server->on_probed = options->on_probed;
    server->context = options->context;
    server->incarnation = fleet_new_id(pool->fleet);
    server->health.random = (uint32_t)uv_hrtime() * 2654435761U;

    if (!endpoint_from_literal(&server->candidate, &server->address)) {
        host_watch_begin(&server->name, &pool->fleet->resolver, &server->address, on_looked_up);
        if (host_address_count(&server->name) > 0)
            host_address(&server->name, 0, &server->candidate);
    }
    uv_timer_init(&pool->fleet->loop, &server->timer);
    server->timer.data = server;
    uv_timer_start(&server->timer, on_probe_due, 0, 0);
    return server;
}

static void on_closed(uv_handle_t *timer)
{
    struct server *server = timer->data;
    text_free(&server->fault);
    free(server->user);
    free(server->password);
    free(server);
}

void server_close(struct server *server)
{
    if (!server)
        return;
    hang_up(server);
    if (server->name.host)
        host_watch_end(&server->name);
    uv_close((uv_handle_t *)&server->timer, on_closed);
}

void server_hurry(struct server *server)
{
    refresh_name(server, true);
    if (server->probing)
        return;
    uint64_t waited = now(server) - server->probed_at;
    uint64_t delay = waited < HEALTH_RETRY ? HEALTH_RETRY - waited : 0;
    if (delay < uv_timer_get_due_in(&server->timer))
        uv_timer_start(&server->timer, on_probe_due, delay, 0);
}

struct endpoint server_endpoint(const struct server *server)
{
    return with_tls(server, server->proven);
}

struct remote *server_remote(const struct server *server)
{
    return server->passed && server->answered ? server->remote : NULL;
}

struct remote *server_dial(const struct server *server, struct remote_options options)
{
    return dial(server, server->proven, options);
}
