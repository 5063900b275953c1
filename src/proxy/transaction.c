/* MULTI, EXEC and DISCARD. Nothing reaches a node before EXEC, which walks the steps and builds one reply. */
#include "proxy/feature.h"
#include "proxy/transaction_parts.h"

#define TOGETHER_ADVICE "give them one {hash tag}, or give their prefix a route with together: true"

struct transaction *transaction_of(struct client *client)
{
    if (!client->transaction) {
        client->transaction = (void *)blob_new(sizeof *client->transaction)->data;
        *client->transaction = (struct transaction){0};
    }
    return client->transaction;
}

static void transaction_free(struct transaction *transaction)
{
    for (struct step *step; (step = transaction->first);) {
        transaction->first = step->next;
        blob_release(step->frame.owner);
        blob_release_data(step);
    }
    watch_clear(&transaction->watch);
    stage_free(transaction->stage);
    text_free(&transaction->reply);
    blob_release_data(transaction);
}

static void detach(struct client *client)
{
    client->transaction = NULL;
    client->gates &= ~(unsigned)GATE_MULTI;
}

static void discard(struct client *client)
{
    if (client->transaction)
        transaction_free(client->transaction);
    detach(client);
}

size_t transaction_size(const struct client *client)
{
    return client->transaction ? client->transaction->size + client->transaction->watch.keys.length : 0;
}

int64_t transaction_length(const struct client *client)
{
    return client->gates & GATE_MULTI ? (int64_t)client->transaction->step_count : -1;
}

bool transaction_has_room(struct request *request, size_t extra)
{
    size_t limit = request->view->settings->limits.client_input;
    if (transaction_size(request->client) + extra <= limit)
        return true;
    request_reject(request, CAUSE_LIMIT, "ERR the transaction is over limits.client_input (%zu bytes)",
                   limit);
    return false;
}

struct steps transaction_steps(const struct request *request)
{
    const struct transaction *transaction = request->client->transaction;
    if (!transaction || request->inner || strcmp(request->command->name, "exec") != 0)
        return (struct steps){0};
    if (!transaction->request)
        return stage_steps(transaction->first, request->view);
    bool sends = !transaction->failed && transaction->unanswered == transaction->unsent;
    return stage_steps(sends ? transaction->unsent : NULL, request->view);
}

void transaction_end(struct transaction *transaction, enum error_cause cause, struct span reply)
{
    struct request *request = transaction->request;
    if (request->client->transaction == transaction)
        detach(request->client);
    else
        request->client->bytes_in_flight -= transaction->size;
    request->cause = (uint8_t)cause;
    request_reply(request, reply);
    transaction_free(transaction);
}

void transaction_end_aborted(struct transaction *transaction, enum error_cause cause, struct span error)
{
    if (value_is_error_code(error, "EXECABORT")) {
        transaction_end(transaction, cause, error);
        return;
    }
    struct span message = value_next(&error).string;
    if (span_starts_with(message, SPAN("ERR ")))
        message = span_after(message, strlen("ERR "));
    text_clear(&transaction->reply);
    resp_put_error(&transaction->reply, "%s because of: %.*s",
                   transaction->has_run ? "ERR Transaction stopped after a part of it had run,"
                                        : "EXECABORT Transaction discarded",
                   (int)message.length, message.data);
    transaction_end(transaction, cause, text_span(&transaction->reply));
}

void transaction_end_null(struct transaction *transaction)
{
    text_clear(&transaction->reply);
    resp_put_null_array(&transaction->reply, transaction->request->kind.protocol);
    transaction_end(transaction, CAUSE_NONE, text_span(&transaction->reply));
}

void transaction_abort(struct request *request, enum error_cause cause, struct span error)
{
    struct transaction *transaction = transaction_of(request->client);
    transaction->request = request;
    transaction_end_aborted(transaction, cause, error);
}

static void on_inner_reply(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    text_append(&request->client->transaction->reply, reply->bytes.span);
    request_resume(request);
}

/* True if the answer comes later. */
static bool answer(struct transaction *transaction, const struct step *step)
{
    struct text *reply = &transaction->reply;
    if (step->kind == STEP_ANSWERED) {
        text_append(reply, step->frame.span);
    } else if (transaction->stage && step->kind != STEP_LOCAL && step->kind != STEP_SELECT) {
        stage_put_reply(transaction->stage, step, reply);
    } else if (transaction->failed) {
        text_append(reply, SPAN(NOT_RUN_ERROR));
    } else if (strcmp(step->command->name, "unwatch") == 0) {
        text_append(reply, SPAN("+OK\r\n"));
    } else {
        transaction->has_run = true;
        transaction->request->passed |= GATE_LOGIN | GATE_ACCESS;
        transaction->request->call.on_reply = on_inner_reply;
        request_run_inner(transaction->request, step->command, step->frame);
        return true;
    }
    return false;
}

/* True if it sent anything. */
static bool start_stage(struct transaction *transaction)
{
    stage_free(transaction->stage);
    transaction->stage = transaction->failed ? NULL : stage_plan(transaction);
    transaction->unsent = stage_steps(transaction->unsent, transaction->request->view).end;
    if (transaction->stage)
        stage_send(transaction->stage);
    return transaction->stage != NULL;
}

void transaction_advance(struct transaction *transaction)
{
    for (;;) {
        if (transaction->unanswered == transaction->unsent && start_stage(transaction))
            return;
        struct step *step = transaction->unanswered;
        if (!step)
            break;
        transaction->unanswered = step->next;
        if (transaction->unsent == step)
            transaction->unsent = step->next;
        if (answer(transaction, step))
            return;
    }
    transaction_end(transaction, CAUSE_NONE, text_span(&transaction->reply));
}

static bool keys_stay_with(const struct placement *placement, struct span key, const struct step *step)
{
    for (size_t i = 0; i < step->key_count; i++) {
        if (!placement_together(placement, key, step->keys[i].name))
            return false;
    }
    return true;
}

/* The placement may have changed since they were queued. */
static bool each_command_fits(const struct transaction *transaction, const struct placement *placement)
{
    for (const struct step *step = transaction->first; step; step = step->next) {
        if (step->kind == STEP_KEYED && step->key_count > 1 &&
            !keys_stay_with(placement, step->keys[0].name, step))
            return false;
    }
    return true;
}

static bool is_atomic(const struct transaction *transaction, const struct view *view)
{
    struct span key = watch_first_key(&transaction->watch);
    size_t blocks = 0; /* that read or write data, each at its own moment */
    bool in_block = key.data != NULL;
    for (const struct step *step = transaction->first; step; step = step->next) {
        if (!key.data && step->key_count)
            key = step->keys[0].name;
        if (!keys_stay_with(view->placement, key, step))
            return false;
        if (fence_cuts(step, view)) {
            blocks += in_block;
            blocks += (step->command->categories & AT_KEYSPACE) != 0;
            in_block = false;
        }
        in_block |= step->kind == STEP_KEYED || step->kind == STEP_SPLIT;
    }
    return blocks + in_block <= 1;
}

/* An error frame, or no bytes. */
static struct span placement_objection(const struct transaction *transaction, const struct view *view)
{
    if (transaction->watch.state == WATCH_SCATTERED)
        return SPAN("-CROSSSLOT The transaction was discarded, because its watched keys may be on different "
                    "nodes: " TOGETHER_ADVICE "\r\n");
    if (view->settings->transactions == TRANSACTIONS_ATOMIC && !is_atomic(transaction, view))
        return SPAN(
            "-CROSSSLOT The transaction was discarded, because its keys may be on different nodes and "
            "this pool has 'transactions: atomic': set 'transactions: split', " TOGETHER_ADVICE "\r\n");
    if (!each_command_fits(transaction, view->placement))
        return SPAN("-CROSSSLOT The transaction was discarded, because the keys of one command may now be on "
                    "different nodes: " TOGETHER_ADVICE "\r\n");
    return SPAN("");
}

/* The usual transaction is one block on a shared link, which keeps its place among the client's other
 * commands and need not hold them up. */
static bool send_unheld(struct transaction *transaction)
{
    for (const struct step *step = transaction->first; step; step = step->next) {
        if (step->kind != STEP_KEYED && step->kind != STEP_SPLIT && step->kind != STEP_ANSWERED)
            return false;
    }
    struct stage *stage = stage_plan(transaction);
    if (!stage || !stage_takes_one_trip(stage)) {
        stage_free(stage);
        return false;
    }
    detach(transaction->request->client);
    transaction->request->client->bytes_in_flight += transaction->size;
    transaction->stage = stage;
    transaction->unsent = NULL;
    stage_send(stage);
    return true;
}

static void begin(struct transaction *transaction, struct request *request)
{
    struct span objection = placement_objection(transaction, request->view);
    transaction->request = request;
    transaction->unsent = transaction->unanswered = transaction->first;
    text_clear(&transaction->reply);
    resp_put_header(&transaction->reply, '*', (int64_t)transaction->step_count);

    if (request->client->rejected) {
        transaction_end(transaction, CAUSE_BAD_COMMAND,
                        SPAN("-EXECABORT Transaction discarded because of previous errors.\r\n"));
    } else if (objection.length) {
        transaction_end(transaction, CAUSE_CROSS_NODE, objection);
    } else if (transaction->watch.state == WATCH_LOST) {
        transaction_end_null(transaction);
    } else if (!send_unheld(transaction)) {
        if (request_run_alone(request))
            transaction_advance(transaction);
        else
            transaction->request = NULL;
    }
}

static void handle_exec(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    struct transaction *transaction = request->client->transaction;
    if (!(request->client->gates & GATE_MULTI))
        request_fail(request, CAUSE_BAD_COMMAND, "ERR EXEC without MULTI");
    else if (request->committed)
        transaction_advance(transaction);
    else if (transaction->request)
        /* A gate turned the last EXEC away between two of its steps. */
        transaction_abort(request, CAUSE_REFUSED, SPAN("-ERR an earlier EXEC was interrupted\r\n"));
    else
        begin(transaction, request);
}

static void handle_multi(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    struct client *client = request->client;
    if (client->gates & GATE_MULTI) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR MULTI calls can not be nested");
        return;
    }
    transaction_of(client)->database = client->kind.database;
    client->gates |= GATE_MULTI;
    client->rejected = false;
    request_reply(request, SPAN("+OK\r\n"));
}

static void handle_unwatch(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    discard(request->client);
    request_reply(request, SPAN("+OK\r\n"));
}

static void handle_discard(struct request *request, const struct invocation *invocation)
{
    if (request->client->gates & GATE_MULTI)
        handle_unwatch(request, invocation);
    else
        request_fail(request, CAUSE_BAD_COMMAND, "ERR DISCARD without MULTI");
}

static void follow_view(struct pool *pool, struct view *previous)
{
    (void)previous;
    LIST_EACH (item, &pool->clients) {
        struct transaction *transaction = CONTAINER_OF(item, struct client, in_pool)->transaction;
        if (transaction)
            watch_follow_view(&transaction->watch, pool->view);
    }
}

const struct feature transaction_feature = {
    .bindings =
        (const struct binding[]){
            {"discard", handle_discard},
            {"exec", handle_exec},
            {"multi", handle_multi},
            {"unwatch", handle_unwatch},
            {"watch", watch_handle},
            {0},
        },
    .gate = GATE_MULTI,
    .keeper = transaction_queue,
    .view_changed = follow_view,
    .client_reset = discard,
};
