/* Commands about the connection itself, which the proxy answers. */
#include "proxy/session.h"

#include "proxy/auth.h"
#include "proxy/client_commands.h"
#include "proxy/feature.h"
#include "proxy/forward.h"

static void handle_echo(struct request *request, const struct invocation *invocation)
{
    request_reply(request, resp_argument_frame(invocation->argv, 1));
}

static void handle_ping(struct request *request, const struct invocation *invocation)
{
    if (invocation->argc > 2)
        request_fail(request, CAUSE_BAD_COMMAND, "ERR wrong number of arguments for 'ping' command");
    else if (invocation->argc == 2)
        handle_echo(request, invocation);
    else
        request_reply(request, SPAN("+PONG\r\n"));
}

static void handle_quit(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    client_close_after_replies(request->client, CLOSE_BY_CLIENT);
    request_reply(request, SPAN("+OK\r\n"));
}

static void handle_reset(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (!request_run_alone(request))
        return;
    struct client *client = request->client;
    features_client_reset(client);
    client->kind = (struct link_kind){0};
    free(client->name);
    client->name = NULL;
    /* It ends CLIENT REPLY OFF in time for its own reply, but not SKIP. */
    request->muted &= client->replies == REPLIES_ON;
    client->replies = REPLIES_ON;
    auth_log_out(client);
    request_reply(request, SPAN("+RESET\r\n"));
}

static void reply_to_hello(struct request *request)
{
    const struct client *client = request->client;
    struct text *reply = worker_text(client->worker);
    resp_put_map_header(reply, client->kind.protocol, 7);
    text_append(reply, SPAN("$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n"));
    resp_put_bulk(reply, span_of(view_redis_version(request->view)));
    resp_put_bulk(reply, SPAN("proto"));
    resp_put_header(reply, ':', client->kind.protocol == RESP3 ? 3 : 2);
    resp_put_bulk(reply, SPAN("id"));
    resp_put_header(reply, ':', (int64_t)client->id);
    text_append(reply, SPAN("$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n"
                            "$7\r\nmodules\r\n*0\r\n"));
    request_reply(request, text_span(reply));
}

/* False once it has finished the request with an error. */
static bool apply_hello_options(struct request *request, const struct invocation *invocation)
{
    const struct span *login = NULL;
    const struct span *name = NULL;
    for (size_t i = 2; i < invocation->argc; i++) {
        const struct span *option = &invocation->argv[i];
        if (span_is_option(*option, "auth") && i + 2 < invocation->argc) {
            login = option + 1;
            i += 2;
        } else if (span_is_option(*option, "setname") && i + 1 < invocation->argc) {
            name = option + 1;
            i++;
        } else {
            request_fail(request, CAUSE_BAD_COMMAND, "ERR Syntax error in HELLO option '%.*s'",
                         (int)LESSER(option->length, 128), option->data);
            return false;
        }
    }
    if (login && !auth_log_in(request, login[0], login[1]))
        return false;
    if (request->client->gates & GATE_LOGIN) {
        request_fail(
            request, CAUSE_AUTH,
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO AUTH "
            "<user> <pass> option can be used to authenticate the client and select the RESP protocol "
            "version at the same time");
        return false;
    }
    return !name || client_set_name(request, *name);
}

static void handle_hello(struct request *request, const struct invocation *invocation)
{
    int64_t version = request->kind.protocol == RESP3 ? 3 : 2;
    if (invocation->argc > 1 && !span_to_integer(invocation->argv[1], &version)) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR Protocol version is not an integer or out of range");
    } else if (version != 2 && version != 3) {
        request_fail(request, CAUSE_BAD_COMMAND, "NOPROTO unsupported protocol version");
    } else if (request_run_alone(request) && apply_hello_options(request, invocation)) {
        request->client->kind.protocol = version == 3 ? RESP3 : RESP2;
        reply_to_hello(request);
    }
}

static void on_database_checked(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    if (value_is_error(reply->bytes.span)) {
        request_relay(request, reply);
        return;
    }
    request->client->kind = request->kind;
    request_reply(request, SPAN("+OK\r\n"));
}

static void refuse_other_database(struct request *request)
{
    request_reject(request, CAUSE_REFUSED, "ERR this pool has one database: see its 'database' setting");
}

static void handle_select(struct request *request, const struct invocation *invocation)
{
    uint32_t only = request->view->settings->database;
    int64_t database = 0;
    if (!span_to_integer(invocation->argv[1], &database)) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR value is not an integer or out of range");
    } else if (database < INT32_MIN || database > INT32_MAX) {
        request_fail(request, CAUSE_BAD_COMMAND,
                     "ERR value is out of range, value must between -2147483648 and 2147483647");
    } else if (database < 0) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR DB index is out of range");
    } else if (database == request->kind.database || (only && database == only)) {
        request_reply(request, SPAN("+OK\r\n"));
    } else if (only) {
        refuse_other_database(request);
    } else if (request_run_alone(request)) {
        /* A link to a database that the nodes lack fails with Redis's own error. */
        request->kind.database = (uint32_t)database;
        request->call.on_reply = on_database_checked;
        link_send(node_link(view_any_node(request->view), request->kind),
                  bytes_of(SPAN("*1\r\n$4\r\nPING\r\n")), &request->call);
    }
}

bool require_own_database(struct request *request, const struct invocation *invocation)
{
    if (!request->view->settings->database)
        return true;
    bool copies = strcmp(request->command->name, "copy") == 0;
    bool names_database = strcmp(request->command->name, "move") == 0;
    for (size_t i = 3; copies && i < invocation->argc; i++)
        names_database |= span_is_option(invocation->argv[i], "db");
    if (names_database)
        refuse_other_database(request);
    return !names_database;
}

static void handle_transfer(struct request *request, const struct invocation *invocation)
{
    if (require_own_database(request, invocation))
        forward_by_keys(request, invocation);
}

const struct feature session_feature = {
    .bindings =
        (const struct binding[]){
            {"copy", handle_transfer},
            {"echo", handle_echo},
            {"hello", handle_hello},
            {"move", handle_transfer},
            {"ping", handle_ping},
            {"quit", handle_quit},
            {"reset", handle_reset},
            {"select", handle_select},
            {0},
        },
};
