#include "proxy/batching.h"

#include <sys/prctl.h>
#include <time.h>

#define LEAST_WAITING_CLIENTS 8
#define PAUSE_NANOSECONDS 60000

void batching_start(struct batching *batching)
{
    *batching = (struct batching){0};
    /* The kernel's default slack is as long as the pause itself. */
    prctl(PR_SET_TIMERSLACK, 1000UL);
}

void batching_pause(struct batching *batching)
{
    uint32_t reads = batching->client_reads;
    batching->client_reads = 0;
    if (batching->waiting_clients >= LEAST_WAITING_CLIENTS && reads < 32)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
}
