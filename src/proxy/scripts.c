/* Scripts and functions run where their declared keys are, and are kept on every node. */
#include "proxy/scripts.h"

#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/gather.h"

static void handle_eval(struct request *request, const struct invocation *invocation)
{
    if (!require_keys_together(request, invocation))
        return;
    struct link *link =
        invocation->key_count
            ? request_link(request, view_node_for(request->view, invocation_key(invocation, 0)))
            : node_link(view_any_node(request->view), request->kind);
    scripts_precede(link, request->command, request->bytes.span);
    forward_on(request, link);
}

static void handle_flush(struct request *request, const struct invocation *invocation)
{
    scripts_invalidate(request->client->pool);
    forward_to_all(request, invocation);
}

static void merge_existence(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct text *reply = worker_text(gather->request->client->worker);
    struct span *answers = gather->extra;
    int64_t count = 0;
    for (size_t node = 0; node < gather->count; node++) {
        answers[node] = gather->parts[node].reply.bytes.span;
        count = value_next(&answers[node]).number;
    }
    resp_put_header(reply, '*', count);
    for (int64_t script = 0; script < count; script++) {
        bool everywhere = true;
        for (size_t node = 0; node < gather->count; node++)
            everywhere &= value_next(&answers[node]).number == 1;
        resp_put_header(reply, ':', everywhere);
    }
    request_reply(gather->request, text_span(reply));
}

static void handle_exists(struct request *request, const struct invocation *invocation)
{
    for (uint32_t node = 0; node < request->view->member_count; node++) {
        for (size_t i = 2; i < invocation->argc; i++)
            scripts_supply(node_link(request->view->members[node], request->kind), invocation->argv[i]);
    }
    gather_from_all(request, request->bytes, request->view->node_count * sizeof(struct span),
                    merge_existence);
}

/* The nodes that were not running a script say NOTBUSY; the one that was has the answer. */
static void pick_busy_node(struct gather *gather)
{
    const struct reply *chosen = &gather->parts[0].reply;
    for (size_t i = 1; i < gather->count && value_is_error(chosen->bytes.span); i++) {
        if (!value_is_error_code(gather->parts[i].reply.bytes.span, "NOTBUSY"))
            chosen = &gather->parts[i].reply;
    }
    request_relay(gather->request, chosen);
}

static void handle_kill(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (!request_run_alone(request))
        return;
    struct gather *gather = gather_new(request, request->view->node_count, 0, pick_busy_node);
    for (uint32_t i = 0; i < request->view->node_count; i++) {
        struct link *link = node_link(request->view->nodes[i], (struct link_kind){.role = LINK_URGENT});
        gather_send(gather, link, request->bytes);
    }
}

const struct feature scripts_feature = {
    .bindings =
        (const struct binding[]){
            {"eval", handle_eval},
            {"eval_ro", handle_eval},
            {"evalsha", handle_eval},
            {"evalsha_ro", handle_eval},
            {"fcall", forward_by_keys},
            {"fcall_ro", forward_by_keys},
            {"function|delete", forward_to_all},
            {"function|dump", forward_to_any},
            {"function|flush", forward_to_all},
            {"function|kill", handle_kill},
            {"function|list", forward_to_any},
            {"function|load", forward_to_all},
            {"function|restore", forward_to_all},
            {"function|stats", forward_to_any},
            {"script|exists", handle_exists},
            {"script|flush", handle_flush},
            {"script|kill", handle_kill},
            {"script|load", forward_to_all},
            {"script|show", forward_to_any},
            {0},
        },
    .pool_closing = scripts_forget,
};
