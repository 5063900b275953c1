/* The gates that requests pass while a node is out or keys are moving. The first waits out held keys and
 * brings moving ones to their new owners; the second guards the use of stand-ins. */
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/gather.h"
#include "proxy/group.h"
#include "proxy/hint.h"
#include "proxy/hold.h"
#include "proxy/relocation.h"
#include "proxy/transaction.h"

/* How many of a pipeline's later commands have their keys moved along with the one that waits. */
#define LOOK_AHEAD_COMMANDS 512
#define LOOK_AHEAD_BYTES (256 * KIB)

/* While moves fail, each command would try again for all that follow it. */
#define LOOK_AHEAD_PAUSE MILLISECONDS(1000)

/* One key that a request is about to use. */
struct touch {
    struct span key;
    uint32_t database;
    bool writes;
    bool by_script;
    struct span sort; /* the command, if it is a SORT */
    struct way way;
};

/* Returns false to stop, having taken the request over. */
typedef bool touch_visitor(struct request *request, const struct touch *touch, void *context);

struct touring {
    struct request *request;
    touch_visitor *visit;
    void *context;
};

/* MOVE and COPY can write to a second database. Returns its number, or -1. */
static int64_t second_database(const struct command *command, struct span frame)
{
    bool moves = command && command->kind == KIND_SPECIAL && strcmp(command->name, "move") == 0;
    if (!moves && !(command && command->kind == KIND_SPECIAL && strcmp(command->name, "copy") == 0))
        return -1;
    int64_t database = -1;
    struct span before = SPAN("");
    for (int64_t i = 0, argc = value_next(&frame).number; i < argc; i++) {
        struct span argument = value_next(&frame).string;
        if (moves ? i == 2 : i > 3 && span_is_option(before, "db"))
            span_to_integer(argument, &database);
        before = argument;
    }
    return database > INT32_MAX ? -1 : database;
}

static bool visit_key(const struct touring *touring, const struct command *command, struct span frame,
                      struct touch touch)
{
    touch.by_script = command_is_scripting(command);
    if (command && !(command->flags & COMMAND_ONE_KEY) && strncmp(command->name, "sort", 4) == 0)
        touch.sort = frame;
    touch.way = way_find(touring->request->view->route, touch.key);
    if (!touring->visit(touring->request, &touch, touring->context))
        return false;
    int64_t second = touring->request->view->settings->database ? -1 : second_database(command, frame);
    touch.database = (uint32_t)second;
    return second < 0 || touring->visit(touring->request, &touch, touring->context);
}

static bool visit_touches(struct request *request, const struct invocation *invocation, touch_visitor *visit,
                          void *context)
{
    const struct touring touring = {request, visit, context};
    for (size_t i = 0; i < invocation->key_count; i++) {
        struct touch touch = {.key = invocation_key(invocation, i),
                              .database = request->kind.database,
                              .writes = request->command->flags & COMMAND_WRITES};
        if (!visit_key(&touring, request->command, request->bytes.span, touch))
            return false;
    }
    struct steps steps = transaction_steps(request);
    for (const struct step *step = steps.first; step != steps.end; step = step->next) {
        for (size_t i = 0; i < step->key_count; i++) {
            struct touch touch = {.key = step->keys[i].name,
                                  .database = step->database,
                                  .writes = step->flags & COMMAND_WRITES};
            if (!visit_key(&touring, step->command, step->frame.span, touch))
                return false;
        }
    }
    return true;
}

static bool await_patterns(struct request *request, const struct touch *touch)
{
    struct span rest = touch->sort;
    struct span before = SPAN("");
    for (int64_t i = 0, argc = value_next(&rest).number; i < argc; i++) {
        struct span argument = value_next(&rest).string;
        if (i > 2 && (span_is_option(before, "by") || span_is_option(before, "get")) &&
            !group_await_pattern(request, touch->database, touch->key, argument))
            return false;
        before = argument;
    }
    return true;
}

static bool await_key(struct request *request, const struct touch *touch, void *context)
{
    (void)context;
    if (touch->way.held) {
        hold_until_next_view(request);
        return false;
    }
    if (touch->sort.length && !touch->way.skipped_count)
        return await_patterns(request, touch);
    if (!touch->by_script)
        return true;
    if (touch->way.skipped_count && placement_together_route(request->view->placement, touch->key)) {
        /* No hint could name the keys that it does not declare. */
        struct text *error = worker_text(request->client->worker);
        resp_put_error(
            error, "ERR node %s is unavailable: it is down, and scripts on a together route do not fail over",
            node_name(request->view->nodes[touch->way.skipped[0]]));
        hold_refuse(request, CAUSE_NODE_DOWN, text_span(error));
        return false;
    }
    return group_await(request, touch->database, touch->key);
}

/* A request that waits for keys to move. */
struct errand {
    struct request *request;
    struct relocation own;
    struct relocation ahead; /* for later commands, which will meet any failure in their own time */
    unsigned waiting;
    uint32_t source; /* of its only key */
};

/* A source that is out gets a hint in place of a move, and a stand-in that is the source has its guard. */
static bool must_relocate(const struct view *view, const struct touch *touch)
{
    return relocation_is_due(view, touch->database, touch->key, &touch->way) && !touch->way.held &&
           touch->way.source != touch->way.node &&
           view->route->nodes[touch->way.source].state != NODE_EJECTED;
}

static bool add_to_errand(struct request *request, const struct touch *touch, void *context)
{
    struct errand *errand = context;
    errand->source = touch->way.skipped_count ? NO_NODE : touch->way.source;
    if (must_relocate(request->view, touch))
        relocation_add(&errand->own, touch->database, touch->key, &touch->way);
    return true;
}

static void look_ahead(struct errand *errand, const struct view *view)
{
    static const struct request_limits limits = {
        .arguments = 4096, .bulk = LOOK_AHEAD_BYTES, .size = LOOK_AHEAD_BYTES};
    struct span rest = errand->request->client->input.unread.span;
    rest.length = LESSER(rest.length, LOOK_AHEAD_BYTES);
    struct framed_request next = {0};
    struct key_list keys = {0};
    for (int count = 0; count < LOOK_AHEAD_COMMANDS && rest.length && rest.data[0] == '*' &&
                        frame_request(&(struct request_framer){0}, rest, &limits, &next) == FRAME_COMPLETE;
         count++, rest = span_after(rest, next.length)) {
        const struct command *command = command_find(next.argc, next.argv);
        if (!command || !command_arity_fits(command, next.argc) ||
            command_keys(command, next.argc, next.argv, &keys))
            continue;
        for (size_t i = 0; i < keys.count; i++) {
            struct touch touch = {.key = next.argv[keys.positions[i]],
                                  .database = errand->request->kind.database};
            touch.way = way_find(view->route, touch.key);
            if (must_relocate(view, &touch) && !touch.way.skipped_count)
                relocation_add(&errand->ahead, touch.database, touch.key, &touch.way);
        }
    }
    framed_request_free(&next);
    free(keys.positions);
}

/* The key was still on its source after the read, so that was the true copy. */
static void on_read_at_source(struct gather *gather)
{
    if (gather_integer(gather, 1) == 1)
        request_relay(gather->request, &gather->parts[0].reply);
    else if (!gather_relay_error(gather))
        request_resume_past(gather->request, 0);
}

/* A target that is full or too old need not stop reads. */
static void read_at_source(struct request *request, struct node *source)
{
    struct span frame = request->bytes.span;
    value_next(&frame);
    value_next(&frame);
    struct text *look = worker_text(request->client->worker);
    resp_put_command(look, 2, (struct span[]){SPAN("EXISTS"), value_next(&frame).string});

    struct gather *gather = gather_new(request, 2, 0, on_read_at_source);
    struct link *link = node_link(source, request->kind);
    gather_send(gather, link, request->bytes);
    gather_send(gather, link, bytes_of(text_span(look)));
}

static void end_errand(struct errand *errand)
{
    if (--errand->waiting > 0)
        return;
    struct request *request = errand->request;
    uint8_t flags = request->command->flags;
    struct reply failure = {
        .bytes = bytes_of(text_span(&errand->own.error)), .failure = errand->own.cause, .unsent = true};
    if (!errand->own.error.length)
        request_resume_past(request, GATE_DETOUR);
    else if (errand->own.cause == CAUSE_NODE_REPLY && (flags & COMMAND_READS) && (flags & COMMAND_ONE_KEY) &&
             errand->source != NO_NODE)
        read_at_source(request, request->view->nodes[errand->source]);
    else if (!hold_for_retry(request, &failure, false))
        hold_refuse(request, failure.failure, failure.bytes.span);
    text_free(&errand->own.error);
    text_free(&errand->ahead.error);
    free(errand);
}

static void on_own_moved(struct relocation *relocation)
{
    end_errand(CONTAINER_OF(relocation, struct errand, own));
}

static void on_ahead_moved(struct relocation *relocation)
{
    end_errand(CONTAINER_OF(relocation, struct errand, ahead));
}

static bool relocate_keys(struct request *request, const struct invocation *invocation)
{
    struct errand draft = {
        .request = request,
        .own = {.view = request->view,
                .on_done = on_own_moved,
                .for_reading = request->command->flags & COMMAND_READS},
        .ahead = {.view = request->view, .on_done = on_ahead_moved},
    };
    visit_touches(request, invocation, add_to_errand, &draft);
    if (draft.own.key_count == 0)
        return true;
    struct errand *errand = allocate(sizeof *errand);
    *errand = draft;
    request_hold_client(request);
    const struct pool *pool = request->view->pool;
    if (pool->worker->now - pool->move_failed_at > LOOK_AHEAD_PAUSE)
        look_ahead(errand, request->view);
    errand->waiting = (unsigned)relocation_start(&errand->own) + (unsigned)relocation_start(&errand->ahead);
    return false;
}

/* A command with no key may go to any node or to all, unless it is about the connection or a transaction. */
static bool waits_for_any_node(const struct command *command)
{
    return !(command->categories & (AT_CONNECTION | AT_TRANSACTION)) ||
           strcmp(command->name, "select") == 0 || strncmp(command->name, "command", 7) == 0 ||
           strncmp(command->name, "wait", 4) == 0;
}

static bool pass_detour(struct request *request, const struct invocation *invocation)
{
    if (request->view->holds_keys && invocation->key_count == 0 && waits_for_any_node(request->command)) {
        hold_until_next_view(request);
        return false;
    }
    return visit_touches(request, invocation, await_key, NULL) &&
           (request->view->route->change.phase != RING_MOVING || relocate_keys(request, invocation));
}

static uint32_t absent_source(const struct view *view, const struct touch *touch)
{
    bool absent = touch->writes && relocation_is_due(view, touch->database, touch->key, &touch->way) &&
                  view->route->nodes[touch->way.source].state == NODE_EJECTED;
    return absent ? touch->way.source : NO_NODE;
}

static bool needs_guard(const struct view *view, const struct touch *touch)
{
    return touch->way.skipped_count > 0 || absent_source(view, touch) != NO_NODE;
}

static bool count_guard(struct request *request, const struct touch *touch, void *count)
{
    *(size_t *)count += needs_guard(request->view, touch);
    return true;
}

/* With no gather, the command follows on the same link, which fails it if the guard fails. */
static bool send_guard(struct request *request, const struct touch *touch, void *gather)
{
    const struct view *view = request->view;
    if (!needs_guard(view, touch))
        return true;
    struct link *link = node_link(view->nodes[touch->way.node], request->kind);
    hint_write_guard(view, link, touch->key, touch->database, &touch->way, absent_source(view, touch),
                     touch->writes);
    if (gather)
        gather_expect(gather, link);
    else
        link_expect_success(link, "it cannot keep hints for a node that is out");
    return true;
}

static void on_guarded(struct gather *gather)
{
    const struct reply *error = gather_first_error(gather);
    if (error)
        hold_refuse(gather->request, error->failure ? error->failure : CAUSE_NODE_REPLY, error->bytes.span);
    else
        request_resume_past(gather->request, GATE_DETOUR | GATE_STAND_IN);
}

static bool pass_stand_in(struct request *request, const struct invocation *invocation)
{
    if (!(request->command->categories & AT_TRANSACTION))
        return visit_touches(request, invocation, send_guard, NULL);

    /* WATCH and EXEC may take other links than the guards do. */
    size_t count = 0;
    visit_touches(request, invocation, count_guard, &count);
    if (count == 0)
        return true;
    request_hold_client(request);
    visit_touches(request, invocation, send_guard, gather_new(request, count, 0, on_guarded));
    return false;
}

static void follow_view(struct pool *pool, struct view *previous)
{
    struct view *view = pool->view;
    if (!previous)
        list_init(&pool->groups);
    relocations_follow_view(pool, previous);
    groups_follow_view(pool, false);
    view->holds_keys = ways_are_held(view->route);
    if (!ways_are_direct(view->route))
        view->detours |= GATE_DETOUR;
    if (view->has_ejected)
        view->detours |= GATE_STAND_IN;
}

static void close_pool(struct pool *pool)
{
    groups_follow_view(pool, true);
    free(pool->moved_keys);
    pool->moved_keys = NULL;
}

const struct feature detour_feature = {
    .gate = GATE_DETOUR, .keeper = pass_detour, .view_changed = follow_view, .pool_closing = close_pool};
const struct feature stand_in_feature = {.gate = GATE_STAND_IN, .keeper = pass_stand_in};
