/* Accepts connections on one listener, which a reload may swap. Control thread only. */
#pragma once

#include "net/listener.h"

#include <uv.h>

struct door {
    void (*on_accepted)(struct door *door, int fd); /* takes over the non-blocking socket */
    bool (*has_room)(struct door *door);            /* while false, connections wait in the backlog */
    struct listener *listener;
    uv_poll_t *poll;
    uv_timer_t rest;
};

/* Set the two callbacks first. The memory must outlive the loop's run. */
void door_open(struct door *door, uv_loop_t *loop);
void door_close(struct door *door);

/* Retains the listener, and lets go of the one before. NULL stops accepting. */
void door_use(struct door *door, struct listener *listener);
