#include "proxy/multi.h"

struct acknowledgement {
    struct call call;
    struct multi *multi;
};

static void keep_if_first(struct multi *multi, const struct reply *reply)
{
    if (multi->reply.bytes.owner)
        return;
    multi->reply = *reply;
    multi->reply.bytes = bytes_keep(reply->bytes);
}

static void on_queued(struct call *call, const struct reply *reply)
{
    struct multi *multi = CONTAINER_OF(call, struct acknowledgement, call)->multi;
    if (UNLIKELY(value_is_error(reply->bytes.span))) {
        multi->ran_nothing |= !reply->failure && reply->node->takes_multi;
        keep_if_first(multi, reply);
    }
    blob_release_data(call);
}

static void on_begun(struct call *call, const struct reply *reply)
{
    if (!reply->failure)
        reply->node->takes_multi = !value_is_error(reply->bytes.span);
    on_queued(call, reply);
}

static void on_ended(struct call *call, const struct reply *reply)
{
    struct multi *multi = CONTAINER_OF(call, struct multi, call);
    if (UNLIKELY(value_is_error(reply->bytes.span))) {
        bool aborted = value_is_error_code(reply->bytes.span, "EXECABORT");
        multi->ran_nothing |= reply->unsent || aborted;
        /* The link may be inside MULTI still. */
        if (!aborted && !reply->failure && (reply->node->takes_multi || multi->link->dedicated))
            link_doom(multi->link, CAUSE_CONNECTION, "it refused to end a transaction");
    }
    keep_if_first(multi, reply);
    multi->on_done(multi);
}

static void expect(struct multi *multi, void (*on_reply)(struct call *call, const struct reply *reply))
{
    struct acknowledgement *acknowledgement = (void *)blob_new(sizeof *acknowledgement)->data;
    acknowledgement->call.on_reply = on_reply;
    acknowledgement->multi = multi;
    link_expect(multi->link, &acknowledgement->call);
}

void multi_begin(struct multi *multi, struct link *link, void (*on_done)(struct multi *multi))
{
    multi_release(multi);
    *multi = (struct multi){.call.on_reply = on_ended, .link = link, .on_done = on_done};
    link_write(link, bytes_of(SPAN("*1\r\n$5\r\nMULTI\r\n")));
    expect(multi, on_begun);
}

void multi_expect(struct multi *multi)
{
    expect(multi, on_queued);
}

void multi_add(struct multi *multi, struct bytes command)
{
    link_write(multi->link, command);
    multi_expect(multi);
}

void multi_exec(struct multi *multi)
{
    link_send(multi->link, bytes_of(SPAN("*1\r\n$4\r\nEXEC\r\n")), &multi->call);
}

void multi_discard(struct multi *multi)
{
    link_send(multi->link, bytes_of(SPAN("*1\r\n$7\r\nDISCARD\r\n")), &multi->call);
}

void multi_release(struct multi *multi)
{
    blob_release(multi->reply.bytes.owner);
    multi->reply.bytes.owner = NULL;
}
