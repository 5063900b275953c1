/* The names under which proxies keep their own records on the nodes, out of clients' sight. Any thread. */
#pragma once

#include "base/span.h"

#define RESERVED_PREFIX "ringway:"

/* Every record key, as spans. The set is fixed, so that one EXISTS tells how many of a node's keys are ours.
 */
#define RECORD_KEYS SPAN(RESERVED_PREFIX "ring")

static inline bool key_is_reserved(struct span key)
{
    return span_starts_with(key, SPAN(RESERVED_PREFIX));
}
