/* MGET, MSET, DEL, UNLINK, EXISTS and TOUCH: one request for each node, and one reply made of theirs. */
#pragma once

#include "proxy/request.h"

void split_by_keys(struct request *request, const struct invocation *invocation);

/* For an MGET, some of whose values the caller has: `values` holds those, in order. */
void split_with_known_values(struct request *request, const struct invocation *invocation,
                             const bool *is_known, struct span values);
