/* Keeps a cache's promise across outages: decides when a node's keys may go to stand-ins, and when it may
 * have them back. Control thread only.
 *
 *   unchecked --> serving --> leaving --> out --> returning --> serving
 *       `--------------------------------------------^
 *
 * Workers hold a node's requests in every stage but serving and out, so that no two of them use different
 * nodes for one key. A patrol reads each node's hints key once in a health interval. Before stand-ins are
 * used it records which they are, with the token that each one's hints key had; recovery.h later tells from
 * those whether hints were lost. */
#pragma once

#include "base/text.h"
#include "fleet/notes.h"
#include "routing/snapshot.h"

struct fleet_node;
struct fleet_pool;

#define TOKEN_SIZE 17

enum outage_stage {
    STAGE_UNCHECKED,
    STAGE_SERVING,
    STAGE_LEAVING,
    STAGE_OUT,
    STAGE_RETURNING
};

/* One node's part. Zero to start. */
struct absence {
    enum outage_stage stage;
    bool ejected;
    bool recorded; /* this proxy has seen it out, and it has not been recovered since */
    bool marked;   /* the last patrol found a mark of its outage on some node */
    bool suspect;  /* it may hold old values that no hint names */
    bool recovered;
    bool ejectable;       /* it has been given one of the places that failover.max_ejected allows */
    bool admitted, noted; /* by the patrol under way, which ends by letting it serve or by ejecting it */
    struct notes notes;   /* what this proxy has recorded about the outage, as members of the hints key */
    size_t stand_ins;     /* how many nodes could stand in for it at the last patrol */
    uint32_t count;       /* of its outages; part of the name of the workers' connections to it */
    struct recovery *recovery;

    /* As of the last patrol. */
    bool answered;
    bool refuses;  /* it answered with an error, so it cannot keep hints */
    bool stranger; /* another process than before, with no sign that it was ever this pool's */
    char token[TOKEN_SIZE];
    char run_id[48];
    int64_t beat;
};

struct outages {
    struct round *round;
    uint64_t hints_settled;
    uint64_t flushes;
    uint64_t ejections;
};

void outages_open(struct fleet_pool *pool);
void outages_close(struct fleet_pool *pool);

/* Brings the next patrol forward. */
void outages_hurry(struct fleet_pool *pool);

/* Whether the rest applies to a node: in a cache, or with an outage left over from when its pool was one. */
bool outage_governs(const struct fleet_node *node);

/* For fleet_node_review. `healthy` is its probes' verdict; `undecided` means that there is none yet. */
enum node_state outage_decide(struct fleet_node *node, bool healthy, bool undecided);

/* The node may have restarted, so it must not serve until a patrol has seen it. */
void outage_doubt(struct fleet_node *node);

/* For recovery.c: stand-ins stop serving its keys. */
void outage_begin_return(struct fleet_node *node);

/* Its keys have new owners for good. Leaves a mark, so that it is flushed if it ever joins again, and has the
 * stand-ins' copies deleted. */
void outage_give_up(struct fleet_node *node);

void outage_forget(struct fleet_node *node);

/* What the workers' connections to the node are to be called now. */
void outage_name_links(const struct fleet_node *node, char name[LINK_NAME_SIZE]);
