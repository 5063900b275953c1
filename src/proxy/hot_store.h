/* A worker's copies of one pool's hot keys, and the rules for when one may be used. The local cache and the
 * spilled copies both stand on it.
 *
 *   hot key  a name that the sketch has promoted
 *   lease    a stretch of time in which the key, in one database, is known not to have changed
 *   copy     the reply to one read, under one lease; it ends with the lease
 *
 * A copy may be kept only if its read was sent after the node had registered the lease. Any change after that
 * ends the lease, so a fill that races a write is never used. */
#pragma once

#include "base/map.h"
#include "proxy/hot_tracker.h"
#include "proxy/hot_versions.h"

/* The owner and those next in line. */
#define MOST_COPY_NODES 8

struct hot_store {
    struct pool *pool;
    struct map keys;
    struct list keys_by_heat; /* the longest unsampled first */
    struct list copies_by_use;
    struct tracker **trackers; /* by the view's node numbers */
    uint32_t tracker_count;
    size_t bytes, most_bytes;
    struct spill *spill; /* NULL without bounded loads */
};

struct hot_key {
    struct map_entry entry;
    struct list in_store;
    struct lease *leases;
    uint64_t sampled_at;
    uint64_t rests_until; /* a key that changes as often as it is read is left alone for a while */
    unsigned wasted_leases;
    uint32_t stripe;
    char name[];
};

struct lease {
    struct lease *next;
    struct hot_key *key;
    struct tracked_key *tracked;
    struct stripes stripes;
    uint64_t version;
    uint64_t ends_at;
    uint64_t reads_saved;
    uint32_t owner; /* the view's number for the key's node */
    struct map copies[PROTOCOL_COUNT];
};

struct copy {
    struct map_entry entry; /* by the command's bytes */
    struct list in_store;
    struct lease *lease; /* NULL once dropped */
    struct hot_store *store;
    size_t references; /* the lease's, and one for each call */
    uint8_t protocol;

    uint64_t first_read_at;
    struct call fill;
    struct link *filling_on; /* NULL unless the fill is under way */
    bool may_be_kept;
    bool is_too_large;    /* for the local cache */
    struct call *waiters; /* the requests' own, in order */
    struct call **waiters_end;
    struct call *latecomers; /* reads for which this fill is too old */
    char *reply;
    size_t reply_length;

    /* For hot_spill.c. */
    struct spilled *spilled;
    char command[];
};

struct hot_store *hot_store_new(struct pool *pool);
void hot_store_free(struct hot_store *store);

/* Drops every lease and tracker, and takes the sizes of the pool's view. The keys stay hot. */
void hot_store_reset(struct hot_store *store);

void hot_store_promote(struct hot_store *store, struct span name);

/* The lease that covers a read of this key now, or NULL if the read must simply go to its node. */
struct lease *hot_store_lease(struct hot_store *store, uint32_t database, struct span name);

/* NULL if there is none that may be used. One that is still filling may be waited for. */
struct copy *hot_store_find(struct lease *lease, enum protocol protocol, struct span command);

/* There must be none yet. Returns a reference for the caller, or NULL if the store has no room for it. */
struct copy *hot_store_add(struct hot_store *store, struct lease *lease, enum protocol protocol,
                           struct span command);

/* Keeps the reply in the copy, if it fits. That may drop other copies. */
bool hot_store_keep(struct copy *copy, struct span reply);

/* Harmless on one that is already dropped. */
void hot_store_drop(struct copy *copy);
void copy_release(struct copy *copy);
