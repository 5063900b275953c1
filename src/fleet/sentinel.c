#include "fleet/sentinel.h"

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "fleet/reply.h"
#include "fleet/server.h"

/* A promotion takes about a second. If the Sentinel that began one falls silent, trust the primary again. */
#define LONGEST_PROMOTION 10000

#define CHOSE_REPLICA "+selected-slave"
#define PROMOTED_REPLICA "+promoted-slave"
#define SWITCHED_PRIMARY "+switch-master"
#define GAVE_UP "-failover-abort-slave-timeout"

/* One Sentinel process, and what it last said. */
struct witness {
    struct sentinel *sentinel;
    struct server *server;
    struct remote *events;
    uint32_t events_incarnation;
    bool heard; /* it has answered or failed at least once */
    bool knows; /* the fields below hold its present opinion */
    int64_t epoch;
    struct address primary;
    struct config_addresses replicas;
    int64_t next_epoch; /* of the answer that is arriving; negative if it does not know the group */
};

struct sentinel {
    struct fleet_pool *pool;
    char *group;
    void (*on_change)(void *context);
    void *context;
    struct witness *witnesses;
    size_t witness_count;
    const struct witness *source; /* the last one that named `primary`; NULL before any has */
    struct address primary;
    int64_t epoch;
    uv_timer_t promotion; /* active while one is under way */
    struct text fault;
};

static bool names_primary(const struct witness *witness)
{
    return witness->sentinel->source && address_equals(&witness->primary, &witness->sentinel->primary);
}

static void weigh_opinions(struct sentinel *sentinel)
{
    const struct witness *best = NULL;
    bool all_know = true;
    for (size_t i = 0; i < sentinel->witness_count; i++) {
        const struct witness *each = &sentinel->witnesses[i];
        all_know &= each->knows;
        if (each->knows && (!best || each->epoch > best->epoch ||
                            (each->epoch == best->epoch && names_primary(each) && !names_primary(best))))
            best = each;
    }
    /* An older epoch comes from a Sentinel that was cut off, unless all say so: the group was set up anew. */
    if (best && !sentinel_is_asking(sentinel) && (best->epoch >= sentinel->epoch || all_know)) {
        if (!names_primary(best))
            uv_timer_stop(&sentinel->promotion);
        sentinel->source = best;
        sentinel->primary = best->primary;
        sentinel->epoch = best->epoch;
    }
    sentinel->on_change(sentinel->context);
}

static void lose_opinion(struct witness *witness, const char *cause)
{
    struct sentinel *sentinel = witness->sentinel;
    text_clear(&sentinel->fault);
    text_printf(&sentinel->fault, "no Sentinel names a primary for %s; %s: %.200s", sentinel->group,
                address_format(&witness->server->address).string, cause);
    if (witness->knows || !witness->heard)
        log_warning("sentinel_lost", "pool %s, group %s, Sentinel %s: %.200s", sentinel->pool->settings->name,
                    sentinel->group, address_format(&witness->server->address).string, cause);
    witness->heard = true;
    witness->knows = false;
    weigh_opinions(sentinel);
}

static bool read_address(const redisReply *host, const redisReply *port, struct address *address)
{
    struct span name = reply_text(host);
    int64_t number = 0;
    if (name.length == 0 || name.length >= sizeof address->host || memchr(name.data, '/', name.length) ||
        !span_to_integer(reply_text(port), &number) || number < 1 || number > UINT16_MAX)
        return false;
    *address = (struct address){.port = (uint16_t)number};
    memcpy(address->host, name.data, name.length);
    *address = address_canonical(address);
    return true;
}

static void on_epoch(void *context, const redisReply *reply)
{
    struct witness *witness = context;
    if (!span_to_integer(reply_text(reply_field(reply, "config-epoch")), &witness->next_epoch))
        witness->next_epoch = -1;
}

static void on_replicas(void *context, const redisReply *reply)
{
    struct config_addresses *replicas = &((struct witness *)context)->replicas;
    if (!reply)
        return;
    replicas->items = reallocate(replicas->items, reply_count(reply), sizeof *replicas->items);
    replicas->count = 0;
    for (size_t i = 0; i < reply_count(reply); i++) {
        const redisReply *replica = reply_element(reply, i);
        if (read_address(reply_field(replica, "ip"), reply_field(replica, "port"),
                         &replicas->items[replicas->count]))
            replicas->count++;
    }
}

static void on_primary(void *context, const redisReply *reply)
{
    struct witness *witness = context;
    if (!reply) {
        witness->heard = true;
        return;
    }
    if (witness->next_epoch < 0 ||
        !read_address(reply_element(reply, 0), reply_element(reply, 1), &witness->primary)) {
        lose_opinion(witness, reply_is_error(reply) ? reply->str : "it does not know the group");
        return;
    }
    witness->heard = true;
    witness->knows = true;
    witness->epoch = witness->next_epoch;
    weigh_opinions(witness->sentinel);
}

/* SENTINEL MASTER shows the new epoch with the old address until a failover has wholly ended, so the address
 * is asked for apart, and last: it is then at least as new as the epoch. */
static void ask(struct witness *witness)
{
    const struct sentinel *sentinel = witness->sentinel;
    struct remote *remote = server_remote(witness->server);
    if (!remote)
        return;
    remote_command(remote, on_epoch, witness, "SENTINEL MASTER %s", sentinel->group);
    if (sentinel->pool->settings->replica_reads.enabled)
        remote_command(remote, on_replicas, witness, "SENTINEL REPLICAS %s", sentinel->group);
    remote_command(remote, on_primary, witness, "SENTINEL GET-MASTER-ADDR-BY-NAME %s", sentinel->group);
}

static void on_promotion_overdue(uv_timer_t *promotion)
{
    weigh_opinions(promotion->data);
}

/* A switch is "group old-address new-address". Other events end in "@ group host port", or else are
 * "master group host port". */
static bool is_about_group(const struct sentinel *sentinel, struct span channel, struct span message)
{
    if (!span_equals(channel, SPAN(SWITCHED_PRIMARY))) {
        const char *at = memmem(message.data, message.length, " @ ", 3);
        if (at)
            message = span_after(message, (size_t)(at - message.data) + 3);
        else if (span_starts_with(message, SPAN("master ")))
            message = span_after(message, strlen("master "));
    }
    struct span group = span_of(sentinel->group);
    return span_starts_with(message, group) && span_starts_with(span_after(message, group.length), SPAN(" "));
}

static void on_event(void *context, struct span channel, struct span message)
{
    struct witness *witness = context;
    struct sentinel *sentinel = witness->sentinel;
    if (!is_about_group(sentinel, channel, message))
        return;
    if (span_equals(channel, SPAN(CHOSE_REPLICA)))
        uv_timer_start(&sentinel->promotion, on_promotion_overdue, LONGEST_PROMOTION, 0);
    else if (span_equals(channel, SPAN(GAVE_UP)))
        uv_timer_stop(&sentinel->promotion);
    ask(witness);
    weigh_opinions(sentinel);
}

static void stop_listening(void *context)
{
    struct witness *witness = context;
    remote_close(witness->events);
    witness->events = NULL;
}

static void listen_for_events(struct witness *witness)
{
    static const char *const channels[] = {CHOSE_REPLICA, PROMOTED_REPLICA, SWITCHED_PRIMARY, GAVE_UP};
    if (witness->events && witness->events_incarnation == witness->server->incarnation) {
        remote_command(witness->events, NULL, NULL, "PING"); /* or a dead connection would look quiet */
        return;
    }
    stop_listening(witness);
    witness->events_incarnation = witness->server->incarnation;
    witness->events = server_dial(
        witness->server, (struct remote_options){.timeout = witness->sentinel->pool->settings->health.timeout,
                                                 .on_failed = stop_listening,
                                                 .on_message = on_event,
                                                 .context = witness});
    for (size_t i = 0; i < COUNT_OF(channels); i++)
        remote_subscribe(witness->events, NULL, NULL, span_of(channels[i]));
}

static void on_probed(void *context)
{
    struct witness *witness = context;
    if (witness->server->passed) {
        listen_for_events(witness);
        ask(witness);
    } else {
        lose_opinion(witness, text_string(&witness->server->fault));
    }
}

struct sentinel *sentinel_open(struct fleet_pool *pool, const struct config_sentinel *settings,
                               void (*on_change)(void *context), void *context)
{
    struct sentinel *sentinel = allocate_zeroed(1, sizeof *sentinel);
    sentinel->pool = pool;
    sentinel->group = duplicate_string(settings->group);
    sentinel->on_change = on_change;
    sentinel->context = context;
    uv_timer_init(&pool->fleet->loop, &sentinel->promotion);
    sentinel->promotion.data = sentinel;
    sentinel->witness_count = settings->addresses.count;
    sentinel->witnesses = allocate_zeroed(sentinel->witness_count, sizeof *sentinel->witnesses);
    for (size_t i = 0; i < sentinel->witness_count; i++) {
        struct witness *witness = &sentinel->witnesses[i];
        witness->sentinel = sentinel;
        witness->server = server_open(pool, &(struct server_options){.kind = SERVER_SENTINEL,
                                                                     .address = &settings->addresses.items[i],
                                                                     .user = settings->user,
                                                                     .password = settings->password,
                                                                     .on_probed = on_probed,
                                                                     .context = witness});
    }
    return sentinel;
}

static void on_closed(uv_handle_t *promotion)
{
    struct sentinel *sentinel = promotion->data;
    text_free(&sentinel->fault);
    free(sentinel->witnesses);
    free(sentinel->group);
    free(sentinel);
}

void sentinel_close(struct sentinel *sentinel)
{
    if (!sentinel)
        return;
    for (size_t i = 0; i < sentinel->witness_count; i++) {
        stop_listening(&sentinel->witnesses[i]);
        server_close(sentinel->witnesses[i].server);
        free(sentinel->witnesses[i].replicas.items);
    }
    uv_close((uv_handle_t *)&sentinel->promotion, on_closed);
}

void sentinel_hurry(struct sentinel *sentinel)
{
    for (size_t i = 0; i < sentinel->witness_count; i++)
        if (sentinel->witnesses[i].server->passed)
            server_hurry(sentinel->witnesses[i].server);
}

const struct address *sentinel_primary(const struct sentinel *sentinel)
{
    return sentinel->source ? &sentinel->primary : NULL;
}

const struct config_addresses *sentinel_replicas(const struct sentinel *sentinel)
{
    return sentinel->source ? &sentinel->source->replicas : NULL;
}

bool sentinel_is_asking(const struct sentinel *sentinel)
{
    for (size_t i = 0; i < sentinel->witness_count; i++)
        if (!sentinel->witnesses[i].heard)
            return true;
    return false;
}

bool sentinel_is_failing_over(const struct sentinel *sentinel)
{
    return uv_is_active((const uv_handle_t *)&sentinel->promotion);
}

const char *sentinel_fault(const struct sentinel *sentinel)
{
    return sentinel->fault.length > 0 ? text_string(&sentinel->fault) : "no Sentinel has answered yet";
}
