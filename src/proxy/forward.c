#include "proxy/forward.h"

#include "proxy/gather.h"
#include "proxy/hold.h"

void forward_relay(struct call *call, const struct reply *reply)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    if (LIKELY(!value_is_error(reply->bytes.span)) || !hold_for_retry(request, reply, false))
        request_relay(request, reply);
}

void forward_on(struct request *request, struct link *link)
{
    request->call.on_reply = forward_relay;
    link_send(link, request->bytes, &request->call);
}

/* Only what stands before the pattern's '*' is the same in every key that it names. */
static bool pattern_stays_with(const struct placement *placement, struct span key, struct span pattern)
{
    const char *star = memchr(pattern.data, '*', pattern.length);
    struct span fixed = {pattern.data, star ? (size_t)(star - pattern.data) + 1 : pattern.length};
    return placement_together(placement, key, fixed);
}

bool require_keys_together(struct request *request, const struct invocation *invocation)
{
    const struct placement *placement = request->view->placement;
    bool together = true;
    for (size_t i = 1; together && i < invocation->key_count; i++)
        together =
            placement_together(placement, invocation_key(invocation, 0), invocation_key(invocation, i));
    for (size_t i = 0; together && i < invocation->pattern_count; i++)
        together = pattern_stays_with(placement, invocation_key(invocation, 0),
                                      invocation->argv[invocation->patterns[i]]);
    if (!together)
        request_reject(
            request, CAUSE_CROSS_NODE,
            "CROSSSLOT Keys in request may be on different nodes: give them one {hash tag}, or give "
            "their prefix a route with together: true");
    return together;
}

void forward_by_keys(struct request *request, const struct invocation *invocation)
{
    if (UNLIKELY(invocation->key_count + invocation->pattern_count > 1) &&
        !require_keys_together(request, invocation))
        return;
    if (LIKELY(invocation->key_count))
        forward_on(request,
                   request_link(request, view_node_for(request->view, invocation_key(invocation, 0))));
    else
        forward_to_any(request, invocation);
}

void forward_to_any(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    forward_on(request, node_link(view_any_node(request->view), request->kind));
}

void forward_to_all(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    /* Nodes that are about to join must get scripts and settings too. */
    const struct view *view = request->view;
    struct gather *gather = gather_new(request, view->node_count, 0, gather_finish_first);
    for (uint32_t i = 0; i < view->node_count; i++) {
        if (view->nodes[i] == view->members[0] || view->route->nodes[i].state == NODE_UP ||
            way_includes_node(view->route, i))
            gather_send(gather, node_link(view->nodes[i], request->kind), request->bytes);
    }
}
