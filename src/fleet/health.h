/* Whether a server may take traffic, judged from its probes. Pure: the caller supplies the time, in
 * milliseconds.
 *
 *   unknown --one pass--> up --`failures` in a row, or one unfit--> down
 *      |                   ^--- `successes` in a row, once any penalty for flapping is over ---'
 *      '--any failure--> down
 */
#pragma once

#include <stdint.h>

/* The pause between probes while a verdict is in doubt, and the first step of the backoff. */
#define HEALTH_RETRY 100

enum health_state {
    HEALTH_UNKNOWN,
    HEALTH_UP,
    HEALTH_DOWN,
};

enum probe_result {
    PROBE_PASSED,
    PROBE_FAILED,  /* no answer */
    PROBE_UNFIT,   /* it answered that it cannot serve: loading, busy, a wrong password, a wrong role */
    PROBE_SKIPPED, /* the fault was ours, such as having no descriptor left */
};

struct health_policy {
    uint32_t interval, timeout, window, max_backoff;
    uint32_t failures, successes;
};

/* Start from zero, with any seed in `random`. */
struct health {
    enum health_state state;
    uint32_t random;
    uint32_t streak;   /* probes in a row that speak against the state */
    uint32_t attempts; /* failed probes since it went down */
    uint32_t flaps;    /* times it went down with no long spell up in between */
    uint64_t streak_began;
    uint64_t up_since;
    uint64_t out_until;
};

/* Returns how long to wait before the next probe. */
uint32_t health_record(struct health *health, const struct health_policy *policy, enum probe_result result,
                       uint64_t now);
