/* A load generator that checks every reply. It reads a workload on standard input and prints its figures.
 *
 * A team is one client and its followers (subscribers, or blocked readers), which see the effect of what the
 * client sends. In a closed loop a team sends its next pipeline when all of the last one is answered. In an
 * open loop operations are due at a fixed rate, and latency runs from when they were due. */
#include "channel.h"
#include "tally.h"

#include "resp/frame.h"
#include "resp/value.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#define PATIENCE (20 * (uint64_t)SECOND)
#define WARMING_PIPELINES 4
#define READ_SIZE (256 * KIB)

struct queue {
    struct text bytes;
    size_t taken;
};

/* An entry of a connection's `awaited` queue; the operation's ids follow it. */
struct awaited {
    const struct exchange *exchange;
    uint64_t due;
    uint32_t id_count, replies_seen;
    enum outcome outcome;
    bool counted;
};

struct connection {
    struct channel channel;
    struct connection *leader; /* its followers come right after it */
    size_t team_awaits;        /* on a leader */
    bool wants_to_write;
    struct queue output, awaited;
    struct text partial_reply, cursor;
    struct reply_framer framer;
};

static const struct workload *workload;
static int poller;
static size_t all_await;
static uint64_t pipelines_sent;
static volatile sig_atomic_t stopped; /* by SIGUSR1, which ends the measuring early */

static struct span queue_rest(const struct queue *queue)
{
    return span_after(text_span(&queue->bytes), queue->taken);
}

static void queue_take(struct queue *queue, size_t length)
{
    queue->taken += length;
    size_t left = queue->bytes.length - queue->taken;
    if (left <= queue->taken / 4) {
        memmove(queue->bytes.data, queue->bytes.data + queue->taken, left);
        queue->bytes.length = left;
        queue->taken = 0;
    }
}

static void watch(struct connection *connection, int change)
{
    struct epoll_event event = {EPOLLIN | (connection->wants_to_write ? EPOLLOUT : 0), {.ptr = connection}};
    if (epoll_ctl(poller, change, connection->channel.socket, &event) != 0)
        fail("epoll_ctl: %s", strerror(errno));
}

static void flush(struct connection *connection)
{
    struct span rest;
    size_t written;
    while ((rest = queue_rest(&connection->output)).length &&
           (written = channel_write(&connection->channel, rest)))
        queue_take(&connection->output, written);
    if (connection->wants_to_write != (rest.length > 0)) {
        connection->wants_to_write = rest.length > 0;
        watch(connection, EPOLL_CTL_MOD);
    }
}

static void begin_exchange(struct connection *connection, struct awaited awaited, const char *ids)
{
    const struct exchange *exchange = awaited.exchange;
    struct text *output = &connection->output.bytes;
    pattern_append(&exchange->request, ids, output);
    if (exchange->takes_cursor) {
        resp_put_bulk(output, connection->cursor.length ? text_span(&connection->cursor) : SPAN("0"));
        text_append(output, exchange->after_cursor);
    }
    if (exchange->reply_count == 0)
        return;
    text_append(&connection->awaited.bytes, (struct span){(const char *)&awaited, sizeof(awaited)});
    text_append(&connection->awaited.bytes, (struct span){ids, awaited.id_count * ID_SIZE});
    connection->leader->team_awaits++;
    all_await++;
}

static void begin_operation(struct connection *leader, uint64_t due)
{
    static struct text scratch;
    const struct operation *operation = workload_draw_operation(workload);
    char *ids = text_reserve(&scratch, operation->id_count * ID_SIZE + 1);
    workload_draw_ids(workload, operation->id_count, ids);
    for (int i = 0; i <= workload->followers; i++) {
        struct awaited awaited = {.exchange = i ? &operation->follower : &operation->own,
                                  .due = due,
                                  .id_count = operation->id_count,
                                  .counted = i > 0 || workload->followers == 0};
        begin_exchange(leader + i, awaited, ids);
    }
}

/* Followers go first, so that a blocking read is on its way before the write that ends it. */
static void flush_team(struct connection *leader)
{
    for (int i = workload->followers; i >= 0; i--)
        flush(leader + i);
}

static enum outcome judge(const struct expectation *expectation, const char *ids, struct span reply)
{
    if (expectation_is_met(expectation, ids, reply))
        return OUTCOME_OK;
    enum outcome outcome = value_is_error(reply) ? OUTCOME_ERROR : OUTCOME_WRONG;
    if (value_is_null(reply))
        outcome = OUTCOME_MISS;
    tally_keep_example(outcome, reply);
    return outcome;
}

static void take_reply(struct connection *connection, struct span reply, uint64_t now)
{
    if (queue_rest(&connection->awaited).length == 0)
        fail("a reply came that nothing asked for");
    struct awaited *awaited = (void *)(connection->awaited.bytes.data + connection->awaited.taken);
    const struct exchange *exchange = awaited->exchange;
    enum outcome outcome = judge(&exchange->replies[awaited->replies_seen++], (char *)(awaited + 1), reply);
    awaited->outcome = GREATER(awaited->outcome, outcome);
    if (exchange->takes_cursor && outcome == OUTCOME_OK) {
        value_next(&reply);
        text_clear(&connection->cursor);
        text_append(&connection->cursor, value_next(&reply).string);
    }
    if (awaited->replies_seen < exchange->reply_count)
        return;
    if (awaited->counted || awaited->outcome != OUTCOME_OK)
        tally_operation(awaited->outcome, awaited->due, now);
    queue_take(&connection->awaited, sizeof(*awaited) + awaited->id_count * ID_SIZE);
    connection->leader->team_awaits--;
    all_await--;
}

/* Returns false if there was nothing to read. Whole replies are checked in one buffer that stays in cache. */
static bool receive(struct connection *connection)
{
    static char shared[READ_SIZE];
    struct text *partial = &connection->partial_reply;
    bool continued = partial->length > 0;
    char *into = continued ? text_reserve(partial, READ_SIZE) : shared;
    struct span input = {into, channel_read(&connection->channel, into, READ_SIZE)};
    if (input.length == 0)
        return false;
    if (continued) {
        text_commit(partial, input.length);
        input = text_span(partial);
    }

    uint64_t now = tally_now();
    while (input.length) {
        size_t length;
        enum frame_status status = frame_reply(&connection->framer, input, &length);
        if (status == FRAME_PARTIAL)
            break;
        if (status != FRAME_COMPLETE)
            fail("a reply is not RESP");
        take_reply(connection, (struct span){input.data, length}, now);
        input = span_after(input, length);
    }

    if (!continued) {
        text_append(partial, input);
    } else if (input.length < partial->length) {
        memmove(partial->data, input.data, input.length);
        partial->length = input.length;
    }
    return true;
}

/* Waiting for each greeting also keeps thousands of clients from overflowing the server's backlog. */
static void open_connection(struct connection *connection)
{
    const struct operation *greeting = &workload->greeting;
    channel_open(&connection->channel, workload);
    struct awaited awaited = {.exchange =
                                  connection == connection->leader ? &greeting->own : &greeting->follower};
    begin_exchange(connection, awaited, "");
    flush(connection);
    while (queue_rest(&connection->awaited).length)
        if (!receive(connection))
            fail("the server did not answer a new connection");
    channel_stop_blocking(&connection->channel);
    watch(connection, EPOLL_CTL_ADD);
}

static void send_pipeline(struct connection *leader)
{
    uint64_t now = tally_now();
    if (workload->reconnect) {
        channel_close(&leader->channel);
        open_connection(leader);
    }
    for (int i = 0; i < workload->pipeline; i++)
        begin_operation(leader, now);
    flush_team(leader);
    pipelines_sent++;
}

static void serve_events(uint64_t until, bool refill)
{
    struct epoll_event events[256];
    uint64_t now = tally_now();
    uint64_t wait = until > now ? until - now : 0;
    struct timespec timeout = {(time_t)(wait / SECOND), (long)(wait % SECOND)};
    int count = epoll_pwait2(poller, events, COUNT_OF(events), &timeout, NULL);
    if (count < 0 && errno != EINTR)
        fail("epoll_pwait2: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        if (events[i].events & EPOLLOUT)
            flush(connection);
        if (events[i].events & ~EPOLLOUT && receive(connection) && refill && !connection->leader->team_awaits)
            send_pipeline(connection->leader);
    }
}

static struct connection *leader_of(struct connection *connections, uint64_t team)
{
    return connections + team % workload->clients * (1 + workload->followers);
}

/* A server allocates its buffers during the first pipelines, so warming up lasts until those are done. */
static void run_closed_loop(uint64_t until)
{
    while (!stopped && tally_now() < until && !workload_is_filled(workload))
        serve_events(until, true);
    while (workload->warmup > 0 && pipelines_sent < (uint64_t)workload->clients * WARMING_PIPELINES) {
        uint64_t now = tally_now();
        if (now > until + PATIENCE)
            fail("the server stalled while warming up");
        serve_events(now + SECOND, true);
    }
}

static void run_open_loop(struct connection *connections, uint64_t start, uint64_t until)
{
    static uint64_t sent;
    for (;;) {
        uint64_t due = start + (uint64_t)((double)sent * SECOND / workload->rate);
        uint64_t now = tally_now();
        if (stopped || (due >= until && now >= until))
            return;
        if (due > now) {
            serve_events(LESSER(due, until), false);
            continue;
        }
        struct connection *leader = leader_of(connections, sent++);
        begin_operation(leader, due);
        flush_team(leader);
        /* Catching up must not leave the replies unread. */
        if (sent % 32 == 0)
            serve_events(now, false);
    }
}

static void run(struct connection *connections, uint64_t start, double seconds)
{
    uint64_t until = tally_now() + (uint64_t)(seconds * SECOND);
    if (workload->rate > 0)
        run_open_loop(connections, start, until);
    else
        run_closed_loop(until);
}

static void stop(int signal_number)
{
    (void)signal_number;
    stopped = 1;
}

int main(void)
{
    static struct connection *connections;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGUSR1, stop);
    /* The default slack of 50 microseconds would show up as latency in an open loop. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    workload = workload_read();
    poller = epoll_create1(0);

    size_t team_size = 1 + workload->followers;
    connections = allocate_zeroed(workload->clients * team_size, sizeof(*connections));
    for (size_t i = 0; i < workload->clients * team_size; i++) {
        connections[i].leader = leader_of(connections, i / team_size);
        open_connection(&connections[i]);
    }

    for (int team = 0; workload->rate == 0 && team < workload->clients; team++)
        send_pipeline(leader_of(connections, team));
    uint64_t start = tally_now();
    run(connections, start, workload->warmup);
    tally_open(workload->watched_pid);
    run(connections, start, workload->seconds);
    tally_close();

    uint64_t deadline = tally_now() + PATIENCE;
    while (all_await && tally_now() < deadline)
        serve_events(deadline, false);
    if (all_await)
        fail("%zu requests were never answered", all_await);
    if (workload->fill && !workload_is_filled(workload))
        fail("time ran out before every key was filled");
    tally_print();
    return 0;
}
