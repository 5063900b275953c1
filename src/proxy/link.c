#include "proxy/link.h"

#include "proxy/node.h"
#include "proxy/pool.h"

#define MOST_READS_A_TURN 8
#define LEAST_SKIPPED MIB
#define SPARE_LINK_LIFE MILLISECONDS(60000)

void link_end_loan(struct link *link)
{
    if (link->borrower && !link_is_listening(link)) {
        link->node->pool->dedicated_links--;
        allowance_give_back(link->node->pool->allowance);
    }
    link->borrower = NULL;
}

void link_retire(struct link *link)
{
    if (link->state == LINK_CLOSED)
        return;
    link->retired = true;
    node_forget_link(link->node, link);
    link_schedule(link);
}

/* Only marks it, so that anything may call this. It goes on collecting calls, and they all fail at the end of
 * the turn: a new link would let a later command run before the failure of an earlier one is known. */
void link_doom(struct link *link, enum error_cause cause, const char *why)
{
    if (link->state >= LINK_DOOMED)
        return;
    link->state = LINK_DOOMED;
    link->failure = cause;
    if (!link->failure_reply.length)
        resp_put_error(&link->failure_reply, "ERR node %s is unavailable: %s", node_name(link->node), why);
    link_schedule(link);
}

void link_close(struct link *link)
{
    link_end_loan(link);
    link_doom(link, CAUSE_CONNECTION, "the connection was given up");
}

static void fail(struct link *link, enum error_cause cause, const char *why)
{
    /* Redis closes idle connections in its ordinary work, and that is no news. */
    if (link->first || link->state != LINK_READY)
        log_warning("link_failed", "node %s: %s", node_name(link->node), why);
    node_report_trouble(link->node);
    link_doom(link, cause, why);
}

static void free_link(struct conn *conn)
{
    free(CONTAINER_OF(conn, struct link, conn));
}

static struct call *take_call(struct link *link)
{
    struct call *call = link->first;
    link->first = call->next;
    return call;
}

static void destroy(struct link *link)
{
    struct node *node = link->node;
    bool failed = link->state == LINK_DOOMED;
    link_doom(link, CAUSE_CONNECTION, "the connection was replaced");
    link->state = LINK_CLOSED;
    while (link->first) {
        struct call *call = take_call(link);
        node->stats.errors[link->failure]++;
        call->on_reply(call, &(struct reply){.bytes = bytes_of(text_span(&link->failure_reply)),
                                             .failure = link->failure,
                                             .unsent = call->end_position > link->written,
                                             .node = node});
    }
    const struct link_borrower *borrower = link->borrower;
    link_end_loan(link);
    if (borrower)
        borrower->on_lost(link);

    output_free(&link->output);
    output_free(&link->greeting);
    input_free(&link->input);
    text_free(&link->failure_reply);
    list_remove(&link->to_flush);
    list_remove(&link->in_worker);
    list_remove(&link->in_node);
    node_collect(node);
    if (!link->has_socket)
        free(link);
    else if (failed)
        conn_abort(&link->conn, free_link);
    else
        conn_close(&link->conn, free_link);
}

static void flush(struct link *link)
{
    struct output *output = link->state == LINK_READY ? &link->output : &link->greeting;
    ssize_t written = output_flush(output, &link->conn);
    if (written == CONN_BROKEN) {
        /* How much went out before the break is not known. */
        link->written += link->state == LINK_READY ? UINT32_MAX * (uint64_t)KIB : 0;
        fail(link, CAUSE_CONNECTION, conn_error(&link->conn));
        return;
    }
    if (link->state == LINK_READY) {
        if (written > 0 && link->first && link->first->end_position > link->written)
            link->progress_at = link->worker->now;
        link->written += (size_t)written;
    }
    conn_want(&link->conn, (link->resting ? 0 : CONN_READABLE) | (output->length ? CONN_WRITABLE : 0));
}

static void take_greeting_reply(struct link *link, struct span value)
{
    if (!value_is_error(value) || link->greetings_left == link->optional_greeting) {
        if (--link->greetings_left == 0) {
            link->state = LINK_READY;
            link_schedule(link);
        }
        return;
    }
    /* A client's SELECT is checked by opening a link, and has to see what Redis would say. */
    if (link->greetings_left == 1 && link->kind.database != 0) {
        text_append(&link->failure_reply, value);
        link_doom(link, CAUSE_NODE_REPLY, "");
        return;
    }
    /* Only the first word: the rest of an error can quote the command, and so the password. */
    struct span message = value_next(&value).string;
    const char *space = memchr(message.data, ' ', message.length);
    struct text why = {0};
    text_append(&why, SPAN("it refused the login, protocol or database with "));
    text_append_escaped(&why, (struct span){message.data, space ? (size_t)(space - message.data) : 0});
    fail(link, CAUSE_CONNECTION, text_string(&why));
    text_free(&why);
}

static void note_error_reply(struct node *node, struct span value)
{
    node->stats.errors[CAUSE_NODE_REPLY]++;
    if (value_says_not_ready(value) || value_is_error_code(value, "READONLY"))
        node_report_trouble(node);
}

static void take_unasked_value(struct link *link, struct bytes value)
{
    if (link->borrower && link->borrower->on_push)
        link->borrower->on_push(link, value);
    else if (value.span.data[0] != '>')
        link_answer(link, value);
}

static inline void answer_first(struct link *link, struct bytes value)
{
    struct call *call = take_call(link);
    /* With thousands in flight, the next call and the request around it have left the cache. */
    for (size_t offset = 0; link->first && offset < 256; offset += 64)
        __builtin_prefetch((char *)link->first + offset, 1);
    if (UNLIKELY(value_is_error(value.span)))
        note_error_reply(link->node, value.span);
    if (LIKELY(!link->patient))
        latency_record(&link->node->stats.latency, link->worker->now - call->sent_at);
    call->on_reply(call, &(struct reply){.bytes = value, .node = link->node});
}

void link_answer(struct link *link, struct bytes value)
{
    if (link->first)
        answer_first(link, value);
    else
        fail(link, CAUSE_CONNECTION, "it sent a reply that nothing asked for");
}

static void take_value(struct link *link, struct bytes value)
{
    if (UNLIKELY(link->state == LINK_GREETING)) {
        take_greeting_reply(link, value.span);
        return;
    }
    if (UNLIKELY(!link->first || value.span.data[0] == link->push_type)) {
        take_unasked_value(link, value);
        return;
    }
    answer_first(link, value);
}

/* Drops the whole values so far of a reply that memory cannot hold. The link stays in step for the others. */
static void skip_if_too_large(struct link *link)
{
    if (!link->skipping && (!link->first || link->input.unread.span.data[0] == link->push_type ||
                            budget_has_room(link->worker, input_growth(&link->input))))
        return;
    size_t expected = link->input.expected - link->framer.offset;
    input_take(&link->input, link->framer.offset);
    link->input.expected = expected;
    link->framer.offset = 0;
    link->skipping = true;
}

static void end_skipping(struct link *link, size_t length)
{
    input_take(&link->input, length);
    link->skipping = false;
    struct call *call = take_call(link);
    call->on_reply(call, &(struct reply){.bytes = bytes_of(SPAN("-" BUDGET_REPLY_ERROR "\r\n")),
                                         .failure = CAUSE_LIMIT,
                                         .node = link->node});
}

static void take_values(struct link *link)
{
    while (link->input.unread.span.length && link->state < LINK_DOOMED) {
        size_t length = 0;
        enum frame_status status = frame_reply(&link->framer, link->input.unread.span, &length);
        if (status == FRAME_PARTIAL) {
            link->input.expected = length;
            if (UNLIKELY(link->framer.offset >= LEAST_SKIPPED))
                skip_if_too_large(link);
            return;
        }
        if (UNLIKELY(link->skipping) && status == FRAME_COMPLETE)
            end_skipping(link, length);
        else if (status == FRAME_COMPLETE)
            take_value(link, input_take(&link->input, length));
        else
            fail(link, CAUSE_CONNECTION, "it sent something that is not RESP");
    }
}

static void receive(struct link *link)
{
    bool filled = true;
    batching_note_read(&link->worker->batching, link->worker->now);
    for (int i = 0; filled && i < MOST_READS_A_TURN && link->state < LINK_DOOMED; i++) {
        ssize_t count = input_read(&link->input, &link->conn, &filled);
        if (count > 0) {
            link->progress_at = link->worker->now;
            take_values(link);
            if (UNLIKELY(link->worker->bounds.rest_link)) {
                link->worker->bounds.rest_link = filled = false;
                link->resting = true;
                link_schedule(link);
            }
        } else if (count != CONN_AGAIN) {
            fail(link, CAUSE_CONNECTION, count == 0 ? "it closed the connection" : conn_error(&link->conn));
        }
    }
    input_settle(&link->input);
    if (link->retired)
        link_schedule(link);
}

static void on_event(struct conn *conn, unsigned events)
{
    struct link *link = CONTAINER_OF(conn, struct link, conn);
    if (link->state >= LINK_DOOMED)
        return;
    worker_read_clock(link->worker);
    if (events & CONN_FAILED) {
        fail(link, CAUSE_CONNECTION, conn_error(conn));
        return;
    }
    if (UNLIKELY(link->state == LINK_CONNECTING)) {
        link->state = link->greetings_left ? LINK_GREETING : LINK_READY;
        link->progress_at = link->worker->now;
    }
    if (events & CONN_READABLE)
        receive(link);
    if (events & CONN_WRITABLE)
        link_schedule(link);
}

static void greet_with(struct link *link, size_t argc, const struct span *argv)
{
    struct text command = {0};
    resp_put_command(&command, argc, argv);
    output_append(&link->greeting, bytes_of(text_span(&command)));
    text_free(&command);
    link->greetings_left++;
}

/* No call goes out until all of this has succeeded, or it might run as another user or in another database.
 */
static void prepare_greeting(struct link *link, const struct config_pool *settings)
{
    if (settings->node_password && settings->node_user)
        greet_with(
            link, 3,
            (struct span[]){SPAN("AUTH"), span_of(settings->node_user), span_of(settings->node_password)});
    else if (settings->node_password)
        greet_with(link, 2, (struct span[]){SPAN("AUTH"), span_of(settings->node_password)});
    unsigned before_name = link->greetings_left;
    const char *name = link->kind.role == LINK_TO_PRIMARY ? link->node->route->link_name : "";
    if (name[0])
        greet_with(link, 3, (struct span[]){SPAN("CLIENT"), SPAN("SETNAME"), span_of(name)});
    if (link->kind.protocol == RESP3)
        greet_with(link, 2, (struct span[]){SPAN("HELLO"), SPAN("3")});

    uint32_t database = config_stored_database(settings, link->kind.database);
    if (database && link->kind.role != LINK_URGENT) {
        struct text number = {0};
        text_printf(&number, "%u", database);
        greet_with(link, 2, (struct span[]){SPAN("SELECT"), text_span(&number)});
        text_free(&number);
    }
    link->optional_greeting = name[0] ? link->greetings_left - before_name : 0;
}

static void dial(struct link *link, const struct endpoint *endpoint)
{
    int error = conn_dial(&link->conn, &link->worker->loop, endpoint, on_event);
    if (error == 0) {
        link->has_socket = true;
        link->node->stats.connections_opened++;
        prepare_greeting(link, link->node->pool_route->settings);
    } else if (conn_is_shortage(error)) {
        log_warning("out_of_descriptors", "cannot connect to node %s: %s", node_name(link->node),
                    uv_strerror(-error));
        link_doom(link, CAUSE_LIMIT, "the proxy is out of file descriptors");
    } else {
        fail(link, CAUSE_CONNECTION, uv_strerror(-error));
    }
}

struct link *link_open(struct node *node, struct link_kind kind)
{
    static _Thread_local uint64_t last_serial;
    struct link *link = allocate_zeroed(1, sizeof *link);
    link->serial = ++last_serial;
    link->worker = node->pool->worker;
    link->node = node;
    link->kind = kind;
    link->push_type = '>';
    link->progress_at = link->worker->now;
    list_init(&link->to_flush);
    list_init(&link->in_spares);
    list_append(&link->worker->links, &link->in_worker);
    list_append(&node->links, &link->in_node);

    const struct endpoint *endpoint =
        kind.role == LINK_TO_READER ? &node->route->reader : &node->route->primary;
    if (kind.role == LINK_TO_PRIMARY && node->route->state != NODE_UP)
        link_doom(link, CAUSE_NODE_DOWN, "it is down");
    else if (endpoint->length == 0)
        link_doom(link, CAUSE_NODE_DOWN, "its address is not known yet");
    else
        dial(link, endpoint);
    return link;
}

static void forget_reply(struct call *call, const struct reply *reply)
{
    (void)reply;
    blob_release_data(call);
}

void link_send_and_forget(struct link *link, struct bytes command)
{
    struct call *call = (struct call *)(void *)blob_new(sizeof *call)->data;
    call->on_reply = forget_reply;
    link_send(link, command, call);
}

struct precondition {
    struct call call;
    struct link *link;
    const char *why;
};

static void check_success(struct call *call, const struct reply *reply)
{
    struct precondition *precondition = CONTAINER_OF(call, struct precondition, call);
    if (reply->failure == CAUSE_NONE && value_is_error(reply->bytes.span))
        fail(precondition->link, CAUSE_CONNECTION, precondition->why);
    blob_release_data(precondition);
}

void link_expect_success(struct link *link, const char *why)
{
    struct precondition *precondition = (void *)blob_new(sizeof *precondition)->data;
    *precondition = (struct precondition){.call.on_reply = check_success, .link = link, .why = why};
    link_expect(link, &precondition->call);
}

static void finish(struct link *link)
{
    link_retire(link);
    destroy(link);
}

void links_flush(struct worker *worker)
{
    struct list batch;
    list_take_all(&batch, &worker->links_to_flush);
    for (struct list *item; (item = list_take(&batch));) {
        struct link *link = CONTAINER_OF(item, struct link, to_flush);
        if (UNLIKELY(link->state == LINK_DOOMED || (link->retired && !link->first)))
            finish(link);
        else if (link->state != LINK_CONNECTING)
            flush(link);
    }
}

static bool is_overdue(const struct link *link)
{
    const struct config_pool *settings = link->node->pool_route->settings;
    if (link->state == LINK_CONNECTING)
        return link->worker->now - link->progress_at > MILLISECONDS(settings->timeouts.connect);
    if (link->state >= LINK_DOOMED || (link->state == LINK_READY && (!link->first || link->patient)))
        return false;
    uint64_t since = link->first ? GREATER(link->progress_at, link->first->sent_at) : link->progress_at;
    return link->worker->now - since > MILLISECONDS(settings->timeouts.request);
}

bool links_check_timeouts(struct worker *worker)
{
    bool timing = false;
    LIST_EACH (item, &worker->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_worker);
        if (link->resting) {
            link->resting = worker->bounds.keep_resting;
            link->progress_at = worker->now;
            link_schedule(link);
        }
        /* If it was this thread that stood still, the reply is there. */
        if (link->state != LINK_CONNECTING && is_overdue(link))
            receive(link);
        if (is_overdue(link))
            fail(link, CAUSE_TIMEOUT,
                 link->state == LINK_CONNECTING ? "connecting timed out" : "it timed out");
        else if (!list_is_empty(&link->in_spares) && worker->now - link->progress_at > SPARE_LINK_LIFE)
            link_retire(link);
        timing |= link->state < LINK_READY || (link->first && !link->patient);
    }
    return timing;
}

/* `pool` NULL means every pool. */
static void fail_links(struct worker *worker, const struct pool *pool, const char *why)
{
    LIST_EACH (item, &worker->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_worker);
        if (pool && link->node->pool != pool)
            continue;
        link_doom(link, CAUSE_CONNECTION, why);
        finish(link);
    }
}

void links_fail_all(struct worker *worker, const char *why)
{
    fail_links(worker, NULL, why);
}

void links_fail_of_pool(struct pool *pool, const char *why)
{
    fail_links(pool->worker, pool, why);
}
