/* Where every key goes right now. The control thread fills a snapshot in and publishes it; from then it is
 * immutable and any thread may read it. Counted references (atomic) keep it, and all it points to, alive. */
#pragma once

#include "net/conn.h"
#include "net/listener.h"
#include "routing/agreement.h"
#include "routing/placement.h"

enum node_state {
    NODE_UP,
    NODE_DOWN,    /* its keys get a prompt error */
    NODE_HELD,    /* it is about to serve or to be ejected, and its keys wait to see which */
    NODE_EJECTED, /* its keys go to their next owners */
};

#define LINK_NAME_SIZE 48

struct node_route {
    const struct config_node *settings;
    uint32_t id;          /* the same for one name in one pool, for as long as it stays there */
    uint32_t incarnation; /* changes when open connections must be replaced: a new address or credentials */
    enum node_state state;
    bool was_out;                   /* it has been found down, and has not been up since */
    bool forgotten;                 /* a move has given up the keys that it had */
    char link_name[LINK_NAME_SIZE]; /* what to call connections to it, so that they can be ended later; or
                                       empty */
    struct endpoint primary;
    uint32_t reader_incarnation; /* 0 when reads go to the primary too */
    struct endpoint reader;
};

/* How far a change of ring has come. */
struct ring_change {
    enum ring_phase phase;
    uint64_t move_id;        /* the same in every proxy; changes whenever keys begin or cease to move */
    struct placement *other; /* the side that keys are not routed by; NULL when stable */
    uint32_t *other_nodes;   /* for each of its nodes, the number in this route */
    bool keeps_target;
    bool sweeps; /* this proxy is the one that moves the keys nobody touches */
};

/* One pool's part. A pool that has not changed is the same object in the next snapshot. */
struct pool_route {
    atomic_uint references;
    uint32_t id; /* the same across reloads */
    struct config *config;
    const struct config_pool *settings;
    struct placement *placement;
    struct tls_context *listener_tls; /* NULL for plain */
    struct tls_context *node_tls;
    struct listener **listeners;
    size_t listener_count;
    struct node_route *nodes; /* numbered as in `placement`, followed by those that only change.other has */
    uint32_t node_count;
    struct ring_change change;
    char redis_version[24]; /* the lowest that probes have seen; empty before any */
};

struct snapshot {
    atomic_uint references;
    struct config *config;
    uint32_t workers; /* with `auto` resolved */
    struct pool_route **pools;
    size_t pool_count;
};

/* Zeroed, with one reference and their arrays allocated. Each pointer stored in them hands over one
 * reference. */
struct pool_route *pool_route_new(size_t listener_count, uint32_t node_count);
struct snapshot *snapshot_new(size_t pool_count);

struct pool_route *pool_route_retain(struct pool_route *route);
void pool_route_release(struct pool_route *route);
struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);
