#include "proxy/request.h"

#include "proxy/client.h"
#include "proxy/deferral.h"
#include "proxy/hot_detect.h"
#include "proxy/hot_versions.h"
#include "proxy/slowlog.h"

static void hold_bytes(struct request *request, struct bytes bytes)
{
    if (LIKELY(bytes.span.length <= sizeof request->small)) {
        /* A reply may quote the command that it replaces. */
        memmove(request->small, bytes.span.data, bytes.span.length);
        request->bytes = bytes_of((struct span){request->small, bytes.span.length});
    } else {
        request->bytes = bytes_keep(bytes);
    }
}

struct request *request_new(struct client *client, const struct command *command, struct bytes frame)
{
    struct request *request = (struct request *)(void *)blob_new(sizeof *request)->data;
    request->next = NULL;
    request->client = client;
    request->command = command;
    request->view = NULL;
    request->writes = NULL;
    request->started_at = client->worker->now;
    request->kind = client->kind;
    request->finished = false;
    request->alone = false;
    request->resumable = false;
    request->muted = false;
    request->inner = false;
    request->committed = false;
    request->deferral = DEFERRAL_NONE;
    request->cause = CAUSE_NONE;
    request->passed = 0;
    hold_bytes(request, frame);

    client->bytes_in_flight += frame.span.length;
    if (client->in_flight++ == 0) {
        client->first = request;
        client->worker->batching.waiting_clients++;
    } else {
        client->last->next = request;
    }
    client->last = request;
    return request;
}

static void count(const struct request *request, struct span reply)
{
    struct pool_stats *stats = &request->client->pool->stats;
    const struct command *command = request->command;
    bool failed = reply.length && value_is_error(reply);
    if (UNLIKELY(failed))
        stats->errors[request->cause == CAUSE_NONE ? CAUSE_NODE_REPLY : request->cause]++;
    if (UNLIKELY(!command))
        return;

    struct command_stats *own = &stats->commands[command->index];
    own->errors += failed;
    uint64_t elapsed = request->client->worker->now - request->started_at;
    latency_record(&own->latency, elapsed);
    if (UNLIKELY(elapsed >= request->client->pool->slow_after))
        slowlog_record(request, elapsed);
    hot_detect(request->client->pool, request, reply);
    if ((command->flags & COMMAND_READS) && (command->flags & COMMAND_ONE_KEY) && !failed) {
        stats->reads++;
        stats->misses += reply.length <= 5 && reply.length && value_is_null(reply);
    }
}

static void deliver_first(struct client *client, struct bytes reply)
{
    struct request *request = client->first;
    output_append(&client->output, reply);
    client->answered_batch = request->started_at;
    client->first = request->next;
    if (--client->in_flight == 0) {
        client->worker->batching.waiting_clients--;
        batching_note_wait(&client->worker->batching, client->worker->now - request->started_at);
    }
    blob_release(request->bytes.owner);
    blob_release_data(request);
}

void request_leave_view(struct request *request)
{
    struct view *view = request->view;
    if (!view)
        return;
    /* A declared command lives in the view's settings. */
    if (request->command && request->command->index == command_count())
        request->command = NULL;
    request->view = NULL;
    view_release(view);
}

void request_finish(struct request *request, struct bytes reply)
{
    struct client *client = request->client;
    if (UNLIKELY(reply.span.length >= DEFERRAL_LEAST_REPLY || request->alone) && deferral_takes(request))
        return;
    if (UNLIKELY(request->writes))
        hot_writes_end(request);
    count(request, reply.span);
    client->bytes_in_flight -= request->bytes.span.length;
    client->reply_size = GREATER(reply.span.length, client->reply_size - client->reply_size / 8);
    if (UNLIKELY(request->alone))
        client_release(client, request);
    if (UNLIKELY(request->muted || client->phase == CLIENT_CLOSED)) {
        if (request->inner)
            request->next->call.on_reply(&request->next->call, &(struct reply){.bytes = reply});
        reply = bytes_of(SPAN(""));
    }
    struct view *view = request->view;

    if (request == client->first) {
        deliver_first(client, reply);
        while (client->first && client->first->finished) {
            client->bytes_waiting -= client->first->bytes.span.length;
            deliver_first(client, client->first->bytes);
        }
        client_schedule(client);
    } else {
        struct blob *command = request->bytes.owner;
        hold_bytes(request, reply);
        blob_release(command);
        request->finished = true;
        client->bytes_waiting += reply.span.length;
    }
    if (view)
        view_release(view);
}

void request_relay(struct request *request, const struct reply *reply)
{
    request->cause = (uint8_t)reply->failure;
    request_finish(request, reply->bytes);
}

void request_reply_integer(struct request *request, int64_t number)
{
    char integer[RESP_HEADER_SIZE];
    request_reply(request, (struct span){integer, resp_format_header(integer, ':', number)});
}

void request_reply_bulk(struct request *request, struct span string)
{
    struct text *reply = worker_text(request->client->worker);
    resp_put_bulk(reply, string);
    request_reply(request, text_span(reply));
}

void request_reply_verbatim(struct request *request, struct span plain_text)
{
    struct text *reply = worker_text(request->client->worker);
    resp_put_verbatim(reply, request->kind.protocol, plain_text);
    request_reply(request, text_span(reply));
}

void request_reply_null(struct request *request)
{
    request_reply(request, request->kind.protocol == RESP3 ? SPAN("_\r\n") : SPAN("$-1\r\n"));
}

static void finish_with_message(struct request *request, const char *format, va_list arguments)
{
    struct text message = {0};
    struct text error = {0};
    text_vprintf(&message, format, arguments);
    resp_put_error_message(&error, text_span(&message));
    request_reply(request, text_span(&error));
    text_free(&message);
    text_free(&error);
}

void request_fail(struct request *request, enum error_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    request->cause = (uint8_t)cause;
    finish_with_message(request, format, arguments);
    va_end(arguments);
}

static void mark_rejected(struct request *request, enum error_cause cause)
{
    request->cause = (uint8_t)cause;
    request->client->rejected = true;
}

void request_reject_with(struct request *request, enum error_cause cause, struct span error)
{
    mark_rejected(request, cause);
    request_reply(request, error);
}

void request_reject(struct request *request, enum error_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    mark_rejected(request, cause);
    finish_with_message(request, format, arguments);
    va_end(arguments);
}

void request_hold_client(struct request *request)
{
    request->client->holds += !request->alone;
    request->alone = true;
}

void request_park(struct request *request)
{
    if (request->writes)
        hot_writes_end(request);
    request_hold_client(request);
    request_leave_view(request);
}

void request_resume(struct request *request)
{
    request->resumable = true;
    client_schedule(request->client);
}

void request_resume_past(struct request *request, unsigned gates)
{
    request->passed = (uint16_t)gates;
    request->call.end_position = request->view->generation;
    request_park(request);
    request_resume(request);
}

bool request_run_alone(struct request *request)
{
    request_hold_client(request);
    if (request == request->client->first)
        return true;
    request_park(request);
    request_resume(request);
    return false;
}

void request_run_inner(struct request *outer, const struct command *command, struct bytes frame)
{
    struct client *client = outer->client;
    REQUIRE(outer == client->first && outer == client->last);
    request_park(outer);
    struct request *inner = request_new(client, command, frame);
    inner->next = outer;
    outer->next = NULL;
    client->first = inner;
    client->last = outer;
    inner->inner = inner->muted = true;
    inner->committed = outer->committed = true;
    request_resume(inner);
}
