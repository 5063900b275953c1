/* One MULTI block on a link. It is written in one piece, so it leaves no state and may use a shared link.
 *
 * A node that refuses MULTI itself would run the commands one by one. So until node->takes_multi is set, send
 * only an empty block, which sets it. */
#pragma once

#include "proxy/node.h"

struct multi {
    struct call call;
    struct link *link;
    void (*on_done)(struct multi *multi);

    /* For on_done. `reply` holds the answer to the last command, or else the first error; it lasts until the
     * next multi_begin or multi_release. */
    struct reply reply;
    bool ran_nothing; /* after an error: the node cannot have run any command */
};

/* `multi` starts zeroed, and must live until on_done. */
void multi_begin(struct multi *multi, struct link *link, void (*on_done)(struct multi *multi));

/* Follows each command written to multi->link. */
void multi_expect(struct multi *multi);
void multi_add(struct multi *multi, struct bytes command);

/* One of these must follow multi_begin before returning to the loop. */
void multi_exec(struct multi *multi);
void multi_discard(struct multi *multi);

void multi_release(struct multi *multi);

static inline bool multi_failed(const struct multi *multi)
{
    return value_is_error(multi->reply.bytes.span);
}
