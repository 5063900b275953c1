#include "proxy/worker.h"

#include "proxy/acceptor.h"
#include "proxy/client.h"
#include "proxy/feature.h"
#include "proxy/link.h"

#include <pthread.h>
#include <sys/prctl.h>

#define TICK_MILLISECONDS 50
#define SWEEP_INTERVAL MILLISECONDS(1000)

/* After this many rounds of work that makes more work, the other sockets get their turn. */
#define MOST_ROUNDS 4

static bool has_work(const struct worker *worker)
{
    return !list_is_empty(&worker->links_to_flush) || !list_is_empty(&worker->clients_to_serve);
}

static void give_back_memory(struct worker *worker)
{
    framed_request_free(&worker->framed);
    worker->framed = (struct framed_request){0};
    free(worker->keys.positions);
    worker->keys = (struct key_list){0};
    text_free(&worker->scratch);
    blobs_trim();
}

/* Runs only while there is traffic or something to time out, so that an idle worker sleeps. */
static void on_tick(uv_timer_t *tick)
{
    struct worker *worker = CONTAINER_OF(tick, struct worker, tick);
    worker_read_clock(worker);
    worker->ticked = true;
    bounds_judge_trials(worker);
    budget_wake_starved(worker);
    bool waiting = links_check_timeouts(worker) || worker->bounds.trials || worker->budget.starving;
    /* The slow timer fires only once, and by the loop's coarser clock. */
    if (worker->now - worker->swept_at < SWEEP_INTERVAL && uv_timer_get_repeat(tick))
        return;

    bool quiet = worker->active_at < worker->swept_at;
    worker->swept_at = worker->now;
    bool watching = bounds_sweep(worker);
    give_back_memory(worker);
    watching |= budget_sweep(worker, quiet && !waiting);
    if (!quiet || waiting)
        return;
    uv_timer_stop(tick);
    if (watching)
        uv_timer_start(tick, on_tick, SWEEP_INTERVAL / MILLISECONDS(1), 0);
}

static void on_uncork(uv_timer_t *uncork)
{
    clients_uncork(CONTAINER_OF(uncork, struct worker, uncork));
}

static void stay_awake(uv_idle_t *idle)
{
    (void)idle;
}

static void keep_timers(struct worker *worker)
{
    bool only_ticked = worker->ticked && !has_work(worker);
    worker->ticked = false;
    if (only_ticked || worker->phase == WORKER_EXITING)
        return;
    worker->active_at = worker->now;
    if (!uv_is_active((uv_handle_t *)&worker->tick) || uv_timer_get_repeat(&worker->tick) == 0)
        uv_timer_start(&worker->tick, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
}

static void on_end_of_turn(uv_prepare_t *prepare)
{
    struct worker *worker = CONTAINER_OF(prepare, struct worker, end_of_turn);
    keep_timers(worker);
    budget_check(worker);
    /* Nodes first is the shortest way for one request. Under load, clients first gathers more for each write.
     */
    if (worker->batching.paused)
        clients_serve(worker);
    for (int round = 0; round < MOST_ROUNDS && has_work(worker); round++) {
        links_flush(worker);
        clients_serve(worker);
    }
    if (!list_is_empty(&worker->corked_clients) && !uv_is_active((uv_handle_t *)&worker->uncork))
        uv_timer_start(&worker->uncork, on_uncork, 2, 0);

    if (worker->phase == WORKER_DRAINING && atomic_load(&worker->client_count) == 0) {
        worker->phase = WORKER_DRAINED;
        workers_report_drained(worker);
    }
    if (has_work(worker)) {
        uv_idle_start(&worker->skip_sleep, stay_awake);
    } else {
        uv_idle_stop(&worker->skip_sleep);
        uint64_t pause = batching_end_turn(&worker->batching, uv_hrtime());
        if (pause)
            nanosleep(&(struct timespec){.tv_nsec = (long)pause}, NULL);
    }
}

static void run(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "ringway-worker");
    /* The kernel's default slack is as long as a pause for batching. */
    prctl(PR_SET_TIMERSLACK, 1000UL);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    give_back_memory(worker);
}

struct worker *worker_start(struct workers *workers, uint32_t index)
{
    struct worker *worker = allocate_zeroed(1, sizeof *worker);
    worker->workers = workers;
    worker->index = index;
    budget_start(&worker->budget);
    worker->started_at = uv_hrtime();
    list_init(&worker->links_to_flush);
    list_init(&worker->clients_to_serve);
    list_init(&worker->corked_clients);
    list_init(&worker->pools);
    list_init(&worker->retired_views);
    list_init(&worker->links);

    REQUIRE(uv_loop_init(&worker->loop) == 0);
    worker->loop.data = worker;
    mailbox_open(&worker->mailbox, &worker->loop);
    uv_prepare_init(&worker->loop, &worker->end_of_turn);
    uv_prepare_start(&worker->end_of_turn, on_end_of_turn);
    uv_idle_init(&worker->loop, &worker->skip_sleep);
    uv_timer_init(&worker->loop, &worker->tick);
    uv_timer_init(&worker->loop, &worker->uncork);
    uv_timer_init(&worker->loop, &worker->drain_deadline);
    if (index == 0)
        worker->acceptor = acceptor_new(worker);
    REQUIRE(uv_thread_create(&worker->thread, run, worker) == 0);
    return worker;
}

void worker_join(struct worker *worker)
{
    uv_thread_join(&worker->thread);
    REQUIRE(uv_loop_close(&worker->loop) == 0);
    free(worker);
}

void worker_apply(struct worker *worker, struct snapshot *snapshot, uint64_t generation)
{
    struct snapshot *previous = worker->snapshot;
    worker_read_clock(worker);
    worker->snapshot = snapshot;
    worker->generation = generation;
    worker->budget.limit = snapshot->config->limits.memory;
    pools_apply(worker, snapshot->pools, snapshot->pool_count);
    if (worker->acceptor)
        acceptor_apply(worker->acceptor);
    if (previous)
        snapshot_release(previous);
    views_report_settled(worker);
}

static void on_drain_deadline(uv_timer_t *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, drain_deadline);
    worker_read_clock(worker);
    WORKER_EACH_CLIENT (client, worker)
        client_close(client, CLOSE_SHUTDOWN);
    links_fail_all(worker, "the proxy is stopping");
    /* A request may have answered the failure with another call. */
    uv_timer_start(timer, on_drain_deadline, TICK_MILLISECONDS, 0);
}

size_t worker_stop_accepting(struct worker *worker)
{
    if (worker->acceptor)
        acceptor_close(worker->acceptor);
    worker->acceptor = NULL;
    return atomic_load(&worker->client_count);
}

void worker_drain(struct worker *worker, uint32_t deadline)
{
    worker_read_clock(worker);
    worker->phase = WORKER_DRAINING;
    worker_stop_accepting(worker);
    LIST_EACH (pool, &worker->pools)
        pool_drain(CONTAINER_OF(pool, struct pool, in_worker), CLOSE_SHUTDOWN);
    uv_timer_start(&worker->drain_deadline, on_drain_deadline, deadline, 0);
}

void worker_exit(struct worker *worker)
{
    worker_read_clock(worker);
    worker->phase = WORKER_EXITING;
    pools_apply(worker, NULL, 0);
    while (!list_is_empty(&worker->links))
        links_fail_all(worker, "the proxy is stopping");
    if (worker->snapshot)
        snapshot_release(worker->snapshot);

    uv_close((uv_handle_t *)&worker->end_of_turn, NULL);
    uv_close((uv_handle_t *)&worker->skip_sleep, NULL);
    uv_close((uv_handle_t *)&worker->tick, NULL);
    uv_close((uv_handle_t *)&worker->uncork, NULL);
    uv_close((uv_handle_t *)&worker->drain_deadline, NULL);
    mailbox_close(&worker->mailbox);
}
