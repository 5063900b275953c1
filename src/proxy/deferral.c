#include "proxy/deferral.h"

#include "proxy/client.h"

/* In windows: an ordinary deep pipeline stays below it. */
#define MOST_HELD 4

static bool is_plain_read(const struct request *request)
{
    const struct command *command = request->command;
    return !request->alone && !request->muted && command && (command->flags & COMMAND_READS) &&
           (command->kind == KIND_KEYED || command->kind == KIND_SPLIT);
}

/* A read may run again only if nothing that the client sent after it can have written or read its keys first.
 * A later request that has finished went to another node, which rules that out for one key but not for many.
 */
static bool may_repeat_from(const struct request *request)
{
    bool many_keys = false;
    for (; request; request = request->next) {
        if (request->finished) {
            if (many_keys)
                return false;
        } else if (request->deferral == DEFERRAL_NONE) {
            if (!is_plain_read(request))
                return false;
            many_keys |= !(request->command->flags & COMMAND_ONE_KEY);
        }
    }
    return true;
}

static bool is_too_much(const struct request *request)
{
    const struct client *client = request->client;
    size_t most =
        LESSER(MOST_HELD * client->worker->budget.window, client->pool->view->settings->limits.client_output);
    return (request == client->first ? client->output.length : client_replies_held(client)) >= most;
}

static void mark_from(struct request *request)
{
    for (; request; request = request->next) {
        if (!request->finished && request->deferral == DEFERRAL_NONE) {
            request->deferral = DEFERRAL_DUE;
            request_hold_client(request);
        }
    }
}

bool deferral_takes(struct request *request)
{
    struct client *client = request->client;
    if (client->phase == CLIENT_CLOSED)
        return false;
    if (request->deferral == DEFERRAL_NONE && is_too_much(request)) {
        if (may_repeat_from(request))
            mark_from(request);
        else
            bounds_note_flood(client);
    }
    if (request->deferral != DEFERRAL_DUE)
        return false;
    request->deferral = DEFERRAL_DONE;
    request->cause = CAUSE_NONE;
    request->passed = 0;
    client->pool->stats.deferred++;
    request_park(request);
    request_resume(request);
    return true;
}
