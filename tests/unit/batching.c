#include "proxy/batching.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define MICROSECONDS(count) ((uint64_t)(count)*1000)

struct worker {
    struct batching batching;
    uint64_t now;
};

static struct worker worker_with(uint32_t waiting_clients, uint64_t usual_wait)
{
    struct worker worker = {.batching.waiting_clients = waiting_clients};
    for (int i = 0; i < 2000; i++)
        batching_note_wait(&worker.batching, usual_wait);
    return worker;
}

static uint64_t take_turn(struct worker *worker, int sockets, uint64_t work)
{
    for (int i = 0; i < sockets; i++)
        batching_note_read(&worker->batching, worker->now);
    worker->now += work;
    uint64_t pause = batching_end_turn(&worker->batching, worker->now);
    worker->now += pause;
    return pause;
}

static uint64_t first_pause(uint32_t waiting_clients, uint64_t usual_wait, uint64_t work)
{
    struct worker worker = worker_with(waiting_clients, usual_wait);
    return take_turn(&worker, 20, work);
}

static void a_pause_follows_the_wait_and_the_work(void **state)
{
    (void)state;
    assert_in_range(first_pause(50, MICROSECONDS(400), MICROSECONDS(500)), MICROSECONDS(78),
                    MICROSECONDS(82));
    assert_int_equal(first_pause(50, MICROSECONDS(9000), MICROSECONDS(500)), MICROSECONDS(200));
    assert_int_equal(first_pause(50, MICROSECONDS(9000), MICROSECONDS(30)), MICROSECONDS(30));
}

static void a_light_load_gets_no_pause(void **state)
{
    (void)state;
    assert_int_equal(first_pause(15, MICROSECONDS(400), MICROSECONDS(500)), 0);
    assert_int_equal(first_pause(50, MICROSECONDS(50), MICROSECONDS(500)), 0);
    assert_int_equal(first_pause(50, MICROSECONDS(400), MICROSECONDS(10)), 0);
    struct worker idle = worker_with(50, MICROSECONDS(400));
    assert_int_equal(take_turn(&idle, 0, MICROSECONDS(50000)), 0);
}

static void slow_replies_and_local_ones_do_not_sway_it(void **state)
{
    (void)state;
    struct worker worker = worker_with(50, 0);
    for (int i = 0; i < 5000; i++) {
        batching_note_wait(&worker.batching, i % 4 ? MICROSECONDS(200) : MICROSECONDS(5000000));
        batching_note_wait(&worker.batching, 0);
        batching_note_wait(&worker.batching, 0);
    }
    assert_in_range(take_turn(&worker, 20, MICROSECONDS(500)), MICROSECONDS(38), MICROSECONDS(42));
}

/* As when most clients wait for a frozen node, and one goes on working. */
static void pauses_that_gather_nothing_stop_until_they_pay_again(void **state)
{
    (void)state;
    struct worker worker = worker_with(50, MICROSECONDS(400));
    uint64_t paused = 0;
    while (worker.now < MICROSECONDS(1000000))
        paused += take_turn(&worker, 1, MICROSECONDS(100));
    assert_in_range(paused, 1, worker.now / 100);

    while (worker.now < MICROSECONDS(1100000))
        take_turn(&worker, 20, MICROSECONDS(100));
    for (int turn = 0; turn < 1000; turn++)
        assert_int_not_equal(take_turn(&worker, turn % 2 ? 1 : 20, MICROSECONDS(100)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_follows_the_wait_and_the_work),
        cmocka_unit_test(a_light_load_gets_no_pause),
        cmocka_unit_test(slow_replies_and_local_ones_do_not_sway_it),
        cmocka_unit_test(pauses_that_gather_nothing_stop_until_they_pay_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
