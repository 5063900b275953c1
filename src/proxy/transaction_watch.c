/* WATCH, on a link borrowed until EXEC. Only one node can check its keys and commit in one step, so the
 * watched keys must share a node by rule. A WATCH that fails never lets the next EXEC through unguarded. */
#include "proxy/transaction_parts.h"

/* A command that changes a borrowed link's state. If it fails, the link is of no use to anyone. */
struct adjustment {
    struct call call;
    struct link *link;
};

static void on_adjusted(struct call *call, const struct reply *reply)
{
    if (value_is_error(reply->bytes.span))
        link_doom(CONTAINER_OF(call, struct adjustment, call)->link, CAUSE_CONNECTION,
                  "it refused to change a connection's state");
    blob_release_data(call);
}

/* `argument` is left out when negative. */
static void adjust(struct link *link, struct span name, int64_t argument)
{
    struct text *command = worker_text(link->worker);
    resp_put_header(command, '*', argument < 0 ? 1 : 2);
    resp_put_bulk(command, name);
    if (argument >= 0)
        resp_put_bulk_integer(command, argument);
    struct adjustment *adjustment = (void *)blob_new(sizeof *adjustment)->data;
    *adjustment = (struct adjustment){.call.on_reply = on_adjusted, .link = link};
    link_send(link, bytes_of(text_span(command)), &adjustment->call);
}

/* A client may send SELECT or HELLO while it watches. */
static void follow_kind(struct link *link, struct link_kind kind)
{
    if (link->kind.database != kind.database)
        adjust(link, SPAN("SELECT"), kind.database);
    if (link->kind.protocol != kind.protocol)
        adjust(link, SPAN("HELLO"), kind.protocol == RESP3 ? 3 : 2);
    link->kind = kind;
}

void watch_clear(struct watch *watch)
{
    if (watch->link) {
        if (watch->link->state < LINK_DOOMED)
            adjust(watch->link, SPAN("UNWATCH"), -1);
        node_return_link(watch->link);
    }
    text_free(&watch->keys);
    *watch = (struct watch){0};
}

static void lose(struct watch *watch)
{
    watch_clear(watch);
    watch->state = WATCH_LOST;
}

static void on_lost(struct link *link)
{
    struct watch *watch = link->context;
    watch->link = NULL;
    lose(watch);
}

static const struct link_borrower watcher = {.on_lost = on_lost};

struct span watch_first_key(const struct watch *watch)
{
    struct span rest = text_span(&watch->keys);
    return value_next(&rest).string;
}

void watch_follow_view(struct watch *watch, const struct view *view)
{
    if (watch->state != WATCH_HELD)
        return;
    bool holds = !watch->link->retired;
    for (struct span rest = text_span(&watch->keys); holds && rest.length;)
        holds = view_node_for(view, value_next(&rest).string) == watch->link->node;
    if (!holds)
        lose(watch);
}

struct link *watch_take_link(struct watch *watch, struct link_kind kind)
{
    struct link *link = watch->link;
    follow_kind(link, kind);
    watch->link = NULL;
    watch_clear(watch);
    return link;
}

static void on_watching(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    if (value_is_error(reply->bytes.span))
        lose(&request->client->transaction->watch);
    request_relay(request, reply);
}

static bool are_together(const struct watch *watch, const struct view *view,
                         const struct invocation *invocation)
{
    struct span first = watch->keys.length ? watch_first_key(watch) : invocation_key(invocation, 0);
    for (size_t i = 0; i < invocation->key_count; i++) {
        if (!placement_together(view->placement, first, invocation_key(invocation, i)))
            return false;
    }
    return true;
}

static void send_watch(struct watch *watch, struct request *request, const struct invocation *invocation)
{
    if (!watch->link)
        watch->link = node_borrow_link(view_node_for(request->view, invocation_key(invocation, 0)),
                                       request->kind, &watcher, watch);
    if (!watch->link) {
        lose(watch);
        request_fail(request, CAUSE_LIMIT,
                     "ERR too many clients are watching keys: see limits.dedicated_connections");
        return;
    }
    watch->state = WATCH_HELD;
    for (size_t i = 0; i < invocation->key_count; i++)
        resp_put_bulk(&watch->keys, invocation_key(invocation, i));
    follow_kind(watch->link, request->kind);
    request->call.on_reply = on_watching;
    link_send(watch->link, request->bytes, &request->call);
}

void watch_handle(struct request *request, const struct invocation *invocation)
{
    if (request->client->gates & GATE_MULTI) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR WATCH inside MULTI is not allowed");
        return;
    }
    if (!request_run_alone(request))
        return;
    struct watch *watch = &transaction_of(request->client)->watch;
    if (!are_together(watch, request->view, invocation)) {
        watch_clear(watch);
        watch->state = WATCH_SCATTERED;
        request_fail(
            request, CAUSE_CROSS_NODE,
            "CROSSSLOT Watched keys may be on different nodes: give them one {hash tag}, or give their "
            "prefix a route with together: true");
    } else if (watch->state > WATCH_HELD) {
        request_reply(request, SPAN("+OK\r\n"));
    } else if (transaction_has_room(request, request->bytes.span.length)) {
        send_watch(watch, request, invocation);
    } else {
        lose(watch);
    }
}
