#include "proxy/dispatch.h"

#include "proxy/client.h"
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/split.h"
#include "proxy/transaction.h"
#include "routing/records.h"

#define MOST_COMMANDS 1024
#define MOST_GATES 16

/* Written once by dispatch_prepare. */
static command_handler *handlers[MOST_COMMANDS];
static gate_keeper *keepers[MOST_GATES];

static void refuse(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    const char *note = request->command->note;
    request_reject(request, CAUSE_REFUSED, "ERR '%s' is not available through Ringway%s%s",
                   request->command->name, note ? ": " : "", note ? note : "");
}

static command_handler *unbound_handler(const struct command *command)
{
    const struct command *container = command_container(command);
    if (command->kind == KIND_KEYED)
        return forward_by_keys;
    if (command->kind == KIND_SPLIT)
        return split_by_keys;
    if (command->kind == KIND_ADMIN)
        return forward_to_all;
    if (container && handlers[container->index] && handlers[container->index] != refuse)
        return handlers[container->index];
    return container && strcmp(strchr(command->name, '|'), "|help") == 0 ? forward_to_any : refuse;
}

void dispatch_prepare(void)
{
    REQUIRE(command_count() < MOST_COMMANDS);
    for (const struct feature *const *feature = features; *feature; feature++) {
        for (const struct binding *binding = (*feature)->bindings; binding && binding->command; binding++) {
            const struct command *command = command_named(span_of(binding->command));
            REQUIRE(command);
            handlers[command->index] = binding->handler;
        }
        if ((*feature)->keeper)
            keepers[__builtin_ctz((*feature)->gate)] = (*feature)->keeper;
    }
    for (size_t i = 0; i < command_count(); i++) {
        if (!handlers[i])
            handlers[i] = unbound_handler(command_at(i));
    }
    handlers[command_count()] = forward_by_keys;
}

static struct invocation framed_invocation(struct worker *worker, const struct command *command)
{
    static const uint32_t first_argument = 1;
    struct invocation invocation = {
        .argc = worker->framed.argc, .argv = worker->framed.argv, .key_count = 1, .keys = &first_argument};
    if (LIKELY(command->flags & COMMAND_ONE_KEY))
        return invocation;
    invocation.key_error = command_keys(command, invocation.argc, invocation.argv, &worker->keys);
    invocation.key_count = invocation.key_error ? 0 : worker->keys.count;
    invocation.keys = worker->keys.positions;
    invocation.pattern_count = invocation.key_error ? 0 : worker->keys.pattern_count;
    invocation.patterns = worker->keys.patterns;
    return invocation;
}

static void frame_again(struct worker *worker, struct span frame)
{
    static const struct request_limits accepted = {
        .arguments = SIZE_MAX / 4, .bulk = SIZE_MAX / 4, .size = SIZE_MAX / 4};
    REQUIRE(frame_request(&(struct request_framer){0}, frame, &accepted, &worker->framed) == FRAME_COMPLETE);
}

struct invocation invocation_of(struct worker *worker, const struct command *command, struct span frame)
{
    frame_again(worker, frame);
    return framed_invocation(worker, command);
}

static bool pass_gates(struct request *request, const struct invocation *invocation, unsigned gates)
{
    for (gates &= ~(unsigned)request->passed; gates; gates &= gates - 1) {
        if (!keepers[__builtin_ctz(gates)](request, invocation))
            return false;
    }
    request->passed = 0;
    return true;
}

static void reject_malformed(struct request *request, const struct framed_request *framed)
{
    struct client *client = request->client;
    struct text *error = worker_text(client->worker);
    if (request->command)
        command_put_arity_error(error, request->command);
    else
        command_put_unknown_error(error, framed->argc, framed->argv);
    if (request->command && strcmp(request->command->name, "exec") == 0)
        transaction_abort(request, CAUSE_BAD_COMMAND, text_span(error));
    else
        request_reject_with(request, CAUSE_BAD_COMMAND, text_span(error));
}

static bool is_permitted(struct request *request, const struct invocation *invocation)
{
    const struct command *command = request->command;
    if (UNLIKELY(request->view->settings->commands.refused[command->index] ||
                 command->kind == KIND_REFUSED)) {
        if (command->kind == KIND_REFUSED)
            refuse(request, invocation);
        else
            request_reject(request, CAUSE_REFUSED,
                           "ERR '%s' is turned off in this pool: see commands.allow and commands.deny",
                           command->name);
        return false;
    }
    for (size_t i = 0; i < invocation->key_count; i++) {
        if (UNLIKELY(key_is_reserved(invocation_key(invocation, i)))) {
            request_reject(request, CAUSE_REFUSED,
                           "NOPERM keys that start with '" RESERVED_PREFIX "' are reserved for the proxy");
            return false;
        }
    }
    return true;
}

static const struct command *find_command(const struct client *client)
{
    const struct framed_request *framed = &client->worker->framed;
    const struct command *command = command_find(framed->argc, framed->argv);
    return LIKELY(command) ? command : config_declared_command(client->pool->view->settings, framed->argv[0]);
}

static void run(struct request *request)
{
    struct client *client = request->client;
    struct view *view = client->pool->view;
    const struct command *command = request->command;
    request->view = view_retain(view);

    /* Its earlier requests may be on their way to other nodes than this view would choose. */
    if (UNLIKELY(client->routed_by != view->generation)) {
        if (request != client->first && !request_run_alone(request))
            return;
        client->routed_by = view->generation;
    }
    if (UNLIKELY(!command || !command_arity_fits(command, client->worker->framed.argc))) {
        reject_malformed(request, &client->worker->framed);
        return;
    }

    struct invocation invocation = framed_invocation(client->worker, command);
    unsigned gates = client->gates | view->detours;
    if (UNLIKELY(gates & GATE_LOGIN) && !pass_gates(request, &invocation, GATE_LOGIN))
        return;
    if (!is_permitted(request, &invocation) || (UNLIKELY(gates) && !pass_gates(request, &invocation, gates)))
        return;
    if (UNLIKELY(invocation.key_error))
        request_fail(request, CAUSE_BAD_COMMAND, "%s", invocation.key_error);
    else
        handlers[command->index](request, &invocation);
}

void dispatch_command(struct client *client, struct bytes frame)
{
    const struct command *command = find_command(client);
    struct request *request = request_new(client, command, frame);
    if (LIKELY(command && command->index < command_count()))
        client->last_command = command;
    if (UNLIKELY(client->replies != REPLIES_ON)) {
        request->muted = true;
        client->replies = client->replies == REPLIES_SKIP_ONE ? REPLIES_ON : REPLIES_OFF;
    }
    run(request);
}

void dispatch_again(struct request *request)
{
    frame_again(request->client->worker, request->bytes.span);
    /* A declared command belongs to the settings of the view that the request let go of. */
    request->command = find_command(request->client);
    if (request->passed && request->call.end_position != request->client->pool->view->generation)
        request->passed = 0;
    /* It was let through once, and the commands behind it may since have begun a transaction or logged out.
     */
    if (request->next && !request->inner)
        request->passed |= CLIENT_GATES;
    run(request);
}
