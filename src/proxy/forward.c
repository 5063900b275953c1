#include "proxy/forward.h"

static void on_reply(struct call *call, const struct reply *reply)
{
    request_relay(CONTAINER_OF(call, struct request, call), reply);
}

void forward_on(struct request *request, struct link *link)
{
    request->call.on_reply = on_reply;
    link_send(link, request->bytes, &request->call);
}

bool require_keys_together(struct request *request, const struct invocation *invocation)
{
    for (size_t i = 1; i < invocation->key_count; i++) {
        if (!placement_together(request->view->placement, invocation_key(invocation, 0),
                                invocation_key(invocation, i))) {
            request_reject(
                request, CAUSE_CROSS_NODE,
                "CROSSSLOT Keys in request may be on different nodes: give them one {hash tag}, or "
                "give their prefix a route with together: true");
            return false;
        }
    }
    return true;
}

void forward_by_keys(struct request *request, const struct invocation *invocation)
{
    if (UNLIKELY(invocation->key_count > 1) && !require_keys_together(request, invocation))
        return;
    struct node *node = LIKELY(invocation->key_count)
                            ? view_node_for(request->view, invocation_key(invocation, 0))
                            : view_any_node(request->view);
    forward_on(request, request_link(request, node));
}
