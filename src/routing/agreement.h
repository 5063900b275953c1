/* How proxies with no coordinator change a pool's ring. Pure: the caller reads the nodes and writes the
 * record.
 *
 *   stable --> preparing --> holding --> moving --> stable
 *     ^----------'   ^---------'          |  ^
 *                                         v  |  (the same way, or back)
 *                                        turning
 *
 * Each step writes the next epoch of the record, and needs every live proxy to have acknowledged the one
 * before, so proxies are never more than one step apart. No two neighbouring phases use different owners for
 * a key: in holding and turning, a key that changes owner is not served at all. The steps that give up need
 * no acknowledgement, and lead to phases that are safe beside those they leave. */
#pragma once

#include "base/text.h"

/* In this order, a later phase wins a tie between two records of one epoch. */
enum ring_phase {
    RING_STABLE,    /* keys live by `from`, which equals `to` */
    RING_PREPARING, /* they still do; proxies connect to the nodes of `to` and subscribe there */
    RING_HOLDING,   /* requests for keys that change owner wait */
    RING_TURNING,   /* the same, in the middle of a move that is to go back */
    RING_MOVING,    /* keys live by `to`, and are fetched from their owner in `from` */
    RING_PHASE_COUNT,
};

/* The first line of the record. */
struct ring_head {
    uint64_t born;  /* when the first epoch was written; tells apart records that share no history */
    uint64_t epoch; /* 0 for no record */
    uint64_t since; /* the epoch at which keys last began or ceased to move */
    enum ring_phase phase;
    bool keeps_target; /* going back: of two copies, the one on `to` has been the true one all along */
    uint64_t from, to; /* placement fingerprints */
    uint64_t digest;   /* of the rest of the record */
};

/* What one proxy sees, read after it took up the record. */
struct ring_outlook {
    bool acknowledged; /* by every live proxy, and every node that answers holds the record */
    bool files_agree;
    uint64_t file; /* the fingerprint of this proxy's file */
    bool file_nodes_up, from_nodes_up;
    bool held_too_long;
    bool swept, stalled;
    bool has_forgotten; /* nodes of `from` have been given up */
    bool amendment;     /* there are addresses to correct, or nodes to give up */
};

/* True if there is a step to take, and then fills in all of `next` but its digest. */
bool ring_next(const struct ring_head *head, const struct ring_outlook *outlook, struct ring_head *next);

/* A total order: true if `a` replaces `b`. */
bool ring_head_outranks(const struct ring_head *a, const struct ring_head *b);

enum ring_head_status {
    HEAD_VALID,
    HEAD_INVALID,
    HEAD_OF_LATER_FORMAT
};

void ring_head_format(const struct ring_head *head, struct text *out);
enum ring_head_status ring_head_parse(struct span written, struct ring_head *head);

const char *ring_phase_name(enum ring_phase phase);

static inline bool ring_phase_holds(enum ring_phase phase)
{
    return phase == RING_HOLDING || phase == RING_TURNING;
}

/* Whether keys are routed by `to` rather than by `from`. */
static inline bool ring_phase_routes_by_next(enum ring_phase phase)
{
    return phase == RING_MOVING || phase == RING_TURNING;
}
