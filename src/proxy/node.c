#include "proxy/node.h"

#include "proxy/pool.h"

#define TROUBLE_REPORT_INTERVAL MILLISECONDS(100)

struct node *node_new(struct pool *pool, uint32_t id)
{
    struct node *node = allocate_zeroed(1, sizeof *node);
    node->pool = pool;
    node->id = id;
    list_init(&node->links);
    list_init(&node->spare_links);
    return node;
}

static uint32_t incarnation_of(const struct node_route *route, enum link_role role)
{
    return role == LINK_TO_READER ? route->reader_incarnation : route->incarnation;
}

static void follow_route(struct link *link, const struct node_route *before, const struct node_route *now)
{
    if (link_is_listening(link))
        return;
    enum link_role role = link->kind.role;
    bool down = role == LINK_TO_PRIMARY && now->was_out;
    /* A store's node may only be slow, and what it has been sent deserves the whole request timeout. */
    bool gives_up = link->state != LINK_READY || link->node->pool_route->settings->mode == MODE_CACHE;
    if (down && gives_up)
        link_doom(link, CAUSE_NODE_DOWN, "it is down");
    if (incarnation_of(before, role) != incarnation_of(now, role) ||
        strcmp(before->link_name, now->link_name) != 0 || (down && !link->dedicated) ||
        link->state == LINK_DOOMED)
        link_retire(link);
}

void node_enter_view(struct node *node, struct pool_route *route, uint32_t index)
{
    struct pool_route *previous = node->pool_route;
    const struct node_route *before = node->route;
    node->views++;
    node->pool_route = pool_route_retain(route);
    node->route = &route->nodes[index];
    if (!previous)
        return;
    LIST_EACH (link, &node->links)
        follow_route(CONTAINER_OF(link, struct link, in_node), before, node->route);
    pool_route_release(previous);
}

void node_collect(struct node *node)
{
    if (node->views > 0 || !list_is_empty(&node->links))
        return;
    pool_route_release(node->pool_route);
    free(node);
}

void node_leave_view(struct node *node)
{
    if (--node->views > 0)
        return;
    LIST_EACH (item, &node->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_node);
        if (!link_is_listening(link))
            link_retire(link);
    }
    node_collect(node);
}

static bool is_of_kind(const struct link *link, struct link_kind kind)
{
    return link->kind.role == kind.role && link->kind.protocol == kind.protocol &&
           link->kind.database == kind.database;
}

struct link *node_find_link(struct node *node, struct link_kind kind)
{
    LIST_EACH (item, &node->links) {
        struct link *link = CONTAINER_OF(item, struct link, in_node);
        if (!link->dedicated && !link->retired && is_of_kind(link, kind))
            return link;
    }
    struct link *link = link_open(node, kind);
    if (kind.database == 0)
        node->usual[kind.role][kind.protocol] = link;
    return link;
}

static struct link *take_spare_link(struct node *node, struct link_kind kind)
{
    LIST_EACH (item, &node->spare_links) {
        struct link *link = CONTAINER_OF(item, struct link, in_spares);
        if (is_of_kind(link, kind) && node->route->state == NODE_UP && link->state < LINK_DOOMED) {
            list_remove(item);
            return link;
        }
    }
    return NULL;
}

struct link *node_borrow_link(struct node *node, struct link_kind kind, const struct link_borrower *borrower,
                              void *context)
{
    return pool_reserve_links(node->pool, 1) ? node_borrow_reserved_link(node, kind, borrower, context)
                                             : NULL;
}

struct link *node_borrow_reserved_link(struct node *node, struct link_kind kind,
                                       const struct link_borrower *borrower, void *context)
{
    struct link *link = take_spare_link(node, kind);
    if (!link)
        link = link_open(node, kind);
    link->dedicated = true;
    link->borrower = borrower;
    link->context = context;
    node->pool->dedicated_links++;
    return link;
}

struct link *node_open_listening_link(struct node *node, const struct link_borrower *borrower, void *context)
{
    struct link *link = link_open(node, (struct link_kind){.protocol = RESP2, .role = LINK_TO_PRIMARY});
    link->push_type = LISTENING_PUSH_TYPE;
    link->dedicated = true;
    link->borrower = borrower;
    link->context = context;
    return link;
}

void node_return_link(struct link *link)
{
    link_end_loan(link);
    link->patient = false;
    if (link->retired)
        link_retire(link);
    else
        list_append(&link->node->spare_links, &link->in_spares);
}

void node_forget_link(struct node *node, struct link *link)
{
    struct link **usual = &node->usual[link->kind.role][link->kind.protocol];
    if (*usual == link)
        *usual = NULL;
    list_remove(&link->in_spares);
}

void node_report_trouble(struct node *node)
{
    struct worker *worker = node->pool->worker;
    if (worker->now - node->trouble_reported_at < TROUBLE_REPORT_INTERVAL)
        return;
    node->trouble_reported_at = worker->now;
    workers_report_trouble(worker, node->id);
}
