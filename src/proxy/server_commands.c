/* Commands about the server, answered as one stand-alone primary would. */
#include "proxy/feature.h"
#include "proxy/forward.h"

static void handle_role(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_reply(request, SPAN("*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"));
}

static void handle_cluster(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_fail(request, CAUSE_REFUSED, "ERR This instance has cluster support disabled");
}

const struct feature server_feature = {
    .bindings =
        (const struct binding[]){
            {"asking", handle_cluster},
            {"cluster", handle_cluster},
            {"command", forward_to_any},
            {"lolwut", forward_to_any},
            {"readonly", handle_cluster},
            {"readwrite", handle_cluster},
            {"role", handle_role},
            {"time", forward_to_any},
            {0},
        },
};
