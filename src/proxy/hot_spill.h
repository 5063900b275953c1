/* Bounded loads. While a node is over its share of this worker's requests, reads of its hot keys go to the
 * next owners that are not over theirs.
 *
 * What those nodes hold is the reply, as a field of one hash that expires whole. A field is named at random
 * and never rewritten, and only the copy that put it there knows the name. So ending a lease ends its spilled
 * copies with no message, and nothing old can be found later. */
#pragma once

#include "proxy/hot_store.h"

/* One copy's state on its key's owners, in their order. The first, the key's own node, is unused. */
struct spilled {
    uint64_t field[2];
    uint32_t owners[MOST_COPY_NODES];
    uint32_t owner_count;
    uint32_t wanted; /* the rank that is to get the next fill's reply, or 0 */
    uint64_t usable_until[MOST_COPY_NODES];
    uint64_t retry_at[MOST_COPY_NODES];
};

/* Free it with free(). */
struct spill *spill_new(const struct view *view);

/* Counts a request against a node, by the view's number. */
void spill_count(struct spill *spill, uint32_t node);
bool spill_is_over(const struct spill *spill, uint32_t node);

/* True if it has sent the read to another node, and owns the request. Otherwise it may have set `wanted`. */
bool spill_read(struct copy *copy, struct request *request);

/* Gives a fill's reply to the node that is wanted, if any. */
void spill_put(struct copy *copy, struct bytes reply);
