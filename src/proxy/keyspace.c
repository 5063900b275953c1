#include "proxy/keyspace.h"

#include "proxy/access.h"
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "routing/records.h"

size_t keyspace_copy_visible(const struct client *client, struct span *rest, struct text *out)
{
    size_t visible = 0;
    for (int64_t left = value_next(rest).number; left > 0 && rest->length; left--) {
        const char *start = rest->data;
        if (access_shows_key(client, value_next(rest).string)) {
            text_append(out, (struct span){start, (size_t)(rest->data - start)});
            visible++;
        }
    }
    return visible;
}

static void merge_keys(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct text keys = {0};
    size_t count = 0;
    for (size_t i = 0; i < gather->count; i++) {
        struct span rest = gather->parts[i].reply.bytes.span;
        count += keyspace_copy_visible(gather->request->client, &rest, &keys);
    }
    struct text *reply = worker_text(gather->request->client->worker);
    resp_put_header(reply, '*', (int64_t)count);
    text_append(reply, text_span(&keys));
    text_free(&keys);
    request_reply(gather->request, text_span(reply));
}

static void handle_keys(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    gather_from_all(request, request->bytes, 0, merge_keys);
}

struct gather *keyspace_gather_with_records(struct request *request, struct link_kind kind,
                                            struct span command, size_t extra_size,
                                            void (*on_done)(struct gather *gather))
{
    const struct span exists[] = {SPAN("EXISTS"), RECORD_KEYS};
    struct text *count_records = worker_text(request->client->worker);
    resp_put_command(count_records, COUNT_OF(exists), exists);

    const struct view *view = request->view;
    struct gather *gather = gather_new(request, 2 * (size_t)view->node_count, extra_size, on_done);
    for (uint32_t i = 0; i < view->node_count; i++) {
        struct link *link = node_link(view->nodes[i], kind);
        link_write(link, bytes_of(command));
        gather_expect(gather, link);
        link_write(link, bytes_of(text_span(count_records)));
        gather_expect(gather, link);
    }
    return gather;
}

static void merge_sizes(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    int64_t total = 0;
    for (size_t i = 0; i < gather->count; i += 2)
        total += GREATER(gather_integer(gather, i) - gather_integer(gather, i + 1), 0);
    request_reply_integer(gather->request, total);
}

static void handle_dbsize(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    keyspace_gather_with_records(request, request->kind, request->bytes.span, 0, merge_sizes);
}

static size_t random_part(const struct gather *gather)
{
    return (size_t)(gather->request->client->worker->now * 0x9E3779B97F4A7C15U >> 33) % gather->count;
}

static void pick_scanned_key(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct text keys = {0};
    for (size_t i = 0; i < gather->count && !keys.length; i++) {
        struct span rest = gather->parts[(random_part(gather) + i) % gather->count].reply.bytes.span;
        value_next(&rest);
        value_next(&rest);
        keyspace_copy_visible(gather->request->client, &rest, &keys);
    }
    struct span rest = text_span(&keys);
    if (keys.length)
        request_reply(gather->request, value_skip(&rest));
    else
        request_reply_null(gather->request);
    text_free(&keys);
}

static void pick_random_key(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    bool any_hidden = false;
    for (size_t i = 0; i < gather->count; i++) {
        const struct reply *reply = &gather->parts[(random_part(gather) + i) % gather->count].reply;
        struct span rest = reply->bytes.span;
        if (value_is_null(rest))
            continue;
        if (access_shows_key(gather->request->client, value_next(&rest).string)) {
            request_relay(gather->request, reply);
            return;
        }
        any_hidden = true;
    }
    if (any_hidden)
        gather_from_all(gather->request,
                        bytes_of(SPAN("*4\r\n$4\r\nSCAN\r\n$1\r\n0\r\n$5\r\nCOUNT\r\n$3\r\n500\r\n")), 0,
                        pick_scanned_key);
    else
        request_reply_null(gather->request);
}

static void handle_randomkey(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    /* Alone, because a second round must not see the client's later writes. */
    if (request_run_alone(request))
        gather_from_all(request, request->bytes, 0, pick_random_key);
}

/* A pool that is confined to one database must leave the nodes' others alone. */
static void handle_flushall(struct request *request, const struct invocation *invocation)
{
    if (!request->view->settings->database) {
        forward_to_all(request, invocation);
        return;
    }
    struct text *command = worker_text(request->client->worker);
    resp_put_header(command, '*', (int64_t)invocation->argc);
    resp_put_bulk(command, SPAN("FLUSHDB"));
    for (size_t i = 1; i < invocation->argc; i++)
        resp_put_bulk(command, invocation->argv[i]);
    gather_from_all(request, bytes_of(text_span(command)), 0, gather_finish_first);
}

const struct feature keyspace_feature = {
    .bindings =
        (const struct binding[]){
            {"dbsize", handle_dbsize},
            {"flushall", handle_flushall},
            {"flushdb", forward_to_all},
            {"keys", handle_keys},
            {"randomkey", handle_randomkey},
            {0},
        },
};
