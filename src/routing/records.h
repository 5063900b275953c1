/* The names under which proxies keep their own records on the nodes, out of clients' sight. docs/records.md
 * has their formats, which every later version must read. Any thread. */
#pragma once

#include "base/span.h"

#define RESERVED_PREFIX "ringway:"

#define RING_KEY RESERVED_PREFIX "ring"
#define HINTS_KEY RESERVED_PREFIX "hints:1"
#define BEATS_KEY RESERVED_PREFIX "beats:1"
#define CLAIMS_KEY RESERVED_PREFIX "claims:1"
#define COPIES_KEY RESERVED_PREFIX "copies:1"

/* Every record key, as spans. The set is fixed, so that one EXISTS tells how many of a node's keys are ours.
 */
#define RECORD_KEYS SPAN(RING_KEY), SPAN(HINTS_KEY), SPAN(BEATS_KEY), SPAN(CLAIMS_KEY), SPAN(COPIES_KEY)

/* A full node refuses a script's first write if that adds data, but none after one that does not. */
#define LUA_EVEN_WHEN_FULL "redis.call('DEL','" RESERVED_PREFIX "none') "

/* The member of the hints that names a key written in a node's place. The arguments are Lua expressions. */
#define LUA_HINT(node, database, key) "'h'.." node "..'\\0'.." database "..'\\0'.." key

static inline bool key_is_reserved(struct span key)
{
    return span_starts_with(key, SPAN(RESERVED_PREFIX));
}
