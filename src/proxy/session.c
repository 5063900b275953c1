/* Commands about the connection itself, which the proxy answers. */
#include "proxy/client.h"
#include "proxy/feature.h"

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

const struct feature session_feature = {
    .bindings =
        (const struct binding[]){
            {"echo", handle_echo},
            {"ping", handle_ping},
            {"quit", handle_quit},
            {0},
        },
};
