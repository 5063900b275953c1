#include "fleet/health.h"

#include "base/core.h"

/* Probes are cheap, and every moment that a mended node goes unnoticed is an outage for its keys. */
#define MOST_DOUBLINGS_PAST_INTERVAL 3

/* Up to a quarter less and never more, so that every configured time stays an upper bound. */
static uint32_t jittered(struct health *health, uint32_t delay)
{
    health->random = health->random * 1664525U + 1013904223U;
    return delay - (uint32_t)(((uint64_t)(delay / 4) * health->random) >> 32);
}

static uint32_t doubled(uint32_t delay, uint32_t times, uint32_t most)
{
    return (uint32_t)LESSER((uint64_t)delay << LESSER(times, 31), most);
}

static uint32_t retry_delay(const struct health_policy *policy)
{
    return LESSER(policy->interval, HEALTH_RETRY);
}

static void go_down(struct health *health, const struct health_policy *policy, uint64_t now)
{
    if (health->state == HEALTH_UP) {
        if (now - health->up_since > 2 * (uint64_t)GREATER(policy->max_backoff, policy->window))
            health->flaps = 0;
        if (health->flaps > 0)
            health->out_until =
                now + jittered(health, doubled(policy->interval, health->flaps - 1, policy->max_backoff));
        health->flaps++;
    }
    health->state = HEALTH_DOWN;
    health->streak = 0;
}

static uint32_t record_pass(struct health *health, const struct health_policy *policy, uint64_t now)
{
    if (health->state == HEALTH_DOWN) {
        if (++health->streak < policy->successes)
            return retry_delay(policy);
        if (now < health->out_until)
            return (uint32_t)LESSER(health->out_until - now, policy->interval);
    }
    if (health->state != HEALTH_UP)
        health->up_since = now;
    health->state = HEALTH_UP;
    health->streak = 0;
    health->attempts = 0;
    return jittered(health, policy->interval);
}

static uint32_t record_failure(struct health *health, const struct health_policy *policy, uint64_t now)
{
    if (health->state == HEALTH_UP) {
        /* A window too short to hold that many slow probes would keep a frozen server in for ever. */
        uint64_t needed = policy->failures * (2 * (uint64_t)policy->timeout + retry_delay(policy));
        if (health->streak == 0 || now - health->streak_began > GREATER(policy->window, needed)) {
            health->streak = 0;
            health->streak_began = now;
        }
        if (++health->streak < policy->failures)
            return retry_delay(policy);
    }
    go_down(health, policy, now);
    uint32_t most = doubled(policy->interval, MOST_DOUBLINGS_PAST_INTERVAL, policy->max_backoff);
    return jittered(health, doubled(retry_delay(policy), health->attempts++, most));
}

uint32_t health_record(struct health *health, const struct health_policy *policy, enum probe_result result,
                       uint64_t now)
{
    switch (result) {
    case PROBE_PASSED:
        return record_pass(health, policy, now);
    case PROBE_FAILED:
        return record_failure(health, policy, now);
    case PROBE_UNFIT:
        go_down(health, policy, now);
        return jittered(health, doubled(retry_delay(policy), health->attempts++, policy->interval));
    case PROBE_SKIPPED:
        break;
    }
    return jittered(health, policy->interval);
}
