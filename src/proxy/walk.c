#include "proxy/walk.h"

#include "routing/records.h"

#include <stdio.h>

static void end_step(struct relocation *relocation)
{
    struct walk *walk = CONTAINER_OF(relocation, struct walk, relocation);
    struct view *view = relocation->view;
    if (!relocation->error.length)
        memcpy(walk->cursor, walk->next_cursor, sizeof walk->cursor);
    walk->on_step(walk);
    view_release(view);
}

static void consider(struct walk *walk, struct span key)
{
    struct relocation *relocation = &walk->relocation;
    const struct pool_route *route = relocation->view->route;
    struct way way = way_find(route, key);
    /* What the old ring does not place on this node is not ours to touch. */
    if (way.source != walk->node || key_is_reserved(key))
        return;
    uint32_t owner = way.skipped_count ? way.skipped[0] : way.node;
    if (route->nodes[owner].state == NODE_UP) {
        relocation_add(relocation, walk->database, key, &way);
    } else if (!relocation->error.length) {
        relocation->cause = CAUSE_NODE_DOWN;
        resp_put_error(&relocation->error, "ERR node %s is unavailable: it is down",
                       route->nodes[owner].settings->name);
    }
}

static void on_scanned(struct call *call, const struct reply *reply)
{
    struct walk *walk = CONTAINER_OF(call, struct walk, call);
    struct span rest = reply->bytes.span;
    if (value_next(&rest).type == '*') {
        struct span cursor = value_next(&rest).string;
        (void)snprintf(walk->next_cursor, sizeof walk->next_cursor, "%.*s", (int)LESSER(cursor.length, 20),
                       cursor.data);
        for (int64_t left = value_next(&rest).number; left > 0; left--, walk->scanned++)
            consider(walk, value_next(&rest).string);
    } else {
        relocation_fail(&walk->relocation, reply);
    }
    if (!relocation_start(&walk->relocation))
        end_step(&walk->relocation);
}

void walk_step(struct walk *walk, struct view *view, uint32_t node, size_t count)
{
    walk_free(walk);
    walk->relocation = (struct relocation){.view = view_retain(view), .on_done = end_step, .all_exist = true};
    walk->node = node;
    walk->scanned = 0;

    /* A new link may lead to a restarted or promoted server. That orders its keys anew, so the old cursor
     * would skip some. */
    struct link *link = node_link(view->nodes[node], (struct link_kind){.database = walk->database});
    if (link->serial != walk->link_serial)
        memcpy(walk->cursor, "0", 2);
    walk->link_serial = link->serial;

    struct text *command = worker_text(view->pool->worker);
    resp_put_header(command, '*', 6);
    resp_put_bulk(command, SPAN("SCAN"));
    resp_put_bulk(command, span_of(walk->cursor));
    resp_put_bulk(command, SPAN("MATCH"));
    resp_put_bulk(command, walk->pattern);
    resp_put_bulk(command, SPAN("COUNT"));
    resp_put_bulk_integer(command, (int64_t)count);
    walk->call.on_reply = on_scanned;
    link_send(link, bytes_of(text_span(command)), &walk->call);
}

void walk_free(struct walk *walk)
{
    text_free(&walk->relocation.error);
}
