/* SCAN walks the nodes in the order of their names. Its cursor holds no state of the proxy's, so any proxy
 * can continue it:
 *
 *   cursor = (node's cursor * rank count + node's rank) << 16 | stamp
 *
 * The stamp comes from the placement. A cursor from another placement starts the walk again, which repeats
 * keys, as SCAN may, and misses none. */
#include "proxy/client.h"
#include "proxy/feature.h"
#include "proxy/keyspace.h"

#include <xxhash.h>

#define STAMP_BITS 16
#define STAMP_MASK ((1U << STAMP_BITS) - 1)

struct position {
    uint64_t node_cursor;
    uint32_t rank;
};

static uint64_t stamp_of(const struct view *view)
{
    uint64_t stamp = placement_fingerprint(view->placement) + view->route->change.move_id;
    for (uint32_t i = 0; view->has_ejected && i < view->member_count; i++)
        stamp = XXH3_64bits_withSeed(node_name(view->members[i]), strlen(node_name(view->members[i])), stamp);
    return (stamp + view->member_count) % STAMP_MASK + 1;
}

/* A key that moves to a node already walked is found the second time round. */
static uint32_t rank_count(const struct view *view)
{
    return view->member_count * (view->route->change.phase == RING_MOVING ? 2 : 1);
}

static struct position decode(const struct view *view, uint64_t cursor)
{
    if ((cursor & STAMP_MASK) != stamp_of(view))
        return (struct position){0};
    cursor >>= STAMP_BITS;
    return (struct position){cursor / rank_count(view), (uint32_t)(cursor % rank_count(view))};
}

/* False if it does not fit a signed 64-bit integer, which is what many clients keep it in. */
static bool encode(const struct view *view, struct position position, int64_t *cursor)
{
    if (position.node_cursor >= ((uint64_t)INT64_MAX >> STAMP_BITS) / rank_count(view))
        return false;
    uint64_t place = position.node_cursor * rank_count(view) + position.rank;
    *cursor = position.rank == rank_count(view) ? 0 : (int64_t)(place << STAMP_BITS | stamp_of(view));
    return true;
}

static bool read_cursor(struct span written, uint64_t *cursor)
{
    *cursor = 0;
    for (size_t i = 0; i < written.length; i++) {
        unsigned digit = (unsigned char)written.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(*cursor, 10, cursor) ||
            __builtin_add_overflow(*cursor, digit, cursor))
            return false;
    }
    return true;
}

static void on_scanned(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct request *request = gather->request;
    struct position position = *(struct position *)gather->extra;
    struct span rest = gather->parts[0].reply.bytes.span;
    value_next(&rest);
    bool readable = read_cursor(value_next(&rest).string, &position.node_cursor);
    position.rank += position.node_cursor == 0;
    int64_t cursor = 0;
    if (!readable || !encode(request->view, position, &cursor)) {
        request_fail(request, CAUSE_LIMIT, "ERR node %s gave a SCAN cursor too large to pass on",
                     node_name(gather->parts[0].reply.node));
        return;
    }

    struct text keys = {0};
    size_t count = keyspace_copy_visible(request->client, &rest, &keys);
    struct text *reply = worker_text(request->client->worker);
    resp_put_header(reply, '*', 2);
    resp_put_bulk_integer(reply, cursor);
    resp_put_header(reply, '*', (int64_t)count);
    text_append(reply, text_span(&keys));
    text_free(&keys);
    request_reply(request, text_span(reply));
}

static void handle_scan(struct request *request, const struct invocation *invocation)
{
    uint64_t cursor = 0;
    if (!read_cursor(invocation->argv[1], &cursor)) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR invalid cursor");
        return;
    }
    struct position position = decode(request->view, cursor);
    struct text *command = worker_text(request->client->worker);
    resp_put_header(command, '*', (int64_t)invocation->argc);
    resp_put_bulk(command, SPAN("SCAN"));
    resp_put_bulk_integer(command, (int64_t)position.node_cursor);
    for (size_t i = 2; i < invocation->argc; i++)
        resp_put_bulk(command, invocation->argv[i]);

    struct gather *gather = gather_new(request, 1, sizeof position, on_scanned);
    *(struct position *)gather->extra = position;
    struct link *link =
        node_link(request->view->members[position.rank % request->view->member_count], request->kind);
    gather_send(gather, link, bytes_of(text_span(command)));
}

const struct feature scan_feature = {
    .bindings = (const struct binding[]){{"scan", handle_scan}, {0}},
};
