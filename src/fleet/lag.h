/* Turns replication offsets, which count bytes, into time: a replica lags if it lacks what its primary had
 * `max_lag` milliseconds earlier. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAG_SAMPLES 16

struct lag_sample {
    uint64_t time;
    int64_t offset;
};

/* A primary's recent offsets, oldest first. Zero is empty. */
struct lag_history {
    struct lag_sample samples[LAG_SAMPLES];
    size_t count;
};

void lag_record(struct lag_history *history, struct lag_sample primary, uint32_t max_lag);

/* With too short a history to tell, the replica must have all that the oldest sample had. */
bool lag_is_within(const struct lag_history *history, struct lag_sample replica, uint32_t max_lag);
