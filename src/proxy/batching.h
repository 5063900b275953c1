/* Decides when a worker pauses before it polls, so that each write to a node carries more requests and each
 * wake-up serves more sockets. It only keeps accounts: the worker reports to it, and does the pausing. Times
 * are in nanoseconds. Zero to start; only the worker's thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct batching {
    uint32_t waiting_clients; /* with a request in flight that is not an open-ended wait */
    uint32_t sockets_read;    /* in this turn */
    uint64_t first_read_at;
    uint64_t usual_wait; /* follows the median of batching_note_wait */
    uint64_t resting_until;
    uint32_t shortfall; /* sockets that the latest pauses have failed to gather */
    bool paused;        /* before this turn */
};

static inline void batching_note_read(struct batching *batching, uint64_t now)
{
    if (batching->sockets_read++ == 0)
        batching->first_read_at = now;
}

/* For each client that has had all its replies: how long the last one took. 0, as for a reply of the proxy's
 * own, says nothing about the nodes. */
static inline void batching_note_wait(struct batching *batching, uint64_t wait)
{
    uint64_t step = batching->usual_wait / 64 + 1;
    if (wait > batching->usual_wait)
        batching->usual_wait += step;
    else if (wait && wait < batching->usual_wait)
        batching->usual_wait -= step;
}

/* Returns how long to pause before the next turn, or 0. */
uint64_t batching_end_turn(struct batching *batching, uint64_t now);
