#include "proxy/hot_tracker.h"

#define PING_INTERVAL MILLISECONDS(15)
#define PAUSE_AFTER_LOSS MILLISECONDS(250)
#define PAUSE_AFTER_REFUSAL MILLISECONDS(60000)
#define LONGEST_LIFE_MILLISECONDS INT32_MAX

/* A hash with this many fields or more takes too long to ask about. */
#define MOST_FIELDS 4096

#define COMMAND(...) COUNT_OF(((struct span[]){__VA_ARGS__})), ((struct span[]){__VA_ARGS__})

typedef void reply_handler(struct call *call, const struct reply *reply);

static void release(struct tracker *tracker)
{
    if (--tracker->references == 0)
        free(tracker);
}

static void drop_link(struct tracker *tracker)
{
    if (tracker->link)
        link_close(tracker->link);
    tracker->link = NULL;
}

static void lose(struct tracker *tracker)
{
    if (tracker->state >= TRACKER_FORBIDDEN)
        return;
    drop_link(tracker);
    tracker->state = TRACKER_LOST;
    tracker->retry_at = tracker->pool->worker->now + PAUSE_AFTER_LOSS;
    tracker->on_change(tracker, NULL);
}

static void on_lost(struct link *link)
{
    struct tracker *tracker = link->context;
    tracker->link = NULL;
    lose(tracker);
}

static void on_push(struct link *link, struct bytes push)
{
    struct tracker *tracker = link->context;
    struct span rest = push.span;
    if (value_next(&rest).type != '>' || !span_equals(value_next(&rest).string, SPAN("invalidate")))
        return;
    struct value keys = value_next(&rest);
    if (keys.type != '*')
        tracker->on_change(tracker, NULL);
    for (int64_t i = 0; keys.type == '*' && i < keys.number; i++) {
        struct span key = value_next(&rest).string;
        tracker->on_change(tracker, &key);
    }
}

/* The handler must release the tracker. */
static void expect(struct tracker *tracker, struct call *call, reply_handler *handler)
{
    tracker->references++;
    call->on_reply = handler;
    link_expect(tracker->link, call);
}

static struct bytes format_command(struct text *into, size_t argc, const struct span *argv)
{
    resp_put_command(into, argc, argv);
    return bytes_of(text_span(into));
}

static void ask(struct tracker *tracker, struct call *call, reply_handler *handler, size_t argc,
                const struct span *argv)
{
    struct text command = {0};
    link_write(tracker->link, format_command(&command, argc, argv));
    text_free(&command);
    expect(tracker, call, handler);
}

static bool is_passing_trouble(const struct reply *reply)
{
    return reply->failure != CAUSE_NONE || value_says_not_ready(reply->bytes.span);
}

static void do_without_tracking(struct tracker *tracker, const struct node *node)
{
    const struct config_pool *settings = tracker->pool->view->settings;
    if (settings->hot_keys.allow_untracked) {
        log_info("tracking_forbidden",
                 "node %s of pool %s forbids client tracking: copies of its hot keys may be up to %u ms old",
                 node_name(node), settings->name, settings->hot_keys.max_age);
        tracker->state = TRACKER_UNTRACKED;
        return;
    }
    log_warning("tracking_forbidden",
                "node %s of pool %s forbids client tracking, so its hot keys are not copied: allow HELLO and "
                "CLIENT TRACKING there, or set hot_keys.allow_untracked",
                node_name(node), settings->name);
    drop_link(tracker);
    tracker->state = TRACKER_FORBIDDEN;
    tracker->retry_at = tracker->pool->worker->now + PAUSE_AFTER_REFUSAL;
}

static void take_start_reply(struct tracker *tracker, const struct reply *reply)
{
    if (is_passing_trouble(reply))
        lose(tracker);
    else if (tracker->state == TRACKER_STARTING && value_is_error(reply->bytes.span))
        do_without_tracking(tracker, reply->node);
}

static void on_hello(struct call *call, const struct reply *reply)
{
    struct tracker *tracker = CONTAINER_OF(call, struct tracker, hello);
    take_start_reply(tracker, reply);
    release(tracker);
}

static void on_enabled(struct call *call, const struct reply *reply)
{
    struct tracker *tracker = CONTAINER_OF(call, struct tracker, enable);
    take_start_reply(tracker, reply);
    if (tracker->state == TRACKER_STARTING)
        tracker->state = TRACKER_TRACKING;
    release(tracker);
}

static void on_probed(struct call *call, const struct reply *reply)
{
    struct tracker *tracker = CONTAINER_OF(call, struct tracker, probe);
    struct span rest = reply->bytes.span;
    bool answered = value_next(&rest).type == '*';
    tracker->has_field_lifetimes = !answered || !value_is_null(rest);
    release(tracker);
}

struct tracker *tracker_open(struct node *node, void (*on_change)(struct tracker *, const struct span *))
{
    static const struct link_borrower borrower = {.on_push = on_push, .on_lost = on_lost};
    struct tracker *tracker = allocate(sizeof *tracker);
    *tracker = (struct tracker){.on_change = on_change, .pool = node->pool, .references = 1};
    /* In RESP2 at first, so that a node without HELLO is not taken for a broken one. */
    tracker->link = node_borrow_link(node, (struct link_kind){.protocol = RESP2}, &borrower, tracker);
    if (!tracker->link) {
        lose(tracker);
        return tracker;
    }
    ask(tracker, &tracker->probe, on_probed, COMMAND(SPAN("COMMAND"), SPAN("INFO"), SPAN("HPTTL")));
    ask(tracker, &tracker->hello, on_hello, COMMAND(SPAN("HELLO"), SPAN("3")));
    ask(tracker, &tracker->enable, on_enabled, COMMAND(SPAN("CLIENT"), SPAN("TRACKING"), SPAN("ON")));
    return tracker;
}

void tracker_close(struct tracker *tracker)
{
    drop_link(tracker);
    tracker->state = TRACKER_LOST;
    release(tracker);
}

static void on_pong(struct call *call, const struct reply *reply)
{
    struct tracker *tracker = CONTAINER_OF(call, struct tracker, ping);
    tracker->is_pinging = false;
    if (is_passing_trouble(reply))
        lose(tracker);
    else
        tracker->confirmed_at = call->sent_at;
    release(tracker);
}

bool tracker_vouches_for(struct tracker *tracker, uint64_t sent_at)
{
    if (UNLIKELY(tracker->state != TRACKER_TRACKING))
        return tracker->state == TRACKER_UNTRACKED;
    uint64_t now = tracker->pool->worker->now;
    if (UNLIKELY(now - tracker->confirmed_at > PING_INTERVAL) && !tracker->is_pinging) {
        tracker->is_pinging = true;
        ask(tracker, &tracker->ping, on_pong, COMMAND(SPAN("PING")));
    }
    return now - GREATER(tracker->confirmed_at, sent_at) < MOST_STALENESS;
}

static struct span name_of(const struct tracked_key *key)
{
    return (struct span){key->name, key->length};
}

static struct tracker *enter_database(const struct tracked_key *key)
{
    struct tracker *tracker = key->tracker;
    if (tracker->database != key->database) {
        struct text select = {0};
        text_append(&select, SPAN("*2\r\n$6\r\nSELECT\r\n"));
        resp_put_bulk_integer(&select, key->database);
        link_send_and_forget(tracker->link, bytes_of(text_span(&select)));
        text_free(&select);
        tracker->database = key->database;
    }
    return tracker;
}

void tracked_key_release(struct tracked_key *key)
{
    key->is_released = true;
    if (key->state < KEY_KNOWN)
        return;
    release(key->tracker);
    free(key);
}

/* The key, if its questions go on. `type` is what the answer should be. */
static struct tracked_key *take_answer(struct call *call, const struct reply *reply, char type)
{
    struct tracked_key *key = CONTAINER_OF(call, struct tracked_key, call);
    /* Never the last reference: the key holds one too. */
    key->tracker->references--;
    if (!key->is_released && key->tracker->link && reply->bytes.span.data[0] == type)
        return key;
    key->state = KEY_UNKNOWABLE;
    if (key->is_released)
        tracked_key_release(key);
    return NULL;
}

/* The node measured it at some time between the question and the answer, in whole milliseconds. */
static void note_lifetime(struct tracked_key *key, int64_t milliseconds)
{
    if (milliseconds < 0 || milliseconds > LONGEST_LIFE_MILLISECONDS)
        return;
    uint64_t life = MILLISECONDS(milliseconds);
    key->lives_until = LESSER(key->lives_until, key->call.sent_at + life - MILLISECONDS(1));
    key->expired_by = LESSER(key->expired_by, key->tracker->pool->worker->now + life + MILLISECONDS(2));
}

static void on_field_lifetimes(struct call *call, const struct reply *reply)
{
    struct span rest = reply->bytes.span;
    /* A node that hides its command table shows only here that it has no such command. */
    bool unknown = span_starts_with(rest, SPAN("-ERR unknown command"));
    struct tracked_key *key = take_answer(call, reply, unknown ? '-' : '*');
    if (!key)
        return;
    key->tracker->has_field_lifetimes = !unknown;
    for (int64_t left = value_next(&rest).number; !unknown && left > 0; left--)
        note_lifetime(key, value_next(&rest).number);
    key->state = KEY_KNOWN;
}

static void on_fields(struct call *call, const struct reply *reply)
{
    struct tracked_key *key = take_answer(call, reply, '*');
    if (!key)
        return;
    struct span fields = reply->bytes.span;
    int64_t count = value_next(&fields).number;
    if (count == 0 || count >= MOST_FIELDS) {
        key->state = KEY_UNKNOWABLE;
        return;
    }
    struct tracker *tracker = enter_database(key);
    struct text command = {0};
    resp_put_header(&command, '*', 4 + count);
    resp_put_bulk(&command, SPAN("HPTTL"));
    resp_put_bulk(&command, name_of(key));
    resp_put_bulk(&command, SPAN("FIELDS"));
    resp_put_bulk_integer(&command, count);
    text_append(&command, fields);
    link_write(tracker->link, bytes_of(text_span(&command)));
    text_free(&command);
    expect(tracker, call, on_field_lifetimes);
}

static void on_type(struct call *call, const struct reply *reply)
{
    struct tracked_key *key = take_answer(call, reply, '+');
    if (!key)
        return;
    if (!span_equals(reply->bytes.span, SPAN("+hash\r\n"))) {
        key->state = KEY_KNOWN;
        return;
    }
    struct text most = {0};
    text_printf(&most, "%d", MOST_FIELDS);
    ask(enter_database(key), call, on_fields, COMMAND(SPAN("HRANDFIELD"), name_of(key), text_span(&most)));
    text_free(&most);
}

static void on_lifetime(struct call *call, const struct reply *reply)
{
    struct tracked_key *key = take_answer(call, reply, ':');
    if (!key)
        return;
    struct span rest = reply->bytes.span;
    note_lifetime(key, value_next(&rest).number);
    key->tracker->confirmed_at = call->sent_at;
    key->state = key->tracker->has_field_lifetimes ? KEY_REGISTERED : KEY_KNOWN;
    if (key->state == KEY_REGISTERED)
        ask(enter_database(key), call, on_type, COMMAND(SPAN("TYPE"), name_of(key)));
}

struct tracked_key *tracker_track(struct tracker *tracker, uint32_t database, struct span name)
{
    struct tracked_key *key = allocate(sizeof *key + name.length);
    *key = (struct tracked_key){.lives_until = UINT64_MAX,
                                .expired_by = UINT64_MAX,
                                .tracker = tracker,
                                .database = database,
                                .length = name.length};
    memcpy(key->name, name.data, name.length);
    tracker->references++;
    ask(enter_database(key), &key->call, on_lifetime, COMMAND(SPAN("PTTL"), name));
    return key;
}
