#include "proxy/lookout.h"

#include "base/map.h"

#define POLL_MILLISECONDS 100
/* Finds a link that died in silence, and the few changes that a node does not report, such as XGROUP SETID.
 */
#define RECHECK_MILLISECONDS 5000

struct lookout {
    struct node *node; /* kept alive by the link, by a line's question, or for a line's waiters by the view */
    uint32_t database;
    struct link *link;
    struct call tracking;
    bool refused; /* the node does not offer tracking */
    struct map keys;
    struct list lines;
    struct list in_pool;
    uv_timer_t timer;
};

/* The waiters that want the same thing of one key. */
struct line {
    struct lookout *lookout;
    struct awaited awaited;
    struct list places;
    uint64_t version; /* rises when the key may have changed */
    struct call question;
    uint64_t asked_version; /* the node reports every change after this one */
    bool is_asking;
    bool must_ask_again;
    struct map_entry in_keys; /* for one of the lines on a key */
    struct list same_key;     /* a ring with no head */
    struct list in_lookout;
    char names[];
};

static void ask(struct line *line);

static void free_lookout(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct lookout, timer));
}

static void collect_lookout(struct lookout *lookout)
{
    if (!list_is_empty(&lookout->lines))
        return;
    uv_timer_stop(&lookout->timer);
    if (lookout->link)
        return;
    list_remove(&lookout->in_pool);
    uv_close((uv_handle_t *)&lookout->timer, free_lookout);
}

static void collect_line(struct line *line)
{
    if (line->is_asking || !list_is_empty(&line->places))
        return;
    struct lookout *lookout = line->lookout;
    if (map_find(&lookout->keys, line->awaited.key) == &line->in_keys) {
        struct line *heir = CONTAINER_OF(line->same_key.next, struct line, same_key);
        map_remove(&lookout->keys, &line->in_keys);
        if (heir != line)
            map_insert(&lookout->keys, &heir->in_keys, heir->awaited.key);
    }
    list_remove(&line->same_key);
    list_remove(&line->in_lookout);
    free(line);
    collect_lookout(lookout);
}

static void note_change(struct line *line)
{
    line->version++;
    ask(line);
}

static void note_change_of_all(struct lookout *lookout)
{
    LIST_EACH (line, &lookout->lines)
        note_change(CONTAINER_OF(line, struct line, in_lookout));
}

static void check_within(struct lookout *lookout, uint64_t milliseconds);

static void on_timer(uv_timer_t *timer)
{
    struct lookout *lookout = CONTAINER_OF(timer, struct lookout, timer);
    worker_read_clock(timer->loop->data);
    note_change_of_all(lookout);
    check_within(lookout, lookout->link && !lookout->refused ? RECHECK_MILLISECONDS : POLL_MILLISECONDS);
}

static void check_within(struct lookout *lookout, uint64_t milliseconds)
{
    uv_timer_t *timer = &lookout->timer;
    if (!list_is_empty(&lookout->lines) &&
        (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > milliseconds))
        uv_timer_start(timer, on_timer, milliseconds, 0);
}

static struct line *line_after(const struct line *line)
{
    return CONTAINER_OF(line->same_key.next, struct line, same_key);
}

static struct line *first_line_on(const struct lookout *lookout, struct span key)
{
    struct map_entry *entry = map_find(&lookout->keys, key);
    return entry ? CONTAINER_OF(entry, struct line, in_keys) : NULL;
}

static void on_push(struct link *link, struct bytes push)
{
    struct span rest = push.span;
    value_next(&rest);
    if (!span_equals(value_next(&rest).string, SPAN("invalidate")))
        return;
    struct value keys = value_next(&rest);
    /* A flush, after which the node tracks nothing. */
    if (keys.type == '_')
        note_change_of_all(link->context);
    for (int64_t left = keys.number; left > 0 && rest.length; left--) {
        struct line *first = first_line_on(link->context, value_next(&rest).string);
        for (struct line *line = first; line; line = line_after(line) == first ? NULL : line_after(line))
            note_change(line);
    }
}

static void on_lost(struct link *link)
{
    struct lookout *lookout = link->context;
    lookout->link = NULL;
    check_within(lookout, POLL_MILLISECONDS);
    collect_lookout(lookout);
}

static void on_tracking(struct call *call, const struct reply *reply)
{
    struct lookout *lookout = CONTAINER_OF(call, struct lookout, tracking);
    struct span value = reply->bytes.span;
    if (reply->failure || !value_is_error(value) || !lookout->link)
        return;
    if (!value_is_error_code(value, "ERR") && !value_is_error_code(value, "NOPERM")) {
        link_doom(lookout->link, CAUSE_CONNECTION, "it is not ready");
        return;
    }
    log_warning("tracking_refused",
                "node %s refuses CLIENT TRACKING, so blocking commands poll it every %d ms",
                node_name(lookout->node), POLL_MILLISECONDS);
    lookout->refused = true;
    check_within(lookout, POLL_MILLISECONDS);
}

static struct link *link_of(struct lookout *lookout)
{
    static const struct link_borrower borrower = {.on_push = on_push, .on_lost = on_lost};
    struct link_kind kind = {.database = lookout->database, .protocol = RESP3};
    if (lookout->link)
        return lookout->link;
    lookout->link = node_borrow_link(lookout->node, kind, &borrower, lookout);
    if (!lookout->link) {
        check_within(lookout, POLL_MILLISECONDS);
        return node_link(lookout->node, kind);
    }
    lookout->refused = false;
    lookout->tracking.on_reply = on_tracking;
    link_send(lookout->link, bytes_of(SPAN("*3\r\n$6\r\nCLIENT\r\n$8\r\nTRACKING\r\n$2\r\nON\r\n")),
              &lookout->tracking);
    return lookout->link;
}

/* A stream's length says nothing of what is new, so its readers try once for each version. A group's readers
 * take turns. */
static void call_waiters(struct line *line, int64_t length)
{
    enum awaited_type type = line->awaited.type;
    int64_t left = type == AWAIT_STREAM ? INT64_MAX : type == AWAIT_STREAM_GROUP ? 1 : length;
    for (struct list *item = line->places.next; item != &line->places && left-- > 0; item = item->next) {
        struct place *place = CONTAINER_OF(item, struct place, in_line);
        if (type < AWAIT_STREAM || place->called_for != line->asked_version) {
            place->called_for = line->asked_version;
            place->on_ready(place);
        }
    }
}

static void on_length(struct call *call, const struct reply *reply)
{
    struct line *line = CONTAINER_OF(call, struct line, question);
    struct span value = reply->bytes.span;
    bool is_unknown = value_is_error(value) && !value_is_error_code(value, "WRONGTYPE");
    line->is_asking = false;
    if (is_unknown)
        check_within(line->lookout, POLL_MILLISECONDS);
    if (!reply->failure) {
        call_waiters(line, is_unknown ? 1 : value_next(&value).number);
        if (line->must_ask_again)
            ask(line);
    }
    collect_line(line);
}

static void ask(struct line *line)
{
    static const char *const commands[] = {[AWAIT_LIST] = "LLEN",
                                           [AWAIT_SORTED_SET] = "ZCARD",
                                           [AWAIT_STREAM] = "XLEN",
                                           [AWAIT_STREAM_GROUP] = "XLEN"};
    line->must_ask_again = line->is_asking;
    if (line->is_asking || list_is_empty(&line->places))
        return;
    struct link *link = link_of(line->lookout);
    struct text *command = worker_text(link->worker);
    resp_put_command(command, 2, (struct span[]){span_of(commands[line->awaited.type]), line->awaited.key});
    line->is_asking = true;
    line->asked_version = line->version;
    link_send(link, bytes_of(text_span(command)), &line->question);
}

static struct lookout *lookout_for(struct pool *pool, struct node *node, uint32_t database)
{
    LIST_EACH (item, &pool->lookouts) {
        struct lookout *lookout = CONTAINER_OF(item, struct lookout, in_pool);
        if (lookout->node == node && lookout->database == database)
            return lookout;
    }
    struct lookout *lookout = allocate_zeroed(1, sizeof *lookout);
    lookout->node = node;
    lookout->database = database;
    list_init(&lookout->lines);
    list_append(&pool->lookouts, &lookout->in_pool);
    uv_timer_init(&pool->worker->loop, &lookout->timer);
    return lookout;
}

static struct line *line_for(struct lookout *lookout, const struct awaited *awaited)
{
    struct line *first = first_line_on(lookout, awaited->key);
    for (struct line *line = first; line; line = line_after(line) == first ? NULL : line_after(line)) {
        if (line->awaited.type == awaited->type && span_equals(line->awaited.group, awaited->group))
            return line;
    }
    struct line *line = allocate(sizeof *line + awaited->key.length + awaited->group.length);
    *line =
        (struct line){.lookout = lookout, .awaited = *awaited, .version = 1, .question.on_reply = on_length};
    line->awaited.key.data = memcpy(line->names, awaited->key.data, awaited->key.length);
    line->awaited.group.data =
        memcpy(line->names + awaited->key.length, awaited->group.data, awaited->group.length);
    list_init(&line->places);
    list_init(&line->same_key);
    list_append(&lookout->lines, &line->in_lookout);
    if (first)
        list_append(&first->same_key, &line->same_key);
    else
        map_insert(&lookout->keys, &line->in_keys, line->awaited.key);
    return line;
}

void lookout_join(struct pool *pool, struct place *place, const struct awaited *awaited)
{
    struct lookout *lookout = lookout_for(pool, view_node_for(pool->view, awaited->key), awaited->database);
    place->line = line_for(lookout, awaited);
    place->called_for = 0;
    list_append(&place->line->places, &place->in_line);
    check_within(lookout, lookout->refused ? POLL_MILLISECONDS : RECHECK_MILLISECONDS);
    ask(place->line);
}

void lookout_leave(struct place *place)
{
    struct line *line = place->line;
    if (!line)
        return;
    place->line = NULL;
    list_remove(&place->in_line);
    /* It may have left behind what it was called for. */
    if (place->called_for && line->awaited.type != AWAIT_STREAM)
        note_change(line);
    collect_line(line);
}

static void dismiss(struct line *line)
{
    for (struct list *item; (item = list_take(&line->places));) {
        struct place *place = CONTAINER_OF(item, struct place, in_line);
        place->line = NULL;
        place->on_ready(place);
    }
    collect_line(line);
}

void lookouts_follow_view(struct pool *pool, struct view *previous)
{
    (void)previous;
    LIST_EACH (item, &pool->lookouts) {
        struct lookout *lookout = CONTAINER_OF(item, struct lookout, in_pool);
        LIST_EACH (entry, &lookout->lines) {
            struct line *line = CONTAINER_OF(entry, struct line, in_lookout);
            struct node *node = view_node_for(pool->view, line->awaited.key);
            if (node != lookout->node || node->route->state != NODE_UP)
                dismiss(line);
        }
    }
}

void lookouts_close(struct pool *pool)
{
    LIST_EACH (item, &pool->lookouts) {
        struct lookout *lookout = CONTAINER_OF(item, struct lookout, in_pool);
        if (lookout->link)
            link_close(lookout->link);
        lookout->link = NULL;
        collect_lookout(lookout);
    }
}
