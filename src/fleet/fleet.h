/* The control thread's state: the plan in force, its pools, and the workers that route by them. Control
 * thread only.
 *
 *   fleet -> pool -> node -> server (primary, replicas, Sentinels) -> remote
 *
 * Probes report upwards: fleet_node_review decides a node's state, fleet_pool_build_route turns states into a
 * route, and the fleet hands the routes to the workers, at most once in a loop turn. */
#pragma once

#include "fleet/plan.h"
#include "fleet/reload.h"
#include "fleet/resolver.h"
#include "fleet/service.h"
#include "proxy/workers.h"

struct fleet_node;

/* For those above the fleet. Each may be NULL. */
struct fleet_observer {
    void (*on_committed)(struct fleet *fleet); /* a new plan is in force */
    void (*on_closing)(struct fleet *fleet);   /* the workers have stopped, and every reload is answered */
    void *context;
};

struct fleet {
    uv_loop_t loop;
    struct mailbox mailbox;
    struct resolver resolver;
    struct reloader reloader;
    struct service service;
    struct fleet_observer observer;
    struct workers *workers; /* NULL once they have stopped */
    bool stopping;
    bool left_threads; /* it closed while a job was stuck: see job_abandon_all */

    struct plan *plan;         /* NULL until the file has first loaded */
    struct fleet_pool **pools; /* numbered as in the plan */
    size_t pool_count;
    struct map nodes_by_id;
    uint32_t last_id;
    uint64_t proxy_id; /* tells this process from the other proxies */

    uv_idle_t publish;
    struct list waiters; /* for the next snapshot */
    uv_timer_t warm_up;  /* while active, snapshots wait for the warming nodes */
    size_t warming_nodes;
};

/* Sets up everything, with no plan yet. The memory must outlive the loop's run. */
void fleet_open(struct fleet *fleet, const char *path);

/* Answers what is in flight, with probes still running, then closes every handle so that the loop's run ends.
 * A second call does nothing. */
void fleet_stop(struct fleet *fleet);

/* Takes the plan over and puts it in force. The next snapshot waits a moment for nodes that are new. */
void fleet_commit(struct fleet *fleet, struct plan *plan);

/* Has a snapshot published before the loop next waits. `on_settled` may be NULL. It runs exactly once, never
 * inside this call: when no request routed by an earlier snapshot is in flight, or as the fleet closes. */
void fleet_publish(struct fleet *fleet, void (*on_settled)(void *context), void *context);

/* Never 0, and never the same twice. */
uint32_t fleet_new_id(struct fleet *fleet);

/* NULL for a node that is gone. */
struct fleet_node *fleet_find_node(const struct fleet *fleet, uint32_t id);
