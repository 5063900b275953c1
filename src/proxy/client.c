#include "proxy/client.h"

#include "proxy/auth.h"
#include "proxy/blocking.h"
#include "proxy/dispatch.h"
#include "proxy/feature.h"
#include "proxy/gate.h"
#include "proxy/transaction.h"

/* A shared link cannot be paused for one slow reader, so each client is bounded by what it may have in
 * flight: so many requests, so many bytes of them, and so many bytes of the replies that it can be expected
 * to get. */
#define WINDOW_REQUESTS 512
#define FIRST_REPLY_SIZE (BUDGET_WINDOW / 16)

/* The part of a window to read ahead while it is the nodes that a client waits for. */
#define READ_AHEAD_SHARE 16
#define MOST_CORKED_BYTES (32 * KIB)

static const struct request_limits limits_before_auth = {
    .arguments = 10, .bulk = 16 * KIB, .size = 256 * KIB, .before_auth = true};

static atomic_uint_fast64_t last_client_id;

static bool is_backlogged(const struct client *client)
{
    return client->output.length >= client->worker->budget.window;
}

static bool may_dispatch(const struct client *client)
{
    size_t window = client->worker->budget.window;
    return client->holds == 0 && client->in_flight < WINDOW_REQUESTS &&
           client->in_flight * client->reply_size < window && client->bytes_in_flight < window &&
           !is_backlogged(client);
}

static bool has_whole_command(const struct client *client)
{
    return client->input.unread.span.length > 0 && client->input.unread.span.length >= client->input.expected;
}

bool client_input_is_full(const struct client *client)
{
    size_t most = client->gates & GATE_LOGIN ? limits_before_auth.size
                                             : client->pool->view->settings->limits.client_input;
    return client->input.unread.span.length > most && has_whole_command(client) &&
           (is_backlogged(client) || client->abandon_wait);
}

static void refuse_input(struct client *client, const char *error)
{
    struct request *request = request_new(client, NULL, bytes_of(SPAN("")));
    request_fail(request, CAUSE_BAD_COMMAND, "%s", error);
    client_close_after_replies(client, CLOSE_PROTOCOL_ERROR);
}

static void dispatch_input(struct client *client)
{
    struct framed_request *framed = &client->worker->framed;
    const struct config_pool *settings = client->pool->view->settings;
    const struct request_limits limits = {
        .arguments = settings->limits.arguments, .bulk = 512 * MIB, .size = settings->limits.request_size};

    while (has_whole_command(client) && may_dispatch(client)) {
        enum frame_status status =
            frame_request(&client->framer, client->input.unread.span,
                          client->gates & GATE_LOGIN ? &limits_before_auth : &limits, framed);
        if (LIKELY(status == FRAME_COMPLETE)) {
            struct bytes taken = input_take(&client->input, framed->length);
            bool in_place = framed->frame.data == taken.span.data;
            dispatch_command(client, (struct bytes){framed->frame, in_place ? taken.owner : NULL});
        } else if (status == FRAME_PARTIAL) {
            client->input.expected = GREATER(framed->length, client->input.unread.span.length + 1);
            if (UNLIKELY(framed->length > client->worker->budget.limit / 4 * 3))
                refuse_input(client, "ERR the request does not fit in limits.memory");
        } else if (status == FRAME_EMPTY) {
            input_take(&client->input, framed->length);
        } else {
            refuse_input(client, framed->error);
        }
    }
    input_settle(&client->input);
}

static void receive(struct client *client)
{
    if (UNLIKELY(client->input.unread.span.length) && !budget_allows_read(client)) {
        client_schedule(client);
        return;
    }
    bool filled = false;
    ssize_t count = LIKELY(client->worker->budget.window == BUDGET_WINDOW)
                        ? input_read(&client->input, &client->conn, &filled)
                        : input_read_sparingly(&client->input, &client->conn);
    if (count > 0) {
        client->active_at = client->worker->now;
        client->pool->stats.bytes_received += (size_t)count;
        batching_note_read(&client->worker->batching, client->worker->now);
    } else if (count == 0) {
        client->phase = CLIENT_ENDED;
    } else if (count == CONN_BROKEN) {
        client_close(client, CLOSE_BY_CLIENT);
    }
    dispatch_input(client);
    if (client->input.unread.span.length || client->phase != CLIENT_OPEN)
        client_schedule(client);
}

static void flush(struct client *client)
{
    list_remove(&client->in_corked);
    ssize_t written = output_flush(&client->output, &client->conn);
    if (written == CONN_BROKEN) {
        client_close(client, CLOSE_BY_CLIENT);
    } else if (written > 0) {
        client->written_at = client->worker->now;
        client->written += (size_t)written;
        client->pool->stats.bytes_sent += (size_t)written;
    }
}

void client_flush(struct client *client)
{
    if (client->phase == CLIENT_CLOSED)
        return;
    uint64_t before = client->written;
    flush(client);
    if (client->written != before)
        client_schedule(client);
}

static void on_event(struct conn *conn, unsigned events)
{
    struct client *client = CONTAINER_OF(conn, struct client, conn);
    if (client->phase == CLIENT_CLOSED)
        return;
    worker_read_clock(client->worker);
    if (events & CONN_FAILED)
        client_close(client, CLOSE_BY_CLIENT);
    if ((events & CONN_READABLE) && client->phase < CLIENT_ENDED)
        receive(client);
    if (events & CONN_WRITABLE)
        client_schedule(client);
}

/* The rest of a pipeline that arrived in one piece is about to be answered, and one write can carry it all.
 */
static bool is_worth_corking(const struct client *client)
{
    return client->first && client->first->started_at == client->answered_batch && client->holds == 0 &&
           client->output.length < MOST_CORKED_BYTES;
}

static bool is_midway(const struct client *client)
{
    return (client->input.unread.span.length && !has_whole_command(client)) || (client->gates & GATE_MULTI);
}

static bool wants_input(const struct client *client)
{
    if (client->phase != CLIENT_OPEN)
        return client->phase == CLIENT_DRAINING && is_midway(client);
    /* One that writes everything before it reads anything must be read on, or neither side would move. So
     * must one in an open wait, to see it leave. */
    return client->input.unread.span.length < client->worker->budget.window / READ_AHEAD_SHARE ||
           !has_whole_command(client) ||
           ((is_backlogged(client) || client->abandon_wait) && !client_input_is_full(client));
}

static void abandon_wait(struct client *client)
{
    void (*abandon)(struct request * request) = client->abandon_wait;
    if (!abandon || !client->first)
        return;
    client_wait_openly(client->first, NULL);
    abandon(client->first);
}

static bool may_resume(const struct client *client)
{
    const struct request *request = client->first;
    return request && request->resumable &&
           (request->deferral == DEFERRAL_NONE || client->phase == CLIENT_CLOSED || !is_backlogged(client));
}

static void resume_first(struct client *client)
{
    while (may_resume(client)) {
        struct request *request = client->first;
        request->resumable = false;
        if (client->phase == CLIENT_CLOSED && !request->committed)
            request_reply(request, SPAN(""));
        else
            dispatch_again(request);
        if (client->first == request)
            return;
    }
}

static void on_socket_closed(struct conn *conn)
{
    struct client *client = CONTAINER_OF(conn, struct client, conn);
    client->socket_closed = true;
    client_schedule(client);
}

static void clear_away(struct client *client)
{
    abandon_wait(client);
    resume_first(client);
    input_free(&client->input);
    output_free(&client->output);
    if (client->first || !client->socket_closed)
        return;

    struct pool *pool = client->pool;
    features_client_reset(client);
    list_remove(&client->to_serve);
    list_remove(&client->in_pool);
    atomic_fetch_sub(&client->worker->client_count, 1);
    free(client->name);
    free(client->library_name);
    free(client->library_version);
    free(client);
    pool_collect(pool);
}

static void wind_down(struct client *client)
{
    bool answered = !client->first && !client->output.length && !has_whole_command(client);
    if ((answered && !wants_input(client)) || (client->abandon_wait && client->phase == CLIENT_ENDED))
        client_close(client, client->close_reason);
    else
        abandon_wait(client);
}

static void serve(struct client *client)
{
    if (UNLIKELY(client->phase == CLIENT_CLOSED)) {
        clear_away(client);
        return;
    }
    if (UNLIKELY(client->holds))
        resume_first(client);
    if (client->input.unread.span.length)
        dispatch_input(client);
    if (client->phase == CLIENT_CLOSED)
        return;

    bool corked = client->output.length && is_worth_corking(client);
    if (!corked)
        flush(client);
    else if (list_is_empty(&client->in_corked))
        list_append(&client->worker->corked_clients, &client->in_corked);

    if (has_whole_command(client)) {
        if (may_dispatch(client))
            client_schedule(client);
        else if (client->abandon_wait && client_input_is_full(client))
            client_close(client, CLOSE_INPUT_LIMIT);
    }
    if (UNLIKELY(client->holds) && may_resume(client) && client->first->deferral != DEFERRAL_NONE)
        client_schedule(client);
    if (UNLIKELY(client->phase != CLIENT_OPEN) && client->phase != CLIENT_CLOSED)
        wind_down(client);
    if (client->phase != CLIENT_CLOSED)
        conn_want(&client->conn, (wants_input(client) && !client->starved ? CONN_READABLE : 0) |
                                     (client->output.length && !corked ? CONN_WRITABLE : 0));
}

void clients_serve(struct worker *worker)
{
    struct list batch;
    list_take_all(&batch, &worker->clients_to_serve);
    for (struct list *item; (item = list_take(&batch));)
        serve(CONTAINER_OF(item, struct client, to_serve));
}

void clients_uncork(struct worker *worker)
{
    for (struct list *item; (item = list_take(&worker->corked_clients));) {
        struct client *client = CONTAINER_OF(item, struct client, in_corked);
        client->answered_batch = 0;
        client_schedule(client);
    }
}

struct client *client_after(struct worker *worker, struct client *client)
{
    if (client && client->in_pool.next != &client->pool->clients)
        return CONTAINER_OF(client->in_pool.next, struct client, in_pool);
    for (struct list *item = client ? client->pool->in_worker.next : worker->pools.next;
         item != &worker->pools; item = item->next) {
        struct list *clients = &CONTAINER_OF(item, struct pool, in_worker)->clients;
        if (!list_is_empty(clients))
            return CONTAINER_OF(clients->next, struct client, in_pool);
    }
    return NULL;
}

bool client_open(struct pool *pool, int fd)
{
    struct client *client = allocate_zeroed(1, sizeof *client);
    struct worker *worker = pool->worker;
    if (conn_adopt(&client->conn, &worker->loop, fd, pool->view->route->listener_tls, on_event) != 0) {
        free(client);
        return false;
    }
    client->worker = worker;
    client->pool = pool;
    client->id = atomic_fetch_add(&last_client_id, 1) + 1;
    client->created_at = client->active_at = client->written_at = worker->now;
    client->reply_size = FIRST_REPLY_SIZE;
    list_init(&client->to_serve);
    list_init(&client->in_corked);
    list_append(&pool->clients, &client->in_pool);
    pool->stats.accepted++;
    pool->open_clients++;
    auth_log_out(client);
    return true;
}

static void drop_input(struct client *client)
{
    input_take(&client->input, client->input.unread.span.length);
}

void client_close(struct client *client, enum close_reason reason)
{
    if (client->phase == CLIENT_CLOSED)
        return;
    if (reason >= CLOSE_PROTOCOL_ERROR)
        log_warning("client_closed", "client %s of pool %s: %s, with %zu bytes buffered",
                    conn_peer(&client->conn).string, client->pool->view->settings->name,
                    close_reason_name(reason), client_buffered(client));
    client->phase = CLIENT_CLOSED;
    client->pool->stats.closed[reason]++;
    client->pool->open_clients--;
    drop_input(client);
    list_remove(&client->in_corked);
    conn_close(&client->conn, on_socket_closed);
    client_schedule(client);
}

void client_dismiss(struct client *client, enum close_reason reason, const char *error)
{
    if (client->phase != CLIENT_CLOSED && !client->first && !client->output.length) {
        struct text *reply = worker_text(client->worker);
        resp_put_error(reply, "%s", error);
        output_append(&client->output, bytes_of(text_span(reply)));
        flush(client);
    }
    client_close(client, reason);
}

void client_close_after_replies(struct client *client, enum close_reason reason)
{
    if (client->phase == CLIENT_CLOSED)
        return;
    client->phase = CLIENT_ENDED;
    client->close_reason = (uint8_t)reason;
    drop_input(client);
    client_schedule(client);
}

void client_drain(struct client *client, enum close_reason reason)
{
    if (client->phase != CLIENT_OPEN)
        return;
    client->phase = CLIENT_DRAINING;
    client->close_reason = (uint8_t)reason;
    /* What it has already sent counts as in flight. */
    receive(client);
}

void client_push(struct client *client, struct bytes value)
{
    if (client->phase == CLIENT_CLOSED)
        return;
    if (client->output.length > client->pool->view->settings->limits.subscriber_output) {
        client_close(client, CLOSE_OUTPUT_LIMIT);
        return;
    }
    output_append(&client->output, value);
    client_schedule(client);
}

void client_wait_openly(struct request *request, void (*abandon)(struct request *request))
{
    struct client *client = request->client;
    REQUIRE(request == client->first);
    int change = (abandon != NULL) - (client->abandon_wait != NULL);
    client->worker->batching.waiting_clients -= (uint32_t)change;
    client->pool->blocked_clients += (uint32_t)change;
    client->abandon_wait = abandon;
    client_schedule(client);
}

void client_release(struct client *client, struct request *request)
{
    client->holds--;
    if (client->abandon_wait && request == client->first)
        client_wait_openly(request, NULL);
    if (client->waiter && request == client->first)
        blocking_forget(client);
}

size_t client_buffered(const struct client *client)
{
    return client->input.unread.span.length + client->bytes_in_flight + client_replies_held(client) +
           transaction_size(client);
}
