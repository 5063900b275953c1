/* Tells waiters when a key may have something for them, without taking anything or blocking on a node.
 *
 * For each node and database in use, a pool has one link with CLIENT TRACKING on. Asking for a key's length
 * there makes the node report the key's next change, upon which the lookout asks again. Where tracking cannot
 * be had, it asks on a timer. */
#pragma once

#include "proxy/pool.h"

enum awaited_type {
    AWAIT_LIST,
    AWAIT_SORTED_SET,
    AWAIT_STREAM,
    AWAIT_STREAM_GROUP
};

struct awaited {
    enum awaited_type type;
    uint32_t database;
    struct span key;
    struct span group;
};

/* One waiter's place in the line for one key. Those that came first are called first. */
struct place {
    /* The key is worth a try. It may be called again before that, and must not call the lookout. */
    void (*on_ready)(struct place *place);
    struct line *line; /* NULL before lookout_join, and once the key's node has changed or gone down */
    struct list in_line;
    uint64_t called_for; /* the line's version; 0 if never called */
};

/* Joins under the pool's current view. It misses no change that came before. */
void lookout_join(struct pool *pool, struct place *place, const struct awaited *awaited);

/* Harmless on a place that is in no line. */
void lookout_leave(struct place *place);

void lookouts_follow_view(struct pool *pool, struct view *previous);
void lookouts_close(struct pool *pool);
