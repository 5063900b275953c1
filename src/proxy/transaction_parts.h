/* Private to the transaction*.c files. */
#pragma once

#include "proxy/client.h"
#include "proxy/gate.h"
#include "proxy/multi.h"
#include "proxy/scan.h"
#include "proxy/transaction.h"

#define NOT_RUN_ERROR "-ERR not run, because another part of the transaction failed\r\n"

struct watch {
    enum {
        WATCH_NONE,
        WATCH_HELD,
        WATCH_LOST,     /* a change may have gone unseen, so EXEC answers null */
        WATCH_SCATTERED /* the keys may be on different nodes, so EXEC is refused */
    } state;
    struct link *link; /* while held */
    struct text keys;  /* as bulk strings */
};

struct transaction {
    struct watch watch;
    struct step *first;
    struct step *last;
    size_t step_count;
    size_t size;
    uint32_t database; /* for the next step queued */

    /* From EXEC on. */
    struct request *request;
    struct step *unsent;
    struct step *unanswered;
    struct stage *stage;
    struct text reply;
    bool has_run; /* some step may have taken effect */
    bool failed;  /* some part did not commit, so nothing further runs */
};

/* The client's, made if it has none. */
struct transaction *transaction_of(struct client *client);

/* True if `extra` more bytes may be held. Otherwise it has rejected the request. */
bool transaction_has_room(struct request *request, size_t extra);

/* Runs or answers the next steps. It owns transaction->request from then, as a handler does. */
void transaction_advance(struct transaction *transaction);

/* Frees the transaction, and finishes its EXEC with a reply that may point into it. */
void transaction_end(struct transaction *transaction, enum error_cause cause, struct span reply);
void transaction_end_aborted(struct transaction *transaction, enum error_cause cause, struct span error);
void transaction_end_null(struct transaction *transaction);

/* transaction_queue.c */
gate_keeper transaction_queue;

/* transaction_watch.c */
command_handler watch_handle;
struct span watch_first_key(const struct watch *watch);
void watch_follow_view(struct watch *watch, const struct view *view);
void watch_clear(struct watch *watch);

/* Ends a held watch. The caller must send EXEC on the link, which has been made of that kind, and return it.
 */
struct link *watch_take_link(struct watch *watch, struct link_kind kind);

/* transaction_fence.c */
static inline bool fence_cuts(const struct step *step, const struct view *view)
{
    return step->kind == STEP_FENCE && view->node_count > 1;
}

/* For one that does not cut. It adds so many commands to the block, and later takes their replies off
 * `values`. */
size_t fence_write(struct multi *multi, const struct view *view, const struct step *step);
void fence_put_reply(struct text *out, const struct request *request, struct scan_space space,
                     const struct step *step, struct span *values);

/* transaction_stage.c: the unsent steps up to the next fence, as one block for each node. */
struct steps stage_steps(struct step *first, const struct view *view);
struct stage *stage_plan(struct transaction *transaction);
bool stage_takes_one_trip(const struct stage *stage);
void stage_send(struct stage *stage);
void stage_put_reply(struct stage *stage, const struct step *step, struct text *out);
void stage_free(struct stage *stage);
