/* PUBLISH, SPUBLISH and PUBSUB. */
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/gather.h"
#include "proxy/pubsub_hub.h"

/* A node counts the subscribers that share a link as one. This turns the number in its reply to `command`, a
 * whole PUBLISH or SPUBLISH frame, into the one for the client. */
static int64_t count_receivers(const struct pool *pool, struct span command, int64_t counted_by_node)
{
    if (counted_by_node == 0)
        return 0;
    const struct census_seat *seat = pool->hub->seat;
    value_next(&command);
    bool sharded = span_is_word(value_next(&command).string, "spublish");
    struct span channel = value_next(&command).string;
    if (sharded)
        return counted_by_node + census_surplus(seat, TOPIC_SHARD_CHANNEL, channel);
    return counted_by_node + census_surplus(seat, TOPIC_CHANNEL, channel) +
           census_surplus_of_patterns(seat, channel);
}

static void on_published(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    struct hub *hub = request->client->pool->hub;
    if (hub->latest_publish == request)
        hub->latest_publish = NULL;
    struct span rest = reply->bytes.span;
    struct value count = value_next(&rest);
    if (count.type != ':') {
        request_relay(request, reply);
        return;
    }
    char integer[RESP_HEADER_SIZE];
    int64_t receivers = count_receivers(request->client->pool, request->bytes.span, count.number);
    request_reply(request, (struct span){integer, resp_format_header(integer, ':', receivers)});
}

static void handle_publish(struct request *request, const struct invocation *invocation)
{
    struct span channel = invocation->argv[1];
    if (!pubsub_admit(request, TOPIC_CHANNEL, channel) || !pubsub_await(request, channel))
        return;
    struct node *node = pubsub_node_for(request->view, channel);
    /* A subscriber may act on the message by reading what this client wrote just before it. */
    struct hub *hub = request->client->pool->hub;
    bool follows_a_publish = hub->latest_publish && hub->latest_publish->next == request;
    if (request != request->client->first && !follows_a_publish && !request_run_alone(request))
        return;
    hub->latest_publish = request;
    request->call.on_reply = on_published;
    link_send(node_link(node, request->kind), request->bytes, &request->call);
}

static void merge_channels(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    size_t most = 0;
    for (size_t i = 0; i < gather->count; i++)
        most += gather->parts[i].reply.bytes.span.length / SPAN("$0\r\n\r\n").length;
    struct map_entry *entries = allocate_zeroed(most + 1, sizeof *entries);
    struct map names = {0};
    for (size_t i = 0; i < gather->count; i++) {
        struct span rest = gather->parts[i].reply.bytes.span;
        value_next(&rest);
        for (struct value name; (name = value_next(&rest)).type == '$';) {
            if (!channel_is_reserved(name.string) && !map_find(&names, name.string))
                map_insert(&names, &entries[names.count], name.string);
        }
    }
    struct text *reply = worker_text(gather->request->client->worker);
    resp_put_header(reply, '*', (int64_t)names.count);
    for (size_t i = 0; i < names.count; i++)
        resp_put_bulk(reply, entries[i].key);
    request_reply(gather->request, text_span(reply));
    map_clear(&names);
    free(entries);
}

static void handle_channels(struct request *request, const struct invocation *invocation)
{
    struct hub *hub = request->client->pool->hub;
    size_t count = hub_choose_nodes(hub, TOPIC_PATTERN, SPAN("*"));
    if (count == 0) {
        forward_to_any(request, invocation);
        return;
    }
    struct gather *gather = gather_new(request, count, 0, merge_channels);
    for (size_t i = 0; i < count; i++) {
        struct link *link = node_link(hub->chosen[i], request->kind);
        gather_send(gather, link, request->bytes);
    }
}

static void merge_counts(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct client *client = gather->request->client;
    enum topic_kind kind = *(enum topic_kind *)gather->extra;
    struct text *reply = worker_text(client->worker);
    resp_put_header(reply, '*', (int64_t)gather->count * 2);
    for (size_t i = 0; i < gather->count; i++) {
        struct span rest = gather->parts[i].reply.bytes.span;
        value_next(&rest);
        struct span name = value_next(&rest).string;
        int64_t count = channel_is_reserved(name) ? 0 : value_next(&rest).number;
        resp_put_bulk(reply, name);
        resp_put_header(reply, ':', count ? count + census_surplus(client->pool->hub->seat, kind, name) : 0);
    }
    request_reply(gather->request, text_span(reply));
}

static void handle_numsub(struct request *request, const struct invocation *invocation)
{
    if (invocation->argc == 2) {
        request_reply(request, SPAN("*0\r\n"));
        return;
    }
    if (!hub_await_workers(request->client->pool->hub, request))
        return;
    const struct span *argv = invocation->argv;
    struct gather *gather = gather_new(request, invocation->argc - 2, sizeof(enum topic_kind), merge_counts);
    *(enum topic_kind *)gather->extra = span_is_word(argv[1], "numsub") ? TOPIC_CHANNEL : TOPIC_SHARD_CHANNEL;
    for (size_t i = 2; i < invocation->argc; i++) {
        struct link *link = node_link(pubsub_node_for(request->view, argv[i]), request->kind);
        struct text *command = worker_text(request->client->worker);
        resp_put_command(command, 3, (struct span[]){argv[0], argv[1], argv[i]});
        gather_send(gather, link, bytes_of(text_span(command)));
    }
}

const struct feature publish_feature = {
    .bindings =
        (const struct binding[]){
            {"publish", handle_publish},
            {"spublish", handle_publish},
            {"pubsub|channels", handle_channels},
            {"pubsub|shardchannels", handle_channels},
            {"pubsub|numsub", handle_numsub},
            {"pubsub|shardnumsub", handle_numsub},
            {"pubsub|numpat", forward_to_any}, /* every pattern is on every node */
            {0},
        },
};
