/* The worker threads, as the control thread sees them. Only that thread calls these, and all callbacks run on
 * it. */
#pragma once

#include "base/mailbox.h"
#include "routing/snapshot.h"

struct workers;

struct workers_observer {
    /* A hint to probe now: a link failed, or the node said that it cannot serve. It comes at most every 100
     * ms for a node and a worker, never for a fault on our own side such as running out of descriptors, and
     * may name a node that is gone. */
    void (*on_node_trouble)(void *context, uint32_t node_id);
    void *context;
};

/* `control` is the calling thread's mailbox, and must stay open until workers_stop has finished. */
struct workers *workers_new(struct mailbox *control, struct workers_observer observer);

/* Retains the snapshot and hands it to every worker, starting threads as it asks. `on_settled` may be NULL.
 * It runs once every worker routes by this snapshot or a later one, and no request routed by an earlier one
 * is in flight. */
void workers_publish(struct workers *workers, struct snapshot *snapshot, void (*on_settled)(void *context),
                     void *context);

/* Stops accepting, answers what clients have sent, and closes them, by force after `deadline` milliseconds.
 * Then joins the threads, frees `workers` and calls on_stopped. Publishing is still allowed until then. */
void workers_stop(struct workers *workers, uint32_t deadline, void (*on_stopped)(void *context),
                  void *context);

struct worker;

/* Embed one in the data to gather. Only one thread holds it at a time, so that data needs no lock. */
struct visit {
    void (*on_worker)(struct visit *visit, struct worker *worker);
    void (*on_done)(struct visit *visit);
    struct letter letter;
    struct workers *workers;
    struct mailbox *home;
    uint32_t next;
};

/* The control thread or a worker, naming its own mailbox. Runs on_worker on each worker's thread in turn,
 * then on_done back on the caller's, never before returning. Stopping waits for visits under way. */
void workers_visit(struct workers *workers, struct mailbox *home, struct visit *visit);

/* Inside a visit. The worker takes no more connections, ever. Returns how many clients it still serves. */
size_t worker_stop_accepting(struct worker *worker);
