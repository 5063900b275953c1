/* A worker's side of a Redis node: which link a command takes to it. Views and links keep a node alive. */
#pragma once

#include "proxy/link.h"
#include "routing/snapshot.h"

struct pool;

struct node {
    struct link *usual[LINK_ROLE_COUNT][PROTOCOL_COUNT]; /* the shared links to database 0, where open */
    const struct node_route *route;                      /* from the latest view that named it */
    uint32_t part;                                       /* scratch for splitting one command; else 0 */
    bool takes_multi;                                    /* see multi.h */
    struct node_stats stats;
    uint32_t id;
    struct pool *pool;
    struct pool_route *pool_route;
    struct list links;
    struct list spare_links;
    size_t views;
    uint64_t trouble_reported_at;
};

struct node *node_new(struct pool *pool, uint32_t id);
void node_enter_view(struct node *node, struct pool_route *route, uint32_t index);
void node_leave_view(struct node *node);

static inline const char *node_name(const struct node *node)
{
    return node->route->settings->name;
}

struct link *node_find_link(struct node *node, struct link_kind kind);

/* The link that the worker's clients share. Never NULL: one to a node that is down fails its calls promptly.
 * Use it at once, and leave no state on it. */
static inline struct link *node_link(struct node *node, struct link_kind kind)
{
    struct link *link = node->usual[kind.role][kind.protocol];
    return LIKELY(link && kind.database == 0) ? link : node_find_link(node, kind);
}

/* A link for one borrower, or NULL at limits.dedicated_connections. It is the borrower's until it calls
 * node_return_link or link_close, or hears on_lost. */
struct link *node_borrow_link(struct node *node, struct link_kind kind, const struct link_borrower *borrower,
                              void *context);
struct link *node_borrow_reserved_link(struct node *node, struct link_kind kind,
                                       const struct link_borrower *borrower, void *context);

/* Keeps the link for the next borrower. Calls may still wait on it, if they end promptly and leave no state.
 */
void node_return_link(struct link *link);

/* A link to subscribe on, outside limits.dedicated_connections. No new view retires it, since messages would
 * be lost: the borrower closes it. */
struct link *node_open_listening_link(struct node *node, const struct link_borrower *borrower, void *context);

/* For link.c. */
void node_forget_link(struct node *node, struct link *link);
void node_collect(struct node *node);
void node_report_trouble(struct node *node);
