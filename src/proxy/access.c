#include "proxy/access.h"

#include "proxy/feature.h"
#include "proxy/transaction.h"
#include "routing/records.h"

bool access_is_restricted(const struct config_user *user)
{
    return user && (user->commands || user->key_prefixes.count || user->channel_prefixes.count);
}

/* `wildcards` lists the bytes that would let a pattern reach past the prefix, if this is one. */
static bool is_within(const struct config_strings *prefixes, struct span name, const char *wildcards)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        if (span_starts_with(name, span_of(prefixes->items[i])) && !strpbrk(prefixes->items[i], wildcards))
            return true;
    }
    return prefixes->count == 0;
}

bool access_shows_key(const struct client *client, struct span key)
{
    return !key_is_reserved(key) && (!client->user || is_within(&client->user->key_prefixes, key, ""));
}

bool access_shows_all_within(const struct client *client, struct span keys)
{
    return (!client->user || client->user->key_prefixes.count == 0) &&
           !memmem(keys.data, keys.length, RESERVED_PREFIX, strlen(RESERVED_PREFIX));
}

bool access_allows_subscription(const struct client *client, struct span name, bool is_pattern)
{
    return !client->user || is_within(&client->user->channel_prefixes, name, is_pattern ? "*?[\\" : "");
}

/* These change or reveal keys without naming them, so no prefix can hold them in. */
static bool reaches_all_keys(const struct command *command)
{
    static const char *const names[] = {"flushall", "flushdb", "slowlog|get", "commandlog|get",
                                        "acl|log",  "debug",   NULL};
    return command->kind != KIND_KEYED && command_is_one_of(command, names);
}

static bool may_use_keys(const struct config_user *user, const struct command *command,
                         const struct invocation *invocation)
{
    if (user->key_prefixes.count == 0)
        return true;
    for (size_t i = 0; i < invocation->key_count; i++) {
        if (!is_within(&user->key_prefixes, invocation_key(invocation, i), ""))
            return false;
    }
    for (size_t i = 0; i < invocation->pattern_count; i++) {
        if (!is_within(&user->key_prefixes, invocation->argv[invocation->patterns[i]], "*"))
            return false;
    }
    return !reaches_all_keys(command);
}

static bool may_use_channels(const struct config_user *user, const struct command *command,
                             const struct invocation *invocation)
{
    static const struct {
        const char *command;
        size_t first, last;
        const char *wildcards;
    } uses[] = {
        {"publish", 1, 1, ""},
        {"spublish", 1, 1, ""},
        {"subscribe", 1, SIZE_MAX, ""},
        {"ssubscribe", 1, SIZE_MAX, ""},
        {"psubscribe", 1, SIZE_MAX, "*?[\\"},
        {"pubsub|numsub", 2, SIZE_MAX, ""},
        {"pubsub|shardnumsub", 2, SIZE_MAX, ""},
        {"pubsub|channels", 2, 2, "*?[\\"},
        {"pubsub|shardchannels", 2, 2, "*?[\\"},
    };
    if (user->channel_prefixes.count == 0 || command->kind != KIND_SPECIAL)
        return true;
    if (strcmp(command->name, "slowlog|get") == 0) /* it quotes what others published */
        return false;
    for (size_t use = 0; use < COUNT_OF(uses); use++) {
        if (strcmp(uses[use].command, command->name) != 0)
            continue;
        for (size_t i = uses[use].first; i <= uses[use].last && i < invocation->argc; i++) {
            if (!is_within(&user->channel_prefixes, invocation->argv[i], uses[use].wildcards))
                return false;
        }
        /* With its pattern left out, PUBSUB CHANNELS lists them all. */
        return uses[use].last == SIZE_MAX || uses[use].last < invocation->argc;
    }
    return true;
}

/* A reload may have narrowed the user since these were queued. Steps with no key pass this gate themselves.
 */
static bool may_run_steps(const struct config_pool *settings, const struct config_user *user,
                          const struct step *step)
{
    for (; step; step = step->next) {
        if (step->kind != STEP_KEYED && step->kind != STEP_SPLIT)
            continue;
        struct span frame = step->frame.span;
        value_next(&frame);
        const struct command *command =
            step->command ? step->command : config_declared_command(settings, value_next(&frame).string);
        if (!command || !config_user_may_run(settings, user, command))
            return false;
        for (size_t i = 0; i < step->key_count; i++) {
            if (!is_within(&user->key_prefixes, step->keys[i].name, ""))
                return false;
        }
    }
    return true;
}

static bool check_access(struct request *request, const struct invocation *invocation)
{
    const struct config_user *user = request->client->user;
    const struct command *command = request->command;
    const struct config_pool *settings = request->client->pool->view->settings;
    if (!config_user_may_run(settings, user, command))
        request_reject(request, CAUSE_AUTH, "NOPERM this user has no permissions to run the '%s' command",
                       command->name);
    else if (!may_use_keys(user, command, invocation))
        request_reject(request, CAUSE_AUTH,
                       "NOPERM this user has no permissions to access one of the keys used as arguments");
    else if (!may_use_channels(user, command, invocation))
        request_reject(request, CAUSE_AUTH,
                       "NOPERM this user has no permissions to access one of the channels used as arguments");
    else if (!request->committed && !may_run_steps(settings, user, transaction_steps(request).first))
        transaction_abort(request, CAUSE_AUTH,
                          SPAN("-NOPERM this user's permissions changed after MULTI\r\n"));
    else
        return true;
    return false;
}

static void handle_whoami(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_reply_bulk(request, span_of(client_user_name(request->client)));
}

const struct feature access_feature = {
    .bindings = (const struct binding[]){{"acl|whoami", handle_whoami}, {0}},
    .gate = GATE_ACCESS,
    .keeper = check_access,
};
