#include "proxy/batching.h"

#include "base/core.h"

#define LEAST_WAITING_CLIENTS 16

/* The most that a pause may be of what clients wait anyway. */
#define WAIT_SHARE 5
#define LONGEST_PAUSE 200000
#define SHORTEST_PAUSE 15000 /* a shorter one is not worth its timer */

/* A pause pays if the next turn reads this many sockets. When pauses have fallen short by the most, none is
 * tried during a rest. */
#define PAYING_SOCKETS 4
#define MOST_SHORTFALL 32
#define REST 100000000

static void judge_pause(struct batching *batching, uint64_t now)
{
    uint32_t owed = batching->shortfall + PAYING_SOCKETS;
    batching->shortfall = owed - LESSER(owed, batching->sockets_read);
    if (batching->shortfall > MOST_SHORTFALL) {
        batching->shortfall = 0;
        batching->resting_until = now + REST;
    }
}

uint64_t batching_end_turn(struct batching *batching, uint64_t now)
{
    if (batching->paused)
        judge_pause(batching, now);
    /* Never longer than the turn's own work, so that a worker with time to spare hardly pauses. */
    uint64_t worked = batching->sockets_read ? now - batching->first_read_at : 0;
    uint64_t pause = LESSER(LESSER(batching->usual_wait / WAIT_SHARE, LONGEST_PAUSE), worked);
    batching->sockets_read = 0;
    batching->paused = batching->waiting_clients >= LEAST_WAITING_CLIENTS && pause >= SHORTEST_PAUSE &&
                       now >= batching->resting_until;
    return batching->paused ? pause : 0;
}
