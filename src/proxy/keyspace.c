#include "proxy/keyspace.h"

#include "base/map.h"
#include "proxy/access.h"
#include "proxy/feature.h"
#include "proxy/hint.h"
#include "routing/records.h"

/* Takes an array of keys off the front of `rest`, appends those that the client may see, and counts them. */
static size_t copy_visible(const struct client *client, struct span *rest, struct text *out)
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

void keyspace_put_visible(struct text *out, const struct client *client, struct span array)
{
    if (access_shows_all_within(client, array)) {
        text_append(out, array);
        return;
    }
    struct text keys = {0};
    resp_put_header(out, '*', (int64_t)copy_visible(client, &array, &keys));
    text_append(out, text_span(&keys));
    text_free(&keys);
}

static void reply_with_keys(struct request *request, size_t count, struct text *keys)
{
    struct text *reply = worker_text(request->client->worker);
    resp_put_header(reply, '*', (int64_t)count);
    text_append(reply, text_span(keys));
    text_free(keys);
    request_reply(request, text_span(reply));
}

static size_t copy_all_visible(const struct gather *gather, struct text *keys)
{
    size_t count = 0;
    for (size_t i = 0; i < gather->count; i++) {
        struct span rest = gather->parts[i].reply.bytes.span;
        count += copy_visible(gather->request->client, &rest, keys);
    }
    return count;
}

static void merge_keys(struct gather *gather)
{
    struct text keys = {0};
    if (!gather_relay_error(gather))
        reply_with_keys(gather->request, copy_all_visible(gather, &keys), &keys);
}

struct listing {
    struct text keys;
    size_t count;
};

static void merge_both_rounds(struct gather *gather)
{
    struct listing *seen = gather->extra;
    if (!gather_relay_error(gather)) {
        seen->count += copy_all_visible(gather, &seen->keys);
        struct map_entry *entries = allocate_zeroed(seen->count, sizeof *entries);
        struct map distinct = {0};
        struct text keys = {0};
        for (struct span rest = text_span(&seen->keys); rest.length;) {
            struct span key = value_skip(&rest);
            if (!map_find(&distinct, key)) {
                map_insert(&distinct, &entries[distinct.count], key);
                text_append(&keys, key);
            }
        }
        reply_with_keys(gather->request, distinct.count, &keys);
        map_clear(&distinct);
        free(entries);
    }
    text_free(&seen->keys);
}

/* A key that moved while the nodes were asked may have been missed by both, and is on its new one now. */
static void list_keys_again(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct listing seen = {0};
    seen.count = copy_all_visible(gather, &seen.keys);
    *(struct listing *)gather_from_all(gather->request, gather->request->bytes, sizeof seen,
                                       merge_both_rounds)
         ->extra = seen;
}

static bool is_moving(const struct request *request)
{
    return request->view->route->change.phase == RING_MOVING;
}

static void handle_keys(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (!is_moving(request))
        gather_from_all(request, request->bytes, 0, merge_keys);
    else if (request_run_alone(request))
        gather_from_all(request, request->bytes, 0, list_keys_again);
}

void keyspace_put_record_count(struct text *out)
{
    const struct span exists[] = {SPAN("EXISTS"), RECORD_KEYS};
    resp_put_command(out, COUNT_OF(exists), exists);
}

struct gather *keyspace_gather_with_records(struct request *request, struct link_kind kind,
                                            struct span command, size_t extra_size,
                                            void (*on_done)(struct gather *gather))
{
    struct text *count_records = worker_text(request->client->worker);
    keyspace_put_record_count(count_records);
    struct text find_copies = {0};
    resp_put_command(&find_copies, 2, (struct span[]){SPAN("EXISTS"), SPAN(COPIES_KEY)});

    const struct view *view = request->view;
    struct gather *gather =
        gather_new(request, KEYSPACE_PARTS * (size_t)view->member_count, extra_size, on_done);
    for (uint32_t i = 0; i < view->member_count; i++) {
        struct link *link = node_link(view->members[i], kind);
        gather_send(gather, link, bytes_of(text_span(&find_copies)));
        gather_send(gather, link, bytes_of(command));
        gather_send(gather, link, bytes_of(text_span(count_records)));
    }
    text_free(&find_copies);
    return gather;
}

static void merge_sizes(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    int64_t total = 0;
    for (size_t i = 0; i < gather->count; i += KEYSPACE_PARTS)
        total += GREATER(
            gather_integer(gather, i + KEYSPACE_REPLY) - gather_integer(gather, i + KEYSPACE_RECORDS), 0);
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

struct span keyspace_pick_sampled(const struct client *client, struct span reply)
{
    value_next(&reply);
    value_next(&reply);
    value_next(&reply);
    while (reply.length) {
        struct span before = reply;
        if (access_shows_key(client, value_next(&reply).string))
            return value_skip(&before);
    }
    return SPAN("");
}

static void pick_scanned_key(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct span key = SPAN("");
    for (size_t i = 0; i < gather->count && !key.length; i++)
        key =
            keyspace_pick_sampled(gather->request->client,
                                  gather->parts[(random_part(gather) + i) % gather->count].reply.bytes.span);
    if (key.length)
        request_reply(gather->request, key);
    else
        request_reply_null(gather->request);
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
        gather_from_all(gather->request, bytes_of(KEYSPACE_SAMPLE), 0, pick_scanned_key);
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

void keyspace_put_flush(struct text *out, const struct view *view, struct span frame)
{
    resp_put_header(out, '*', value_next(&frame).number);
    struct span name = value_next(&frame).string;
    /* A pool that is confined to one database must leave the nodes' others alone. */
    resp_put_bulk(out, view->settings->database ? SPAN("FLUSHDB") : name);
    text_append(out, frame);
}

static void send_flush(struct request *request, void (*on_done)(struct gather *gather))
{
    const struct view *view = request->view;
    struct text command = {0};
    keyspace_put_flush(&command, view, request->bytes.span);

    struct gather *gather = gather_new(request, 2 * (size_t)view->member_count, 0, on_done);
    for (uint32_t i = 0; i < view->member_count; i++) {
        struct link *link = node_link(view->members[i], request->kind);
        gather_send(gather, link, bytes_of(text_span(&command)));
        if (view->has_ejected && hint_write_flush_mark(view, link))
            gather_expect(gather, link);
    }
    text_free(&command);
}

/* A key that was on its way may have arrived after its target was flushed. No source has any to send now. */
static void flush_again(struct gather *gather)
{
    if (!gather_relay_error(gather))
        send_flush(gather->request, gather_finish_first);
}

static void handle_flush(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (!is_moving(request))
        send_flush(request, gather_finish_first);
    else if (request_run_alone(request))
        send_flush(request, flush_again);
}

const struct feature keyspace_feature = {
    .bindings =
        (const struct binding[]){
            {"dbsize", handle_dbsize},
            {"flushall", handle_flush},
            {"flushdb", handle_flush},
            {"keys", handle_keys},
            {"randomkey", handle_randomkey},
            {0},
        },
};
