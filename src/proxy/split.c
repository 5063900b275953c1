#include "proxy/split.h"

#include "proxy/forward.h"
#include "proxy/gather.h"

struct share {
    struct node *node;
    struct link *link;
    size_t key_count;
    struct span values; /* of an MGET reply, not yet merged */
};

/* Kept behind the gather: which node's share each key fell in. */
struct plan {
    size_t key_count;
    size_t share_count;
    uint32_t *share_of_key;
    struct share shares[]; /* the first has no node: it stands for the values already known */
};

static size_t plan_size(size_t most_shares, size_t key_count)
{
    return sizeof(struct plan) + most_shares * sizeof(struct share) + key_count * sizeof(uint32_t);
}

static void make_plan(struct plan *plan, size_t most_shares, const struct view *view,
                      const struct invocation *invocation, const bool *is_known)
{
    *plan = (struct plan){.key_count = invocation->key_count,
                          .share_count = 1,
                          .share_of_key = (uint32_t *)(void *)(plan->shares + most_shares)};
    for (size_t i = 0; i < invocation->key_count; i++) {
        if (UNLIKELY(is_known) && is_known[i]) {
            plan->share_of_key[i] = 0;
            continue;
        }
        struct node *node = view_node_for(view, invocation_key(invocation, i));
        if (node->part == 0) {
            node->part = (uint32_t)plan->share_count++;
            plan->shares[node->part] = (struct share){.node = node};
        }
        plan->share_of_key[i] = node->part;
        plan->shares[node->part].key_count++;
    }
    for (size_t i = 1; i < plan->share_count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each of these shares has a node */
        plan->shares[i].node->part = 0;
    }
}

static void merge_values(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    struct plan *plan = gather->extra;
    struct request *request = gather->request;
    size_t size = RESP_HEADER_SIZE + plan->shares[0].values.length;
    for (size_t i = 0; i < gather->count; i++) {
        struct share *share = &plan->shares[i + 1];
        share->values = gather->parts[i].reply.bytes.span;
        struct value header = value_next(&share->values);
        if (header.type != '*' || (size_t)header.number != share->key_count) {
            request_fail(request, CAUSE_CONNECTION, "ERR node %s gave a malformed reply",
                         node_name(share->node));
            return;
        }
        size += share->values.length;
    }

    if (UNLIKELY(size >= MIB) && !budget_has_room(request->client->worker, size)) {
        request_fail(request, CAUSE_LIMIT, BUDGET_REPLY_ERROR);
        return;
    }

    struct pool_stats *stats = &request->client->pool->stats;
    struct blob *merged = blob_new(size);
    size_t length = resp_format_header(merged->data, '*', (int64_t)plan->key_count);
    for (size_t i = 0; i < plan->key_count; i++) {
        struct span value = value_skip(&plan->shares[plan->share_of_key[i]].values);
        memcpy(merged->data + length, value.data, value.length);
        length += value.length;
        stats->misses += value.length <= 5;
    }
    stats->reads += plan->key_count;
    request_finish(request, (struct bytes){{merged->data, length}, merged});
    blob_release(merged);
}

/* Arguments stand back to back in a frame, so each one's bytes run from the end of the one before. */
static struct span arguments_frame(const struct span *argv, size_t first, size_t count)
{
    const char *start = argv[first - 1].data + argv[first - 1].length + 2;
    const struct span *last = &argv[first + count - 1];
    return (struct span){start, (size_t)(last->data + last->length + 2 - start)};
}

static void split(struct request *request, const struct invocation *invocation, const bool *is_known,
                  struct span known_values, void (*on_done)(struct gather *gather))
{
    size_t step = (size_t)request->command->key_step;
    size_t most = LESSER(invocation->key_count, request->view->node_count);
    size_t size = plan_size(1 + most, invocation->key_count);
    struct gather *gather = gather_new(request, most, size + known_values.length, on_done);
    struct plan *plan = gather->extra;
    make_plan(plan, 1 + most, request->view, invocation, is_known);
    plan->shares[0].values = (struct span){
        memcpy((char *)plan + size, known_values.data, known_values.length), known_values.length};
    if (UNLIKELY(plan->share_count == 1)) {
        on_done(gather);
        blob_release_data(gather);
        return;
    }

    struct bytes name = bytes_of(resp_argument_frame(invocation->argv, 0));
    for (size_t i = 1; i < plan->share_count; i++) {
        struct share *share = &plan->shares[i];
        char header[RESP_HEADER_SIZE];
        size_t length = resp_format_header(header, '*', (int64_t)(1 + share->key_count * step));
        share->link = request_link(request, share->node);
        link_write(share->link, bytes_of((struct span){header, length}));
        link_write(share->link, name);
    }
    for (size_t i = 0; i < invocation->key_count; i++) {
        if (LIKELY(plan->share_of_key[i]))
            output_append(&plan->shares[plan->share_of_key[i]].link->output,
                          bytes_of(arguments_frame(invocation->argv, invocation->keys[i], step)));
    }
    for (size_t i = 1; i < plan->share_count; i++)
        gather_expect(gather, plan->shares[i].link);
}

void split_by_keys(struct request *request, const struct invocation *invocation)
{
    size_t step = (size_t)request->command->key_step;
    if ((invocation->argc - 1) % step != 0) {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR wrong number of arguments for '%s' command",
                     request->command->name);
        return;
    }
    bool returns_values = strcmp(request->command->name, "mget") == 0;
    if (invocation->key_count == 1 && !returns_values) {
        forward_by_keys(request, invocation);
        return;
    }

    split(request, invocation, NULL, SPAN(""),
          returns_values ? merge_values
          : step > 1     ? gather_finish_first
                         : gather_finish_sum);
}

void split_with_known_values(struct request *request, const struct invocation *invocation,
                             const bool *is_known, struct span values)
{
    split(request, invocation, is_known, values, merge_values);
}
