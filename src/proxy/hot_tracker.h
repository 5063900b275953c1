/* One connection on which a node reports changes to the hot keys, and to no others: Redis tracks the keys
 * that a connection has read, and this one reads only their lifetimes.
 *
 * Reports and replies come in one order. So an answer proves that every change made before its question was
 * sent has been reported, and silence proves nothing. */
#pragma once

#include "proxy/pool.h"

/* How long a change made elsewhere can go unnoticed. */
#define MOST_STALENESS MILLISECONDS(45)

struct tracker {
    enum {
        TRACKER_STARTING,
        TRACKER_TRACKING,
        TRACKER_UNTRACKED, /* the node forbids tracking, and the operator accepts that */
        TRACKER_FORBIDDEN,
        TRACKER_LOST,
    } state;
    uint64_t confirmed_at; /* every change before this time has been reported */
    uint64_t retry_at;     /* once forbidden or lost: when to open another */

    /* `key` is NULL when any key may have changed. */
    void (*on_change)(struct tracker *tracker, const struct span *key);
    struct pool *pool;

    size_t references;
    struct link *link;
    uint32_t database;
    bool has_field_lifetimes;
    bool is_pinging;
    struct call hello, enable, probe, ping;
};

/* What the node has said about one key. It changes as answers arrive. */
struct tracked_key {
    enum {
        KEY_ASKED,
        KEY_REGISTERED, /* its changes are reported from now on */
        KEY_KNOWN,      /* and the times below are set */
        KEY_UNKNOWABLE,
    } state;
    uint64_t lives_until; /* neither it nor a field of it expires before this */
    uint64_t expired_by;  /* by then something has */

    struct tracker *tracker;
    struct call call;
    bool is_released;
    uint32_t database;
    size_t length;
    char name[];
};

struct tracker *tracker_open(struct node *node, void (*on_change)(struct tracker *, const struct span *));

/* on_change is not called again. */
void tracker_close(struct tracker *tracker);

static inline bool tracker_is_ready(const struct tracker *tracker)
{
    return tracker->state == TRACKER_TRACKING || tracker->state == TRACKER_UNTRACKED;
}

/* Whether a reply to a read sent at that time may still be given out, if no change has been reported. Asking
 * keeps the tracker confirmed, so an idle one sends nothing. */
bool tracker_vouches_for(struct tracker *tracker, uint64_t sent_at);

/* The tracker must be ready. */
struct tracked_key *tracker_track(struct tracker *tracker, uint32_t database, struct span name);
void tracked_key_release(struct tracked_key *key);
