/* One thread's loop and all that it owns. Everything in this folder but workers.h runs on that thread.
 *
 * A turn: poll; read each ready socket once, which queues output; then write each socket that has output,
 * once. */
#pragma once

#include "base/list.h"
#include "base/mailbox.h"
#include "proxy/batching.h"
#include "proxy/bounds.h"
#include "proxy/budget.h"
#include "proxy/workers.h"
#include "resp/frame.h"

#define MILLISECONDS(count) ((uint64_t)(count)*1000000)

struct worker {
    uint64_t now; /* uv_hrtime at the latest event */
    struct list links_to_flush;
    struct list clients_to_serve;
    struct list corked_clients;
    struct batching batching;
    struct budget budget;
    struct bounds bounds;

    /* Scratch for the command being dispatched. */
    struct framed_request framed;
    struct key_list keys;

    struct workers *workers;
    uint32_t index;
    struct snapshot *snapshot;
    uint64_t generation; /* of the snapshot */
    uint64_t settled_generation;
    struct list pools;
    struct list retired_views; /* oldest first */
    struct list links;
    atomic_size_t client_count; /* the acceptor reads and raises it */
    struct acceptor *acceptor;  /* on the first worker only */

    enum {
        WORKER_SERVING,
        WORKER_DRAINING,
        WORKER_DRAINED,
        WORKER_EXITING
    } phase;
    uint64_t started_at; /* never changes, so any thread may read it */
    uint64_t active_at;
    uint64_t swept_at;
    bool ticked;

    struct text scratch; /* see worker_text */
    uv_loop_t loop;
    uv_prepare_t end_of_turn;
    uv_idle_t skip_sleep;
    uv_timer_t tick;
    uv_timer_t uncork;
    uv_timer_t drain_deadline;
    struct mailbox mailbox;
    uv_thread_t thread;
};

/* Call first in any callback that comes from the loop. */
static inline void worker_read_clock(struct worker *worker)
{
    worker->now = uv_hrtime();
}

/* An emptied text for building one reply or command. It is reused by the next call. */
static inline struct text *worker_text(struct worker *worker)
{
    text_clear(&worker->scratch);
    return &worker->scratch;
}

/* Control thread: starts the thread, and frees the worker once worker_exit has run on it. */
struct worker *worker_start(struct workers *workers, uint32_t index);
void worker_join(struct worker *worker);

/* Takes over the reference to the snapshot. */
void worker_apply(struct worker *worker, struct snapshot *snapshot, uint64_t generation);
void worker_drain(struct worker *worker, uint32_t deadline);
void worker_exit(struct worker *worker);

/* How a worker reaches the other threads. */
struct worker *workers_at(struct workers *workers, uint32_t index);
uint32_t workers_count(struct workers *workers);
void workers_report_settled(struct worker *worker);
void workers_report_drained(struct worker *worker);
void workers_report_trouble(struct worker *worker, uint32_t node_id);
