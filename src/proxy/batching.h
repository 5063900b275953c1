/* Decides when a worker pauses before it polls, so that each write to a node carries more requests. */
#pragma once

#include <stdint.h>

struct batching {
    uint32_t waiting_clients; /* with a request in flight that is not an open-ended wait */
    uint32_t client_reads;    /* in this turn */
};

/* Both on the worker's thread: once as it starts, and at the end of each turn. */
void batching_start(struct batching *batching);
void batching_pause(struct batching *batching);
