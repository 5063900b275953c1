/* INFO: the pool as if it were one Redis, and a section about the proxy. */
#include "resp/info.h"
#include "proxy/feature.h"
#include "proxy/keyspace.h"
#include "proxy/survey.h"

#include <inttypes.h>
#include <unistd.h>

struct info {
    struct survey survey;
    unsigned sections;
    uint64_t clients, blocked_clients, accepted, commands, bytes_received, bytes_sent;
    const struct gather *gather; /* each node's INFO, among its keyspace_parts */
};

/* Empty for a node that did not answer. */
static struct span text_of_node(const struct info *info, size_t node)
{
    struct span reply = info->gather->parts[KEYSPACE_PARTS * node + KEYSPACE_REPLY].reply.bytes.span;
    return reply.data[0] == '$' ? value_next(&reply).string : SPAN("");
}

static size_t node_count(const struct info *info)
{
    return info->gather->count / KEYSPACE_PARTS;
}

struct summary {
    int64_t sum, least;
};

static struct summary summarise(const struct info *info, const char *field)
{
    struct summary summary = {0, INT64_MAX};
    for (size_t node = 0; node < node_count(info); node++) {
        int64_t number = 0;
        if (span_to_integer(info_field(text_of_node(info, node), field), &number) && number >= 0 &&
            number <= INT64_MAX - summary.sum)
            summary = (struct summary){summary.sum + number, LESSER(summary.least, number)};
    }
    return summary.least == INT64_MAX ? (struct summary){0} : summary;
}

static void put_sum(const struct info *info, const char *field, struct text *out)
{
    text_printf(out, "%s:%" PRId64 "\r\n", field, summarise(info, field).sum);
}

static void put_size(const char *field, int64_t bytes, struct text *out)
{
    double scaled = (double)bytes;
    const char *unit = "BKMGTPE";
    for (; scaled >= 1024; unit++)
        scaled /= 1024;
    text_printf(out, "%s:%" PRId64 "\r\n%s_human:%.*f%c\r\n", field, bytes, field, *unit == 'B' ? 0 : 2,
                scaled, *unit);
}

static void put_server(const struct info *info, struct text *out)
{
    const struct request *request = info->survey.request;
    const struct worker *worker = request->client->worker;
    uint64_t uptime = (worker->now - workers_at(worker->workers, 0)->started_at) / MILLISECONDS(1000);
    text_printf(out,
                "redis_version:%s\r\nredis_mode:standalone\r\nos:Linux\r\narch_bits:%zu\r\nprocess_id:%d\r\n"
                "tcp_port:%u\r\nuptime_in_seconds:%" PRIu64 "\r\nuptime_in_days:%" PRIu64 "\r\n",
                view_redis_version(request->view), sizeof(void *) * 8, getpid(),
                request->view->settings->listen.items[0].port, uptime, uptime / 86400);
}

static void put_clients(const struct info *info, struct text *out)
{
    text_printf(out, "connected_clients:%" PRIu64 "\r\nmaxclients:%u\r\nblocked_clients:%" PRIu64 "\r\n",
                info->clients, info->survey.request->view->route->config->limits.clients,
                info->blocked_clients);
}

static void put_memory(const struct info *info, struct text *out)
{
    static const char *const sizes[] = {"used_memory", "used_memory_rss", "used_memory_peak"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        put_size(sizes[i], summarise(info, sizes[i]).sum, out);
    struct summary most = summarise(info, "maxmemory");
    put_size("maxmemory", most.least == 0 ? 0 : most.sum, out);

    /* Job queues check this to learn whether keys can vanish, so one node that evicts speaks for all. */
    struct span policy = SPAN("noeviction");
    for (size_t node = 0; node < node_count(info) && span_equals(policy, SPAN("noeviction")); node++) {
        struct span own = info_field(text_of_node(info, node), "maxmemory_policy");
        policy = own.length ? own : policy;
    }
    text_printf(out, "maxmemory_policy:%.*s\r\n", (int)policy.length, policy.data);
}

/* Clients wait while this is 1, so one node that loads must not stop those that use the others. */
static void put_persistence(const struct info *info, struct text *out)
{
    text_printf(out, "loading:%" PRId64 "\r\n", summarise(info, "loading").least);
}

static void put_stats(const struct info *info, struct text *out)
{
    text_printf(out,
                "total_connections_received:%" PRIu64 "\r\ntotal_commands_processed:%" PRIu64
                "\r\ntotal_net_input_bytes:%" PRIu64 "\r\ntotal_net_output_bytes:%" PRIu64 "\r\n",
                info->accepted, info->commands, info->bytes_received, info->bytes_sent);
    static const char *const sums[] = {"instantaneous_ops_per_sec", "expired_keys", "evicted_keys",
                                       "keyspace_hits", "keyspace_misses"};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        put_sum(info, sums[i], out);
}

static void put_replication(const struct info *info, struct text *out)
{
    (void)info;
    text_append(out, SPAN("role:master\r\nconnected_slaves:0\r\n"));
}

static void put_cluster(const struct info *info, struct text *out)
{
    (void)info;
    text_append(out, SPAN("cluster_enabled:0\r\n"));
}

struct database {
    int64_t number, keys, expires;
    double total_ttl;
};

/* Keeps them in order of number. */
static struct database *database_numbered(struct database **databases, size_t *count, int64_t number)
{
    size_t at = 0;
    while (at < *count && (*databases)[at].number < number)
        at++;
    if (at == *count || (*databases)[at].number != number) {
        *databases = reallocate(*databases, *count + 1, sizeof **databases);
        memmove(*databases + at + 1, *databases + at, ((*count)++ - at) * sizeof **databases);
        (*databases)[at] = (struct database){.number = number};
    }
    return *databases + at;
}

static void put_keyspace(const struct info *info, struct text *out)
{
    int64_t only = info->survey.request->view->settings->database;
    struct database *databases = NULL;
    size_t count = 0;
    for (size_t node = 0; node < node_count(info); node++) {
        struct span rest = text_of_node(info, node);
        for (struct info_database own; info_next_database(&rest, &own);) {
            if (only && own.number != only)
                continue;
            struct database *database = database_numbered(&databases, &count, own.number - only);
            if (own.number == only) {
                own.keys -= gather_integer(info->gather, KEYSPACE_PARTS * node + KEYSPACE_RECORDS);
                own.expires -= gather_integer(info->gather, KEYSPACE_PARTS * node + KEYSPACE_COPIES);
            }
            database->keys += own.keys;
            database->expires += own.expires;
            database->total_ttl += (double)own.average_ttl * (double)own.expires;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct database *database = &databases[i];
        if (database->keys > 0)
            text_printf(out, "db%" PRId64 ":keys=%" PRId64 ",expires=%" PRId64 ",avg_ttl=%.0f\r\n",
                        database->number, database->keys, database->expires,
                        database->expires ? database->total_ttl / (double)database->expires : 0);
    }
    free(databases);
}

static void put_escaped(const char *field, const char *value, struct text *out)
{
    text_printf(out, "%s:", field);
    text_append_escaped(out, span_of(value));
    text_append(out, SPAN("\r\n"));
}

static void put_ringway(const struct info *info, struct text *out)
{
    const struct view *view = info->survey.request->view;
    uint32_t up = 0;
    for (uint32_t i = 0; i < view->node_count; i++)
        up += view->route->nodes[i].state == NODE_UP;
    put_escaped("ringway_version", RINGWAY_VERSION, out);
    put_escaped("fleet_version", view->route->config->version, out);
    put_escaped("pool", view->settings->name, out);
    text_printf(out, "pool_mode:%s\r\nring_fingerprint:%016" PRIx64 "\r\nnodes:%u\r\nnodes_up:%u\r\n",
                config_mode_names[view->settings->mode], placement_fingerprint(view->placement),
                view->node_count, up);
    text_append(out, text_span(&view->pool->ring_info));
}

static const struct {
    const char *title;
    void (*put)(const struct info *info, struct text *out);
} sections[] = {
    {"Server", put_server},           {"Clients", put_clients}, {"Memory", put_memory},
    {"Persistence", put_persistence}, {"Stats", put_stats},     {"Replication", put_replication},
    {"Cluster", put_cluster},         {"Ringway", put_ringway}, {"Keyspace", put_keyspace},
};

static void reply(struct gather *gather)
{
    struct info *info = gather->extra;
    info->gather = gather;
    struct text text = {0};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (info->sections & (1U << i)) {
            text_printf(&text, "%s# %s\r\n", text.length ? "\r\n" : "", sections[i].title);
            sections[i].put(info, &text);
        }
    }
    request_reply_verbatim(gather->request, text_span(&text));
    text_free(&text);
}

static void ask_nodes(struct survey *survey)
{
    struct info *info = CONTAINER_OF(survey, struct info, survey);
    struct gather *gather = keyspace_gather_with_records(survey->request, (struct link_kind){0},
                                                         SPAN("*1\r\n$4\r\nINFO\r\n"), sizeof *info, reply);
    *(struct info *)gather->extra = *info;
    free(info);
}

static void count_pool(struct survey *survey, struct pool *pool)
{
    struct info *info = CONTAINER_OF(survey, struct info, survey);
    info->clients += pool->open_clients;
    info->blocked_clients += pool->blocked_clients;
    info->accepted += pool->stats.accepted;
    info->bytes_received += pool->stats.bytes_received;
    info->bytes_sent += pool->stats.bytes_sent;
    for (size_t i = 0; i <= command_count(); i++)
        info->commands += latency_count(&pool->stats.commands[i].latency);
}

static void handle_info(struct request *request, const struct invocation *invocation)
{
    if (!request_run_alone(request))
        return;
    struct info *info = allocate_zeroed(1, sizeof *info);
    info->survey = (struct survey){.on_pool = count_pool, .on_done = ask_nodes};
    info->sections = invocation->argc == 1 ? ~0U : 0;
    for (size_t i = 1; i < invocation->argc; i++) {
        struct span word = invocation->argv[i];
        bool all =
            span_is_word(word, "all") || span_is_word(word, "default") || span_is_word(word, "everything");
        for (size_t section = 0; section < COUNT_OF(sections); section++)
            info->sections |= (unsigned)(all || span_is_word(word, sections[section].title)) << section;
    }
    survey_start(&info->survey, request);
}

const struct feature info_feature = {
    .bindings = (const struct binding[]){{"info", handle_info}, {0}},
};
