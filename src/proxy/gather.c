#include "proxy/gather.h"

#include "proxy/hold.h"

struct gather *gather_new(struct request *request, size_t most, size_t extra_size,
                          void (*on_done)(struct gather *gather))
{
    struct blob *blob = blob_new(sizeof(struct gather) + most * sizeof(struct gather_part) + extra_size);
    struct gather *gather = (struct gather *)(void *)blob->data;
    *gather = (struct gather){.request = request, .on_done = on_done, .extra = gather->parts + most};
    return gather;
}

static void on_reply(struct call *call, const struct reply *reply)
{
    struct gather_part *part = CONTAINER_OF(call, struct gather_part, call);
    struct gather *gather = part->gather;
    part->reply = *reply;
    if (--gather->waiting > 0) {
        part->reply.bytes = bytes_keep(reply->bytes);
        return;
    }
    /* The last reply stays borrowed. */
    gather->on_done(gather);
    for (size_t i = 0; i < gather->count; i++) {
        if (&gather->parts[i] != part)
            blob_release(gather->parts[i].reply.bytes.owner);
    }
    blob_release_data(gather);
}

void gather_expect(struct gather *gather, struct link *link)
{
    struct gather_part *part = &gather->parts[gather->count++];
    gather->waiting++;
    part->gather = gather;
    part->call.on_reply = on_reply;
    link_expect(link, &part->call);
}

struct gather *gather_from_all(struct request *request, struct bytes command, size_t extra_size,
                               void (*on_done)(struct gather *gather))
{
    const struct view *view = request->view;
    struct gather *gather = gather_new(request, view->member_count, extra_size, on_done);
    for (uint32_t i = 0; i < view->member_count; i++)
        gather_send(gather, node_link(view->members[i], request->kind), command);
    return gather;
}

const struct reply *gather_first_error(const struct gather *gather)
{
    for (size_t i = 0; i < gather->count; i++) {
        if (value_is_error(gather->parts[i].reply.bytes.span))
            return &gather->parts[i].reply;
    }
    return NULL;
}

bool gather_relay_error(struct gather *gather)
{
    const struct reply *error = gather_first_error(gather);
    if (error && !hold_for_retry(gather->request, error, true))
        request_relay(gather->request, error);
    return error != NULL;
}

void gather_finish_first(struct gather *gather)
{
    if (!gather_relay_error(gather))
        request_relay(gather->request, &gather->parts[0].reply);
}

int64_t gather_integer(const struct gather *gather, size_t part)
{
    struct span reply = gather->parts[part].reply.bytes.span;
    return reply.data[0] == ':' ? value_next(&reply).number : 0;
}

void gather_finish_sum(struct gather *gather)
{
    if (gather_relay_error(gather))
        return;
    uint64_t sum = 0;
    for (size_t i = 0; i < gather->count; i++)
        sum += (uint64_t)gather_integer(gather, i);
    request_reply_integer(gather->request, (int64_t)sum);
}
