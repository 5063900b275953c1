#include "fleet/health.h"

#include "config/config.h"
#include "fleet/lag.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct health_policy policy = {
    .interval = 500, .timeout = 700, .window = 10000, .max_backoff = 30000, .failures = 3, .successes = 2};

struct trial {
    struct health health;
    uint64_t now;
};

static uint32_t record(struct trial *trial, enum probe_result result)
{
    uint32_t delay = health_record(&trial->health, &policy, result, trial->now);
    trial->now += delay;
    return delay;
}

static uint64_t time_until(struct trial *trial, enum probe_result result, enum health_state state)
{
    for (uint64_t began = trial->now;;) {
        uint64_t at = trial->now;
        record(trial, result);
        if (trial->health.state == state)
            return at - began;
    }
}

static void the_first_probe_decides_a_new_server(void **state)
{
    (void)state;
    const enum health_state expected[] = {[PROBE_PASSED] = HEALTH_UP,
                                          [PROBE_FAILED] = HEALTH_DOWN,
                                          [PROBE_UNFIT] = HEALTH_DOWN,
                                          [PROBE_SKIPPED] = HEALTH_UNKNOWN};
    for (size_t result = 0; result < COUNT_OF(expected); result++) {
        struct trial trial = {0};
        record(&trial, result);
        assert_int_equal(trial.health.state, expected[result]);
    }
}

static void only_unbroken_streaks_change_the_state(void **state)
{
    (void)state;
    unsigned seed = 5;
    unsigned changes = 0;
    struct trial trial = {0};
    record(&trial, PROBE_PASSED);
    for (uint32_t i = 0, passes = 0, failures = 0; i < 100000; i++) {
        enum health_state before = trial.health.state;
        bool passed = rand_r(&seed) % 2;
        passes = passed ? passes + 1 : 0;
        failures = passed ? 0 : failures + 1;
        assert_in_range(record(&trial, passed ? PROBE_PASSED : PROBE_FAILED), 1, policy.max_backoff);
        if (before == HEALTH_UP)
            assert_int_equal(trial.health.state == HEALTH_DOWN, failures == policy.failures);
        else if (trial.health.state == HEALTH_UP)
            assert_true(passes >= policy.successes);
        changes += trial.health.state != before;
    }
    assert_true(changes > 100);
}

static void failures_outside_the_window_and_our_own_do_not_count(void **state)
{
    (void)state;
    struct trial trial = {0};
    record(&trial, PROBE_PASSED);
    for (int i = 0; i < 20; i++) {
        record(&trial, PROBE_FAILED);
        record(&trial, PROBE_SKIPPED);
        record(&trial, PROBE_FAILED);
        trial.now += policy.window;
        assert_int_equal(trial.health.state, HEALTH_UP);
    }
    record(&trial, PROBE_UNFIT);
    assert_int_equal(trial.health.state, HEALTH_DOWN);
}

static void a_window_too_short_for_the_probes_is_stretched(void **state)
{
    (void)state;
    struct health_policy slow = policy;
    slow.interval = 6000;
    slow.window = 1000;
    struct health health = {0};
    uint64_t now = health_record(&health, &slow, PROBE_PASSED, 0);
    for (uint32_t i = 0; i < slow.failures; i++) {
        assert_int_equal(health.state, HEALTH_UP);
        now += slow.timeout;
        now += health_record(&health, &slow, PROBE_FAILED, now);
    }
    assert_int_equal(health.state, HEALTH_DOWN);
}

static void probes_of_a_dead_server_back_off_with_jitter(void **state)
{
    (void)state;
    struct trial trial = {0};
    struct trial other = {.health.random = 1234567};
    bool differed = false;
    for (uint32_t i = 0, step = HEALTH_RETRY; i < 100; i++, step = LESSER(2 * step, 8 * policy.interval)) {
        uint32_t delay = record(&trial, PROBE_FAILED);
        assert_in_range(delay, step * 3 / 4, step);
        differed |= delay != record(&other, PROBE_FAILED);
    }
    assert_true(differed);
}

static void a_flapping_server_stays_out_longer_until_it_has_been_steady(void **state)
{
    (void)state;
    struct trial trial = {0};
    record(&trial, PROBE_PASSED);
    uint64_t previous = 0;
    for (int flap = 0; flap < 40; flap++) {
        time_until(&trial, PROBE_FAILED, HEALTH_DOWN);
        uint64_t out = time_until(&trial, PROBE_PASSED, HEALTH_UP);
        assert_in_range(out, flap < 7 ? previous + 1 : policy.max_backoff / 2, policy.max_backoff);
        previous = out;
    }
    trial.now += 3 * policy.max_backoff;
    time_until(&trial, PROBE_FAILED, HEALTH_DOWN);
    assert_int_equal(time_until(&trial, PROBE_PASSED, HEALTH_UP), HEALTH_RETRY);
}

static void the_defaults_notice_a_killed_node_in_one_second_and_a_frozen_one_in_three(void **state)
{
    (void)state;
    struct text error = {0};
    struct config *config = config_parse(
        "fleet.yaml", SPAN("pools: {a: {listen: '127.0.0.1:1', nodes: [{name: n, address: '127.0.0.1:2'}]}}"),
        &error);
    assert_non_null(config);
    const struct config_pool *pool = &config->pools[0];
    assert_true(pool->health.failures > 1);
    assert_true(pool->health.interval + (pool->health.failures - 1) * HEALTH_RETRY < 1000);
    assert_true(pool->health.interval + pool->health.failures * pool->health.timeout < 3000);
    config_release(config);
}

static void lag_is_measured_in_time_whatever_the_probe_interval(void **state)
{
    (void)state;
    const uint32_t max_lag = 2000;
    for (uint64_t interval = 10; interval <= 1000; interval *= 10) {
        struct lag_history history = {0};
        assert_false(lag_is_within(&history, (struct lag_sample){0, 0}, max_lag));
        /* The primary's offset is the time, so a replica's offset says how far behind it is. */
        for (uint64_t now = 0; now < 60000; now += interval) {
            lag_record(&history, (struct lag_sample){now, (int64_t)now}, max_lag);
            if (now < 10000)
                continue;
            int64_t too_old = (int64_t)(now - max_lag - max_lag / 8 - interval - 1);
            assert_true(lag_is_within(&history, (struct lag_sample){now, (int64_t)(now - max_lag)}, max_lag));
            assert_false(lag_is_within(&history, (struct lag_sample){now, too_old}, max_lag));
        }
        lag_record(&history, (struct lag_sample){60000, 7}, max_lag);
        assert_true(lag_is_within(&history, (struct lag_sample){60000, 7}, max_lag));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_probe_decides_a_new_server),
        cmocka_unit_test(only_unbroken_streaks_change_the_state),
        cmocka_unit_test(failures_outside_the_window_and_our_own_do_not_count),
        cmocka_unit_test(a_window_too_short_for_the_probes_is_stretched),
        cmocka_unit_test(probes_of_a_dead_server_back_off_with_jitter),
        cmocka_unit_test(a_flapping_server_stays_out_longer_until_it_has_been_steady),
        cmocka_unit_test(the_defaults_notice_a_killed_node_in_one_second_and_a_frozen_one_in_three),
        cmocka_unit_test(lag_is_measured_in_time_whatever_the_probe_interval),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
