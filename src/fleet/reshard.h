/* Keeps a pool on the ring that its nodes record, and changes that ring when every live proxy's file asks for
 * it. routing/agreement.h has the rules; this does the reading and writing. Control thread only.
 *
 * One round: announce this proxy on the nodes; read their records and who is alive; take up a newer record,
 * or else pass ours on to nodes that lack it; take the next step if there is one. */
#pragma once

#include "fleet/presence.h"
#include "fleet/ring_record.h"
#include "proxy/sweep.h"

struct reshard {
    /* For anyone to read. */
    struct ring_record record;      /* head.epoch is 0 before one is known, and where moving is turned off */
    struct peers peers;             /* the live proxies, this one included */
    struct text waiting_for;        /* what holds a change up, or empty; it may quote the nodes */
    struct sweep_progress progress; /* of the move, whichever proxy sweeps; zero outside one */
    uint64_t swept_for;             /* the milliseconds that this progress took */

    struct round *round;
    struct round *settling;
    struct ring_record incoming;
    struct text rejected; /* the head of a record that failed validation */
    struct build *build;
    struct peers seen; /* in the round under way */
    struct text reported;
    uint64_t file_text;
    uint64_t acknowledged;
    uint64_t settled;
    uint64_t adopted_at, opened_at, sweep_began_at, logged_at;
    size_t turn;
    bool ready;     /* the record is the newest that the nodes have */
    bool wants_all; /* the next round must read every node */
    bool reads_all;
    bool announced;
    bool sweeps;
    bool spreads; /* some nodes are still to be sent the record */
    bool won;     /* the last step proposed */
    bool was_moving;
};

void reshard_open(struct fleet_pool *pool);
void reshard_close(struct fleet_pool *pool);

/* After a reload, before the nodes are reconciled. */
void reshard_follow_file(struct fleet_pool *pool);
void reshard_hurry(struct fleet_pool *pool);

/* True from when the file and the record differ until the last key has moved. */
bool reshard_is_busy(const struct fleet_pool *pool);

/* True in one of the live proxies, which does the work that only one should. */
bool reshard_leads(const struct fleet_pool *pool);

/* The placement that keys are routed by, and the one on the other side of a change, or NULL. */
struct placement *reshard_placement(const struct fleet_pool *pool);
struct placement *reshard_other_placement(const struct fleet_pool *pool);

/* Differs for each spell of moving keys, and for each rest in between. */
uint64_t reshard_move_id(const struct fleet_pool *pool);

/* For fleet_node_review. A node that has been down takes no traffic until its record has been read again. */
bool reshard_admits(struct fleet_node *node, bool healthy);

/* After a subscription was lost. With the last one gone the others may have changed the ring without this
 * proxy, so it serves nothing until it has read the nodes again. */
void reshard_doubt(struct fleet_pool *pool);

/* What a change waits for, as logs, INFO and HTTP may show it: a node's error ends where it begins to quote,
 * since it may quote a key. */
struct span reshard_public_reason(const struct text *reason);

/* Of the move under way. The seconds are negative while they cannot be told. */
double reshard_share_done(const struct reshard *reshard);
double reshard_seconds_left(const struct reshard *reshard);
double reshard_keys_per_second(const struct reshard *reshard);

/* Gives up the keys of a node that has left the file and is down. False, with the reason, if it is not one.
 */
bool reshard_forget(struct fleet_pool *pool, const char *name, struct text *error);
