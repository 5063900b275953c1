/* Takes the commands between MULTI and EXEC, and decides how each will run. */
#include "proxy/forward.h"
#include "proxy/pubsub.h"
#include "proxy/session.h"
#include "proxy/transaction_parts.h"

static bool runs_at_once(const struct command *command)
{
    static const char *const names[] = {"exec", "discard", "multi", "watch", "quit", "reset", NULL};
    return command->kind == KIND_SPECIAL && command_is_one_of(command, names);
}

/* Those here would change the form of EXEC's reply midway. */
static bool is_forbidden(const struct command *command)
{
    static const char *const names[] = {"hello",        "client|reply", "subscribe",
                                        "unsubscribe",  "psubscribe",   "ssubscribe",
                                        "punsubscribe", "sunsubscribe", NULL};
    return (command->flags & COMMAND_NOT_IN_MULTI) ||
           (command->kind == KIND_SPECIAL && command_is_one_of(command, names));
}

static enum step_kind kind_of(const struct command *command, const struct invocation *invocation)
{
    static const char *const scripts[] = {"eval",  "eval_ro",  "evalsha", "evalsha_ro",
                                          "fcall", "fcall_ro", NULL};
    static const char *const fences[] = {"dbsize",      "keys",         "randomkey", "scan",
                                         "script|load", "script|flush", NULL};
    if (invocation->key_error)
        return STEP_ANSWERED;
    if (command->kind == KIND_SPLIT && invocation->key_count > 1)
        return STEP_SPLIT;
    if (invocation->key_count || command->kind == KIND_KEYED || command_is_one_of(command, scripts))
        return STEP_KEYED;
    if (command->kind == KIND_ADMIN || (command->flags & COMMAND_WRITES) ||
        command_is_one_of(command, fences))
        return STEP_FENCE;
    return strcmp(command->name, "select") == 0 ? STEP_SELECT : STEP_LOCAL;
}

static struct step *step_new(struct bytes frame, size_t key_count)
{
    size_t size = sizeof(struct step) + key_count * sizeof(struct step_key);
    bool shares = bytes_worth_sharing(frame);
    struct step *step = (void *)blob_new(size + (shares ? 0 : frame.span.length))->data;
    *step = (struct step){.key_count = key_count};
    if (shares)
        step->frame = bytes_keep(frame);
    else
        step->frame.span =
            (struct span){memcpy((char *)step + size, frame.span.data, frame.span.length), frame.span.length};
    return step;
}

static struct step *step_for(struct request *request, const struct invocation *invocation)
{
    if (invocation->key_error) {
        struct text *error = worker_text(request->client->worker);
        resp_put_error(error, "%s", invocation->key_error);
        return step_new(bytes_of(text_span(error)), 0);
    }
    struct step *step = step_new(request->bytes, invocation->key_count);
    /* The arguments point into another copy of the frame, so they are found by their distance from its end.
     */
    const struct span *last = &invocation->argv[invocation->argc - 1];
    const char *their_end = last->data + last->length + 2;
    const char *end = step->frame.span.data + step->frame.span.length;
    for (size_t i = 0; i < invocation->key_count; i++) {
        struct span key = invocation_key(invocation, i);
        step->keys[i].name = (struct span){end - (their_end - key.data), key.length};
    }
    return step;
}

static void follow_select(struct transaction *transaction, struct step *step, const struct view *view,
                          struct span argument)
{
    int64_t database = 0;
    if (view->settings->database || !span_to_integer(argument, &database) || database < 0 ||
        database > INT32_MAX)
        step->kind = STEP_LOCAL;
    else
        transaction->database = (uint32_t)database;
}

/* The refusals that the command's own handler would give. */
static bool admit(struct request *request, const struct invocation *invocation, enum step_kind kind)
{
    static const char *const publishes[] = {"publish", "spublish", NULL};
    if (kind == STEP_KEYED)
        return require_keys_together(request, invocation) && require_own_database(request, invocation);
    return kind != STEP_LOCAL || !command_is_one_of(request->command, publishes) ||
           pubsub_admit(request, TOPIC_CHANNEL, invocation->argv[1]);
}

bool transaction_queue(struct request *request, const struct invocation *invocation)
{
    const struct command *command = request->command;
    if (request->inner || runs_at_once(command))
        return true;
    if (is_forbidden(command)) {
        request_reject(request, CAUSE_BAD_COMMAND, "ERR Command not allowed inside a transaction");
        return false;
    }
    enum step_kind kind = kind_of(command, invocation);
    size_t size =
        request->bytes.span.length + invocation->key_count * sizeof(struct step_key) + sizeof *request;
    if (!admit(request, invocation, kind) || !transaction_has_room(request, size))
        return false;

    struct transaction *transaction = request->client->transaction;
    struct step *step = step_for(request, invocation);
    step->command = command->index < command_count() ? command : NULL;
    step->kind = kind;
    step->flags = command->flags;
    step->database = transaction->database;
    if (kind == STEP_SELECT)
        follow_select(transaction, step, request->view, invocation->argv[1]);
    *(transaction->first ? &transaction->last->next : &transaction->first) = step;
    transaction->last = step;
    transaction->step_count++;
    transaction->size += size;
    request_reply(request, SPAN("+QUEUED\r\n"));
    return false;
}
