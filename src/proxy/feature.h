/* A feature is a family of commands and the events that it needs to hear. features.c lists them all. */
#pragma once

#include "proxy/gate.h"

struct binding {
    const char
        *command; /* its full name; a container stands for those of its subcommands that have no binding */
    command_handler *handler;
};

/* Any member may be left out. */
struct feature {
    const struct binding *bindings; /* ends with a zeroed one */

    enum gate gate;
    gate_keeper *keeper;

    /* pool->view is new, and routes no request yet: this is the time to set its detours. `previous` is NULL
     * for a new pool. */
    void (*view_changed)(struct pool *pool, struct view *previous);

    /* The pool has no client left. Let go of its views and timers; its links fail right afterwards. */
    void (*pool_closing)(struct pool *pool);

    /* On RESET, and before a closed client is freed. It has no other request in flight. */
    void (*client_reset)(struct client *client);
};

/* Ends with NULL. */
extern const struct feature *const features[];

void features_view_changed(struct pool *pool, struct view *previous);
void features_pool_closing(struct pool *pool);
void features_client_reset(struct client *client);
