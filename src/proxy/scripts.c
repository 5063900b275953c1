/* Scripts and functions run where their declared keys are, and are kept on every node. */
#include "proxy/feature.h"
#include "proxy/forward.h"
#include "proxy/gather.h"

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
    (void)invocation;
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
        link_write(link, request->bytes);
        gather_expect(gather, link);
    }
}

const struct feature scripts_feature = {
    .bindings =
        (const struct binding[]){
            {"eval", forward_by_keys},
            {"eval_ro", forward_by_keys},
            {"evalsha", forward_by_keys},
            {"evalsha_ro", forward_by_keys},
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
            {"script|flush", forward_to_all},
            {"script|kill", handle_kill},
            {"script|load", forward_to_all},
            {"script|show", forward_to_any},
            {0},
        },
};
