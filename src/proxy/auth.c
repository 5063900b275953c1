#include "proxy/auth.h"

#include "proxy/access.h"
#include "proxy/feature.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

/* Through digests, so that the time taken tells neither a password's bytes nor its length. */
static bool is_password(struct span offered, const char *password)
{
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)offered.data, offered.length, digests[0]);
    SHA256((const unsigned char *)password, strlen(password), digests[1]);
    return CRYPTO_memcmp(digests[0], digests[1], sizeof digests[0]) == 0;
}

static void become(struct client *client, const struct config_user *user)
{
    client->user = user;
    client->gates &= ~(unsigned)(GATE_LOGIN | GATE_ACCESS);
    if (access_is_restricted(user))
        client->gates |= GATE_ACCESS;
}

void auth_log_out(struct client *client)
{
    become(client, NULL);
    if (client->pool->view->settings->user_count > 0)
        client->gates |= GATE_LOGIN;
}

bool auth_log_in(struct request *request, struct span user, struct span password)
{
    const struct config_pool *settings = request->view->settings;
    const struct config_user *found = config_user_named(settings, user);
    bool accepted = settings->user_count == 0 && span_equals(user, SPAN("default"));
    for (size_t i = 0; found && i < found->passwords.count; i++)
        accepted |= is_password(password, found->passwords.items[i]);
    if (accepted)
        become(request->client, found);
    else
        request_fail(request, CAUSE_AUTH, "WRONGPASS invalid username-password pair or user is disabled.");
    return accepted;
}

/* As in Redis, a changed password logs nobody out, and a deleted user's connections close. */
void auth_follow_settings(struct client *client)
{
    const struct config_pool *settings = client->pool->view->settings;
    if (settings->user_count == 0) {
        become(client, NULL);
    } else if (!(client->gates & GATE_LOGIN)) {
        become(client, config_user_named(settings, span_of(client_user_name(client))));
        if (!client->user)
            client_close(client, CLOSE_RECONFIGURED);
    }
}

static void handle_auth(struct request *request, const struct invocation *invocation)
{
    if (invocation->argc > 3)
        request_fail(request, CAUSE_BAD_COMMAND, "ERR syntax error");
    else if (invocation->argc == 2 && request->view->settings->user_count == 0)
        request_fail(
            request, CAUSE_AUTH,
            "ERR AUTH <password> called without any password configured for the default user. Are you "
            "sure your configuration is correct?");
    else if (auth_log_in(request, invocation->argc == 3 ? invocation->argv[1] : SPAN("default"),
                         invocation->argv[invocation->argc - 1]))
        request_reply(request, SPAN("+OK\r\n"));
}

static bool require_login(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (request->command->flags & COMMAND_BEFORE_AUTH)
        return true;
    request_reject(request, CAUSE_AUTH, "NOAUTH Authentication required.");
    return false;
}

const struct feature auth_feature = {
    .bindings = (const struct binding[]){{"auth", handle_auth}, {0}},
    .gate = GATE_LOGIN,
    .keeper = require_login,
};
