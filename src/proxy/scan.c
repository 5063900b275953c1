/* SCAN walks the nodes in the order of their names. Its cursor holds no state of the proxy's, so any proxy
 * can continue it:
 *
 *   cursor = (node's cursor * rank count + node's rank) << 16 | stamp
 *
 * The stamp comes from the placement. A cursor from another placement starts the walk again, which repeats
 * keys, as SCAN may, and misses none. */
#include "proxy/scan.h"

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
struct scan_space scan_space_of(const struct view *view)
{
    return (struct scan_space){stamp_of(view),
                               view->member_count * (view->route->change.phase == RING_MOVING ? 2 : 1)};
}

static struct position decode(struct scan_space space, uint64_t cursor)
{
    REQUIRE(space.rank_count > 0);
    if ((cursor & STAMP_MASK) != space.stamp)
        return (struct position){0};
    cursor >>= STAMP_BITS;
    return (struct position){cursor / space.rank_count, (uint32_t)(cursor % space.rank_count)};
}

/* False if it does not fit a signed 64-bit integer, which is what many clients keep it in. */
static bool encode(struct scan_space space, struct position position, int64_t *cursor)
{
    if (position.node_cursor >= ((uint64_t)INT64_MAX >> STAMP_BITS) / space.rank_count)
        return false;
    uint64_t place = position.node_cursor * space.rank_count + position.rank;
    *cursor = position.rank == space.rank_count ? 0 : (int64_t)(place << STAMP_BITS | space.stamp);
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

bool scan_put_command(struct text *out, struct scan_space space, struct span frame, uint32_t *rank)
{
    int64_t argc = value_next(&frame).number;
    value_next(&frame);
    uint64_t cursor = 0;
    if (!read_cursor(value_next(&frame).string, &cursor))
        return false;
    struct position position = decode(space, cursor);
    *rank = position.rank;
    resp_put_header(out, '*', argc);
    resp_put_bulk(out, SPAN("SCAN"));
    resp_put_bulk_integer(out, (int64_t)position.node_cursor);
    text_append(out, frame);
    return true;
}

void scan_put_reply(struct text *out, const struct client *client, struct scan_space space, uint32_t rank,
                    struct span reply)
{
    struct position position = {.rank = rank};
    value_next(&reply);
    bool readable = read_cursor(value_next(&reply).string, &position.node_cursor);
    position.rank += position.node_cursor == 0;
    int64_t cursor = 0;
    if (!readable || !encode(space, position, &cursor)) {
        resp_put_error(out, "ERR a node gave a SCAN cursor too large to pass on");
        return;
    }
    resp_put_header(out, '*', 2);
    resp_put_bulk_integer(out, cursor);
    keyspace_put_visible(out, client, reply);
}

static void on_scanned(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct request *request = gather->request;
    struct text *reply = worker_text(request->client->worker);
    scan_put_reply(reply, request->client, scan_space_of(request->view), *(uint32_t *)gather->extra,
                   gather->parts[0].reply.bytes.span);
    request_reply(request, text_span(reply));
}

static void handle_scan(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    const struct view *view = request->view;
    struct text *command = worker_text(request->client->worker);
    uint32_t rank = 0;
    if (!scan_put_command(command, scan_space_of(view), request->bytes.span, &rank)) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR invalid cursor");
        return;
    }
    struct gather *gather = gather_new(request, 1, sizeof rank, on_scanned);
    *(uint32_t *)gather->extra = rank;
    gather_send(gather, node_link(view->members[rank % view->member_count], request->kind),
                bytes_of(text_span(command)));
}

const struct feature scan_feature = {
    .bindings = (const struct binding[]){{"scan", handle_scan}, {0}},
};
