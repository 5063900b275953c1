#include "proxy/blocking.h"

#include "proxy/blocking_forms.h"
#include "proxy/dispatch.h"
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/multi.h"
#include "proxy/survey.h"

struct waiter_place {
    struct place place;
    struct waiter *waiter;
};

/* How to answer, unless the try in progress finds something. */
enum ending {
    ENDING_NONE,
    ENDING_NULL,
    ENDING_UNBLOCKED,
    ENDING_DRAIN
};

struct waiter {
    struct request *request;
    enum {
        WAITER_TRYING,
        WAITER_WAITING,
        WAITER_CALLED /* and about to be dispatched afresh */
    } state;
    bool was_called; /* since its latest try began */
    bool has_waited;
    enum ending ending;

    struct multi multi;
    bool is_probing;
    size_t next_key;        /* of a pop: the first that this try has not reached */
    struct text anchored;   /* an XREAD, with each `$` replaced by what it meant at first */
    struct blob *arguments; /* what `invocation` points to, once a try has gone on to a second node */
    struct invocation invocation;

    struct waiter_place *places;
    size_t place_count;
    uv_timer_t timer; /* set up only once it has waited */
};

static void free_waiter(uv_handle_t *timer)
{
    blob_release_data(CONTAINER_OF(timer, struct waiter, timer));
}

void blocking_forget(struct client *client)
{
    struct waiter *waiter = client->waiter;
    client->waiter = NULL;
    for (size_t i = 0; i < waiter->place_count; i++)
        lookout_leave(&waiter->places[i].place);
    free(waiter->places);
    blob_release(waiter->arguments);
    text_free(&waiter->anchored);
    multi_release(&waiter->multi);
    if (waiter->has_waited)
        uv_close((uv_handle_t *)&waiter->timer, free_waiter);
    else
        blob_release_data(waiter);
}

static void answer_ending(struct waiter *waiter)
{
    struct request *request = waiter->request;
    if (waiter->ending == ENDING_UNBLOCKED)
        request_fail(request, CAUSE_REFUSED, "UNBLOCKED client unblocked via CLIENT UNBLOCK");
    else if (waiter->ending == ENDING_DRAIN)
        request_fail(request, CAUSE_CONNECTION,
                     "UNBLOCKED the proxy is closing this connection: connect again");
    else
        request_reply(request, request->kind.protocol == RESP3 ? SPAN("_\r\n") : SPAN("*-1\r\n"));
}

static void end_wait(struct waiter *waiter, enum ending ending)
{
    waiter->ending = ending;
    if (waiter->state == WAITER_WAITING)
        answer_ending(waiter);
}

static void on_timeout(uv_timer_t *timer)
{
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, timer);
    worker_read_clock(waiter->request->client->worker);
    end_wait(waiter, ENDING_NULL);
}

/* A client that gave no timeout does not expect a null. */
static void abandon(struct request *request)
{
    struct waiter *waiter = request->client->waiter;
    bool expects_null =
        uv_is_active((uv_handle_t *)&waiter->timer) || request->client->phase == CLIENT_CLOSED;
    end_wait(waiter, expects_null ? ENDING_NULL : ENDING_DRAIN);
}

static void try_afresh(struct waiter *waiter)
{
    waiter->state = WAITER_CALLED;
    request_resume(waiter->request);
}

static void on_ready(struct place *place)
{
    struct waiter *waiter = CONTAINER_OF(place, struct waiter_place, place)->waiter;
    waiter->was_called = true;
    if (waiter->state == WAITER_WAITING)
        try_afresh(waiter);
}

static void start_waiting(struct waiter *waiter, const struct blocking_form *form)
{
    struct request *request = waiter->request;
    struct worker *worker = request->client->worker;
    waiter->has_waited = true;
    waiter->place_count = form->awaited_keys;
    waiter->places = allocate_zeroed(waiter->place_count, sizeof *waiter->places);
    for (size_t i = 0; i < waiter->place_count; i++)
        waiter->places[i] = (struct waiter_place){{.on_ready = on_ready}, waiter};
    uv_timer_init(&worker->loop, &waiter->timer);
    /* The loop's clock is rounded down, and a wait must not end early. */
    if (form->timeout)
        uv_timer_start(&waiter->timer, on_timeout, form->timeout + 1, 0);
}

static void wait_for_keys(struct waiter *waiter, const struct invocation *invocation,
                          const struct blocking_form *form)
{
    struct request *request = waiter->request;
    struct pool *pool = request->client->pool;
    if (!form->is_valid) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR timeout is not a float or out of range");
        return;
    }
    if (waiter->ending != ENDING_NONE) {
        answer_ending(waiter);
        return;
    }
    if (!waiter->has_waited)
        start_waiting(waiter, form);
    bool is_current = request->view == pool->view;
    for (size_t i = 0; is_current && i < waiter->place_count; i++) {
        if (!waiter->places[i].place.line)
            lookout_join(pool, &waiter->places[i].place,
                         &(struct awaited){form->type, request->kind.database, invocation_key(invocation, i),
                                           form->group});
    }
    waiter->state = WAITER_WAITING;
    request_park(request);
    client_wait_openly(request, abandon);
    if (waiter->was_called || !is_current)
        try_afresh(waiter);
}

/* Redis too drops a blocked client that has stopped sending. */
static bool has_left(const struct waiter *waiter)
{
    struct client *client = waiter->request->client;
    if (client->phase == CLIENT_ENDED && waiter->has_waited)
        client_close(client, client->close_reason);
    return client->phase == CLIENT_CLOSED;
}

static void on_given_back(struct call *call, const struct reply *reply)
{
    if (value_is_error(reply->bytes.span))
        log_warning("element_lost", "node %s did not take back what was popped for a client that had left",
                    node_name(reply->node));
    request_relay(CONTAINER_OF(call, struct request, call), reply);
}

static void give_back(struct request *request, const struct invocation *invocation, struct span popped)
{
    struct text *undo = worker_text(request->client->worker);
    struct span key = blocking_put_undo(undo, request->command, invocation, popped);
    request->call.on_reply = on_given_back;
    link_send(node_link(view_node_for(request->view, key), request->kind), bytes_of(text_span(undo)),
              &request->call);
}

static void try_next(struct waiter *waiter, const struct invocation *invocation,
                     const struct blocking_form *form);

/* Framing the command again for each run of its keys would take quadratic time. */
static void keep_invocation(struct waiter *waiter, const struct invocation *invocation)
{
    if (waiter->arguments)
        return;
    size_t argv_size = invocation->argc * sizeof *invocation->argv;
    size_t keys_size = invocation->key_count * sizeof *invocation->keys;
    waiter->arguments = blob_new(argv_size + keys_size);
    waiter->invocation = *invocation;
    waiter->invocation.argv = memcpy(waiter->arguments->data, invocation->argv, argv_size);
    waiter->invocation.keys = memcpy(waiter->arguments->data + argv_size, invocation->keys, keys_size);
}

static void on_tried(struct multi *multi)
{
    struct waiter *waiter = CONTAINER_OF(multi, struct waiter, multi);
    struct request *request = waiter->request;
    struct reply reply = multi->reply;
    struct span rest = reply.bytes.span;
    if (!multi_failed(multi) && !waiter->is_probing) {
        value_next(&rest);
        reply.bytes.span = value_skip(&rest);
    }
    if (!reply.bytes.span.length) {
        request_fail(request, CAUSE_CONNECTION, "ERR node %s gave a malformed reply", node_name(reply.node));
        return;
    }

    struct invocation invocation =
        waiter->arguments ? waiter->invocation
                          : invocation_of(request->client->worker, request->command, request->bytes.span);
    struct blocking_form form = blocking_form_of(request->command, &invocation);
    bool failed = value_is_error(reply.bytes.span);
    bool found = !failed && !waiter->is_probing && !value_is_null(reply.bytes.span);
    if (found && form.pops && has_left(waiter)) {
        give_back(request, &invocation, reply.bytes.span);
    } else if (found || failed || has_left(waiter)) {
        /* Finishing frees the waiter, and with it the reply. */
        blob_retain(reply.bytes.owner);
        request_relay(request, &reply);
        blob_release(reply.bytes.owner);
    } else if (waiter->next_key < invocation.key_count) {
        keep_invocation(waiter, &invocation);
        try_next(waiter, &invocation, &form);
    } else {
        if (rest.length)
            blocking_put_anchored(&waiter->anchored, &invocation, rest);
        wait_for_keys(waiter, &invocation, &form);
    }
}

/* Takes the keys that follow one another on one node. Trying node after node is what keeps their priority. */
static void add_pop(struct waiter *waiter, const struct invocation *invocation, const struct node *node)
{
    struct request *request = waiter->request;
    size_t first = waiter->next_key++;
    while (waiter->next_key < invocation->key_count &&
           view_node_for(request->view, invocation_key(invocation, waiter->next_key)) == node)
        waiter->next_key++;
    struct text *pop = worker_text(request->client->worker);
    blocking_put_pop(pop, invocation, first, waiter->next_key - first);
    multi_add(&waiter->multi, bytes_of(text_span(pop)));
}

static void add_whole(struct waiter *waiter, const struct invocation *invocation, enum awaited_type type)
{
    struct request *request = waiter->request;
    waiter->next_key = invocation->key_count;
    if (waiter->anchored.length) {
        multi_add(&waiter->multi, bytes_of(text_span(&waiter->anchored)));
        return;
    }
    multi_add(&waiter->multi, request->bytes);
    struct text *query = worker_text(request->client->worker);
    for (size_t next = 0; type == AWAIT_STREAM && blocking_put_next_id_query(query, invocation, &next);
         text_clear(query))
        multi_add(&waiter->multi, bytes_of(text_span(query)));
}

static void try_next(struct waiter *waiter, const struct invocation *invocation,
                     const struct blocking_form *form)
{
    struct request *request = waiter->request;
    struct node *node = view_node_for(request->view, invocation_key(invocation, waiter->next_key));
    multi_begin(&waiter->multi, node_link(node, request->kind), on_tried);
    waiter->is_probing = !node->takes_multi;
    if (waiter->is_probing) {
        multi_discard(&waiter->multi);
        return;
    }
    if (form->pops)
        add_pop(waiter, invocation, node);
    else
        add_whole(waiter, invocation, form->type);
    multi_exec(&waiter->multi);
}

static void handle_blocking(struct request *request, const struct invocation *invocation)
{
    struct blocking_form form = blocking_form_of(request->command, invocation);
    if (!form.blocks) {
        forward_by_keys(request, invocation);
        return;
    }
    if ((!form.pops && !require_keys_together(request, invocation)) || !request_run_alone(request))
        return;

    struct client *client = request->client;
    if (!client->waiter) {
        client->waiter = (void *)blob_new(sizeof *client->waiter)->data;
        *client->waiter = (struct waiter){.request = request};
    }
    struct waiter *waiter = client->waiter;
    if (has_left(waiter)) {
        request_reply(request, SPAN(""));
        return;
    }
    waiter->state = WAITER_TRYING;
    waiter->was_called = false;
    waiter->next_key = 0;
    try_next(waiter, invocation, &form);
}

struct unblocking {
    struct survey survey;
    int64_t id;
    enum ending ending;
    bool found;
};

static void unblock_in_pool(struct survey *survey, struct pool *pool)
{
    struct unblocking *unblocking = CONTAINER_OF(survey, struct unblocking, survey);
    LIST_EACH (item, &pool->clients) {
        struct client *client = CONTAINER_OF(item, struct client, in_pool);
        if (client->id == (uint64_t)unblocking->id && client->waiter) {
            unblocking->found = true;
            end_wait(client->waiter, unblocking->ending);
        }
    }
}

static void report_unblocked(struct survey *survey)
{
    struct unblocking *unblocking = CONTAINER_OF(survey, struct unblocking, survey);
    request_reply_integer(survey->request, unblocking->found);
    free(unblocking);
}

static void handle_unblock(struct request *request, const struct invocation *invocation)
{
    bool with_error = invocation->argc == 4 && span_is_option(invocation->argv[3], "error");
    int64_t id = 0;
    if (invocation->argc > 4) {
        request_fail(request, CAUSE_BAD_COMMAND,
                     "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try CLIENT HELP.",
                     (int)invocation->argv[1].length, invocation->argv[1].data);
    } else if (invocation->argc == 4 && !with_error && !span_is_option(invocation->argv[3], "timeout")) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
    } else if (!span_to_integer(invocation->argv[2], &id)) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR value is not an integer or out of range");
    } else if (request_run_alone(request)) {
        struct unblocking *unblocking = allocate(sizeof *unblocking);
        *unblocking = (struct unblocking){.survey = {.on_pool = unblock_in_pool, .on_done = report_unblocked},
                                          .id = id,
                                          .ending = with_error ? ENDING_UNBLOCKED : ENDING_NULL};
        survey_start(&unblocking->survey, request);
    }
}

const struct feature blocking_feature = {
    .bindings =
        (const struct binding[]){
            {"blmove", handle_blocking},
            {"blmovem", handle_blocking},
            {"blmpop", handle_blocking},
            {"blpop", handle_blocking},
            {"brpop", handle_blocking},
            {"brpoplpush", handle_blocking},
            {"bzmpop", handle_blocking},
            {"bzpopmax", handle_blocking},
            {"bzpopmin", handle_blocking},
            {"client|unblock", handle_unblock},
            {"xread", handle_blocking},
            {"xreadgroup", handle_blocking},
            {0},
        },
    .view_changed = lookouts_follow_view,
    .pool_closing = lookouts_close,
};
