/* WAIT and WAITAOF, on a link borrowed from each node. A node counts from the connection's own latest write,
 * and the client's writes took other links. So each link first writes a marker, which follows them all in the
 * replication stream. */
#include "proxy/client.h"
#include "proxy/feature.h"
#include "proxy/gather.h"
#include "routing/records.h"

#define MARKER RESERVED_PREFIX "wait"

static void on_lost(struct link *link);

static const struct link_borrower borrower = {.on_lost = on_lost};

/* gather->extra holds the links. The parts go in pairs: the marker's, then the command's. */
static struct link **links_of(const struct gather *gather)
{
    return gather->extra;
}

static void interrupt(struct gather *gather, const char *why)
{
    for (size_t i = 0; i < gather->count / 2; i++) {
        if (links_of(gather)[i])
            link_doom(links_of(gather)[i], CAUSE_CONNECTION, why);
    }
}

static void on_lost(struct link *link)
{
    struct gather *gather = link->context;
    for (size_t i = 0; i < gather->count / 2; i++) {
        if (links_of(gather)[i] == link)
            links_of(gather)[i] = NULL;
    }
    interrupt(gather, "the wait was given up, because another node failed");
}

static void abandon(struct request *request)
{
    LIST_EACH (item, &request->client->worker->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_worker);
        if (link->borrower == &borrower && ((struct gather *)link->context)->request == request)
            link_doom(link, CAUSE_CONNECTION, "the proxy is closing this connection");
    }
}

/* WAIT answers with one count, and WAITAOF with an array of two. */
static void reply_with_least(struct gather *gather)
{
    for (size_t i = 0; i < gather->count / 2; i++) {
        if (links_of(gather)[i])
            node_return_link(links_of(gather)[i]);
    }
    if (gather_relay_error(gather))
        return;
    int64_t least[2] = {INT64_MAX, INT64_MAX};
    bool is_pair = gather->parts[1].reply.bytes.span.data[0] == '*';
    for (size_t i = 1; i < gather->count; i += 2) {
        struct span rest = gather->parts[i].reply.bytes.span;
        if (is_pair)
            value_next(&rest);
        for (size_t j = 0; j < COUNT_OF(least); j++) {
            int64_t count = value_next(&rest).number;
            least[j] = LESSER(least[j], count);
        }
    }
    struct text *reply = worker_text(gather->request->client->worker);
    if (is_pair)
        resp_put_header(reply, '*', 2);
    for (size_t j = 0; j <= is_pair; j++)
        resp_put_header(reply, ':', least[j]);
    request_reply(gather->request, text_span(reply));
}

static void send_wait(struct gather *gather, struct link *link, const struct invocation *invocation)
{
    struct worker *worker = link->worker;
    struct text *command = worker_text(worker);
    resp_put_command(command, 3, (struct span[]){SPAN("SET"), SPAN(MARKER), SPAN("")});
    gather_send(gather, link, bytes_of(text_span(command)));

    resp_put_command(worker_text(worker), 2, (struct span[]){SPAN("DEL"), SPAN(MARKER)});
    link_send_and_forget(link, bytes_of(text_span(command)));

    /* Inside a transaction it must not block. */
    resp_put_header(worker_text(worker), '*', (int64_t)invocation->argc);
    for (size_t i = 0; i < invocation->argc; i++)
        resp_put_bulk(command,
                      gather->request->inner && i + 1 == invocation->argc ? SPAN("1") : invocation->argv[i]);
    gather_send(gather, link, bytes_of(text_span(command)));
    link->patient = !gather->request->inner;
}

static bool is_asked(const struct view *view, const struct node *node)
{
    return node->route->state == NODE_UP || view->settings->mode == MODE_STORE || node == view_any_node(view);
}

static void handle_wait(struct request *request, const struct invocation *invocation)
{
    if (!request_run_alone(request))
        return;
    const struct view *view = request->view;
    size_t asked = 0;
    for (uint32_t i = 0; i < view->node_count; i++)
        asked += is_asked(view, view->nodes[i]);
    if (!pool_reserve_links(view->pool, asked)) {
        request_fail(request, CAUSE_LIMIT,
                     "ERR too many clients are waiting: see limits.dedicated_connections");
        return;
    }
    struct gather *gather = gather_new(request, 2 * (size_t)view->node_count,
                                       view->node_count * sizeof(struct link *), reply_with_least);
    for (uint32_t i = 0; i < view->node_count; i++) {
        if (!is_asked(view, view->nodes[i]))
            continue;
        struct link *link = node_borrow_reserved_link(view->nodes[i], request->kind, &borrower, gather);
        links_of(gather)[gather->count / 2] = link;
        send_wait(gather, link, invocation);
    }
    request_leave_view(request);
    client_wait_openly(request, abandon);
}

static void follow_view(struct pool *pool, struct view *previous)
{
    (void)previous;
    LIST_EACH (item, &pool->worker->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_worker);
        if (link->borrower == &borrower && (link->retired || link->node->route->state != NODE_UP))
            link_doom(link, CAUSE_NODE_DOWN, "it is down, or has been replaced");
    }
}

const struct feature replication_wait_feature = {
    .bindings = (const struct binding[]){{"wait", handle_wait}, {"waitaof", handle_wait}, {0}},
    .view_changed = follow_view,
};
