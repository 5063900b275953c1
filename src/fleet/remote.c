#include "fleet/remote.h"

#include "base/list.h"
#include "fleet/reply.h"
#include "resp/value.h"

#include <errno.h>

#define READ_SIZE (4 * CONN_MIN_READ)

struct pending {
    struct list link;
    remote_callback *on_reply;
    void *context;
};

struct remote {
    struct conn conn;
    uv_timer_t deadline;
    uv_idle_t soon; /* writes, and reports failure, outside the caller's stack */
    unsigned open_handles;
    redisReader *reader;
    struct list pending;
    struct text output;
    size_t written;
    size_t handshake_length; /* nothing past this is written until the handshake's replies are in */
    unsigned handshake_replies;
    uint32_t database;
    uint32_t timeout;
    bool dialed, connected, subscribed, closed;
    enum remote_fault fault;
    struct text error;
    void (*on_failed)(void *context);
    void (*on_message)(void *context, struct span channel, struct span message);
    void *context;
};

static void on_soon(uv_idle_t *soon);
static void on_deadline(uv_timer_t *deadline);

static void release_handle(struct remote *remote)
{
    if (--remote->open_handles > 0)
        return;
    redisReaderFree(remote->reader);
    text_free(&remote->output);
    text_free(&remote->error);
    free(remote);
}

static void on_handle_closed(uv_handle_t *handle)
{
    release_handle(handle->data);
}

static void on_conn_closed(struct conn *conn)
{
    release_handle(CONTAINER_OF(conn, struct remote, conn));
}

static bool is_usable(const struct remote *remote)
{
    return !remote->closed && remote->fault == REMOTE_FINE;
}

static void hang_up(struct remote *remote)
{
    uv_timer_stop(&remote->deadline);
    if (!remote->dialed)
        return;
    remote->dialed = false;
    /* A command whose callback is told NULL must not leave the kernel's buffer later. */
    (list_is_empty(&remote->pending) ? conn_close : conn_abort)(&remote->conn, on_conn_closed);
}

PRINTF_LIKE(3) static void fail(struct remote *remote, enum remote_fault fault, const char *format, ...)
{
    if (!is_usable(remote))
        return;
    remote->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&remote->error, format, arguments);
    va_end(arguments);
    hang_up(remote);
    uv_idle_start(&remote->soon, on_soon);
}

static void answer(struct list *item, const redisReply *reply)
{
    struct pending pending = *CONTAINER_OF(item, struct pending, link);
    free(CONTAINER_OF(item, struct pending, link));
    if (pending.on_reply)
        pending.on_reply(pending.context, reply);
}

static void abandon_pending(struct remote *remote)
{
    for (struct list *item; (item = list_take(&remote->pending));)
        answer(item, NULL);
}

static void restart_deadline(struct remote *remote)
{
    if (!is_usable(remote))
        return;
    if (remote->connected && list_is_empty(&remote->pending))
        uv_timer_stop(&remote->deadline);
    else
        uv_timer_start(&remote->deadline, on_deadline, remote->timeout, 0);
}

static void write_output(struct remote *remote)
{
    size_t end = remote->handshake_replies > 0 ? remote->handshake_length : remote->output.length;
    if (remote->written < end) {
        struct iovec part = {remote->output.data + remote->written, end - remote->written};
        ssize_t count = conn_write(&remote->conn, &part, 1);
        if (count == CONN_BROKEN) {
            fail(remote, REMOTE_BROKEN, "%s", conn_error(&remote->conn));
            return;
        }
        remote->written += (size_t)GREATER(count, 0);
    }
    conn_want(&remote->conn, CONN_READABLE | (remote->written < end ? CONN_WRITABLE : 0));

    size_t left = remote->output.length - remote->written;
    if (remote->handshake_replies > 0 || left > remote->written)
        return;
    struct text rest = {0};
    if (left > 0)
        text_append(&rest, span_after(text_span(&remote->output), remote->written));
    text_free(&remote->output);
    remote->output = rest;
    remote->written = 0;
}

static void dispatch(struct remote *remote, const redisReply *reply)
{
    if (remote->subscribed && span_equals(reply_text(reply_element(reply, 0)), SPAN("message"))) {
        if (remote->on_message)
            remote->on_message(remote->context, reply_text(reply_element(reply, 1)),
                               reply_text(reply_element(reply, 2)));
        return;
    }
    struct list *item = list_take(&remote->pending);
    if (item)
        answer(item, reply);
    else
        fail(remote, REMOTE_BROKEN, "it sent a reply that nothing asked for");
}

/* True if anything arrived. */
static bool read_input(struct remote *remote)
{
    char input[READ_SIZE];
    ssize_t count = conn_read(&remote->conn, input, sizeof input);
    if (count == CONN_AGAIN)
        return false;
    if (count <= 0) {
        fail(remote, REMOTE_BROKEN, "%s",
             count == 0 ? "it closed the connection" : conn_error(&remote->conn));
        return false;
    }
    (void)redisReaderFeed(remote->reader, input, (size_t)count); /* a failure shows in the next call */
    while (is_usable(remote)) {
        void *reply = NULL;
        if (redisReaderGetReply(remote->reader, &reply) != REDIS_OK)
            fail(remote, REMOTE_BROKEN, "it does not speak RESP: %s", remote->reader->errstr);
        if (!reply)
            break;
        dispatch(remote, reply);
        freeReplyObject(reply);
    }
    restart_deadline(remote);
    return true;
}

static void on_event(struct conn *conn, unsigned events)
{
    struct remote *remote = CONTAINER_OF(conn, struct remote, conn);
    if (events & CONN_FAILED) {
        fail(remote, REMOTE_BROKEN, "%s", conn_error(conn));
        return;
    }
    if (events & CONN_WRITABLE) {
        remote->connected = true;
        restart_deadline(remote);
        write_output(remote);
    }
    if ((events & CONN_READABLE) && is_usable(remote))
        read_input(remote);
}

static void on_deadline(uv_timer_t *deadline)
{
    struct remote *remote = deadline->data;
    /* Timers run before polling, so the reply may be waiting if it was this process that stalled. */
    if (remote->connected && read_input(remote))
        return;
    fail(remote, REMOTE_TIMED_OUT, "no %s within %u ms", remote->connected ? "reply" : "connection",
         remote->timeout);
}

static void on_soon(uv_idle_t *soon)
{
    struct remote *remote = soon->data;
    uv_idle_stop(soon);
    if (is_usable(remote)) {
        if (remote->connected)
            write_output(remote);
        return;
    }
    abandon_pending(remote);
    void (*on_failed)(void *context) = remote->on_failed;
    remote->on_failed = NULL;
    if (on_failed && !remote->closed)
        on_failed(remote->context);
}

static void expect_reply(struct remote *remote, remote_callback *on_reply, void *context)
{
    struct pending *pending = allocate(sizeof *pending);
    *pending = (struct pending){.on_reply = on_reply, .context = context};
    bool first = list_is_empty(&remote->pending);
    list_append(&remote->pending, &pending->link);
    if (first)
        restart_deadline(remote);
    if (!remote->closed)
        uv_idle_start(&remote->soon, on_soon);
}

void remote_send(struct remote *remote, remote_callback *on_reply, void *context, size_t argc,
                 const struct span *argv)
{
    resp_put_command(&remote->output, argc, argv);
    expect_reply(remote, on_reply, context);
}

void remote_vcommand(struct remote *remote, remote_callback *on_reply, void *context, const char *format,
                     va_list arguments)
{
    char *frame = NULL;
    int length = redisvFormatCommand(&frame, format, arguments);
    REQUIRE(length > 0);
    text_append(&remote->output, (struct span){frame, (size_t)length});
    redisFreeCommand(frame);
    expect_reply(remote, on_reply, context);
}

void remote_command(struct remote *remote, remote_callback *on_reply, void *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    remote_vcommand(remote, on_reply, context, format, arguments);
    va_end(arguments);
}

void remote_subscribe(struct remote *remote, remote_callback *on_reply, void *context, struct span channel)
{
    remote->subscribed = true;
    remote_send(remote, on_reply, context, 2, (struct span[]){SPAN("SUBSCRIBE"), channel});
}

static void pass_handshake_step(struct remote *remote)
{
    if (--remote->handshake_replies == 0)
        uv_idle_start(&remote->soon, on_soon);
}

static bool is_turned_away(struct remote *remote, const redisReply *reply)
{
    if (reply_is_error_code(reply, "DENIED") || span_starts_with(reply_text(reply), SPAN("ERR max number")))
        fail(remote, REMOTE_BROKEN, "it turned the connection away: %.80s", reply->str);
    return !is_usable(remote);
}

static void on_authenticated(void *context, const redisReply *reply)
{
    struct remote *remote = context;
    if (!reply || is_turned_away(remote, reply))
        return;
    /* The server's own words are left out, because some errors quote their arguments. */
    if (reply_is_error(reply))
        fail(remote, REMOTE_REJECTED, "AUTH failed: %s",
             strstr(reply->str, "without any password") ? "it has no password" : "wrong user or password");
    else
        pass_handshake_step(remote);
}

static void on_selected(void *context, const redisReply *reply)
{
    struct remote *remote = context;
    if (!reply || is_turned_away(remote, reply))
        return;
    if (reply_is_error(reply))
        fail(remote, REMOTE_REJECTED, "cannot select database %u: %.120s", remote->database, reply->str);
    else
        pass_handshake_step(remote);
}

static void queue_handshake(struct remote *remote, const struct remote_options *options)
{
    if (options->user)
        remote_command(remote, on_authenticated, remote, "AUTH %s %s", options->user,
                       options->password ? options->password : "");
    else if (options->password)
        remote_command(remote, on_authenticated, remote, "AUTH %s", options->password);
    if (options->database != 0)
        remote_command(remote, on_selected, remote, "SELECT %u", options->database);
    remote->handshake_replies = (unsigned)(options->user || options->password) + (options->database != 0);
    remote->handshake_length = remote->output.length;
}

struct remote *remote_open(uv_loop_t *loop, const struct endpoint *endpoint,
                           const struct remote_options *options)
{
    struct remote *remote = allocate_zeroed(1, sizeof *remote);
    remote->reader = redisReaderCreate();
    REQUIRE(remote->reader);
    remote->database = options->database;
    remote->timeout = options->timeout;
    remote->on_failed = options->on_failed;
    remote->on_message = options->on_message;
    remote->context = options->context;
    list_init(&remote->pending);
    uv_timer_init(loop, &remote->deadline);
    uv_idle_init(loop, &remote->soon);
    remote->deadline.data = remote->soon.data = remote;

    int error = conn_dial(&remote->conn, loop, endpoint, on_event);
    remote->dialed = error == 0;
    remote->open_handles = remote->dialed ? 3 : 2;
    if (error)
        fail(remote, conn_is_shortage(error) ? REMOTE_OUR_FAULT : REMOTE_BROKEN, "%s", uv_strerror(-error));
    queue_handshake(remote, options);
    restart_deadline(remote);
    return remote;
}

void remote_close(struct remote *remote)
{
    if (!remote || remote->closed)
        return;
    remote->closed = true;
    hang_up(remote);
    abandon_pending(remote);
    uv_close((uv_handle_t *)&remote->deadline, on_handle_closed);
    uv_close((uv_handle_t *)&remote->soon, on_handle_closed);
}

void remote_set_timeout(struct remote *remote, uint32_t timeout)
{
    remote->timeout = timeout;
}

enum remote_fault remote_fault(const struct remote *remote)
{
    return remote->fault;
}

const char *remote_error(const struct remote *remote)
{
    return text_string(&remote->error);
}
