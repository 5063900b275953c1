#include "proxy/sweep.h"

#include "base/map.h"
#include "proxy/feature.h"
#include "proxy/walk.h"
#include "resp/info.h"

#include <stdio.h>

#define MOST_STEPS_AT_ONCE 4
#define MOST_KEYS_A_STEP 2000
#define STEPS_A_SECOND 400
#define STALL_PAUSE MILLISECONDS(250)

/* Looking at a key that stays costs the node about this share of moving one. */
#define SCANS_A_MOVE 8

/* One node of the old ring. */
struct source {
    struct sweep *sweep;
    struct map_entry by_name;
    char *name;
    uint32_t index; /* in the current view */
    enum {
        SOURCE_UNLISTED,
        SOURCE_WALKING,
        SOURCE_DONE
    } state;
    bool busy;
    uint64_t resume_at;
    uint32_t *databases;
    size_t database_count;
    struct call call;
    struct walk walk;
};

struct sweep {
    struct pool *pool; /* NULL once it has been dropped, and only waits for its calls */
    struct sweep_progress progress;
    uint64_t paid_until; /* the time by which the work so far would have been done at the set pace */
    size_t steps;
    size_t turn;
    uv_timer_t timer;
    size_t source_count;
    struct source sources[];
};

static void advance(struct sweep *sweep);

static void free_sweep(uv_handle_t *timer)
{
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    for (size_t i = 0; i < sweep->source_count; i++) {
        walk_free(&sweep->sources[i].walk);
        free(sweep->sources[i].databases);
        free(sweep->sources[i].name);
    }
    free(sweep);
}

static void end_step(struct source *source)
{
    struct sweep *sweep = source->sweep;
    source->busy = false;
    sweep->steps--;
    if (sweep->pool && source->walk.relocation.error.length)
        source->resume_at = sweep->pool->worker->now + STALL_PAUSE;
    else if (source->database_count == 0)
        source->state = SOURCE_DONE;

    if (sweep->pool)
        advance(sweep);
    else if (sweep->steps == 0)
        uv_close((uv_handle_t *)&sweep->timer, free_sweep);
}

static void on_walked(struct walk *walk)
{
    struct source *source = CONTAINER_OF(walk, struct source, walk);
    struct sweep *sweep = source->sweep;
    size_t scanned = walk->relocation.error.length ? 0 : walk->scanned;
    sweep->progress.scanned += scanned;
    sweep->progress.moved += walk->relocation.moved;
    source->database_count -= walk_is_over(walk);

    uint64_t pace = walk->relocation.view->settings->resharding.keys_per_second;
    if (pace > 0 && sweep->pool) {
        uint64_t work =
            walk->relocation.moved * SCANS_A_MOVE + (scanned - LESSER(scanned, walk->relocation.moved));
        /* Timers are coarse, so a little unused time may be made up for. */
        sweep->paid_until = GREATER(sweep->paid_until, sweep->pool->worker->now - MILLISECONDS(5)) +
                            work * MILLISECONDS(1000) / SCANS_A_MOVE / pace;
    }
    end_step(source);
}

static void on_listed(struct call *call, const struct reply *reply)
{
    struct source *source = CONTAINER_OF(call, struct source, call);
    struct span rest = reply->bytes.span;
    walk_free(&source->walk);
    if (rest.data[0] != '$') {
        relocation_fail(&source->walk.relocation, reply);
    } else {
        uint32_t only = reply->node->pool_route->settings->database;
        struct span text = value_next(&rest).string;
        for (struct info_database database; info_next_database(&text, &database);) {
            if (only && database.number != only)
                continue;
            source->databases = reallocate(source->databases, source->database_count + 1, sizeof(uint32_t));
            source->databases[source->database_count++] = (uint32_t)database.number - only;
            source->sweep->progress.total += (uint64_t)database.keys;
        }
        source->state = SOURCE_WALKING;
    }
    end_step(source);
}

static void begin_step(struct source *source, struct view *view)
{
    source->busy = true;
    source->sweep->steps++;
    if (source->state == SOURCE_UNLISTED) {
        source->call.on_reply = on_listed;
        link_send(node_link(view->nodes[source->index], (struct link_kind){0}),
                  bytes_of(SPAN("*2\r\n$4\r\nINFO\r\n$8\r\nkeyspace\r\n")), &source->call);
        return;
    }
    uint32_t pace = view->settings->resharding.keys_per_second;
    source->walk.database = source->databases[source->database_count - 1];
    walk_step(&source->walk, view, source->index,
              pace ? LESSER(pace / STEPS_A_SECOND + 1, MOST_KEYS_A_STEP) : MOST_KEYS_A_STEP);
}

static void on_timer(uv_timer_t *timer)
{
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    worker_read_clock(sweep->pool->worker);
    advance(sweep);
}

static void advance(struct sweep *sweep)
{
    struct view *view = sweep->pool->view;
    uint64_t now = sweep->pool->worker->now;
    if (!view->route->change.sweeps || sweep->pool->worker->phase != WORKER_SERVING)
        return;
    /* At a set pace one step at a time is enough, and disturbs clients least. */
    bool behind =
        view->settings->resharding.keys_per_second == 0 || sweep->paid_until + MILLISECONDS(3) < now;
    uint64_t wake_at = UINT64_MAX;
    for (size_t i = 0; i < sweep->source_count && sweep->steps < (behind ? MOST_STEPS_AT_ONCE : 1); i++) {
        struct source *source = &sweep->sources[sweep->turn++ % sweep->source_count];
        uint64_t due = GREATER(source->resume_at, source->state == SOURCE_UNLISTED ? 0 : sweep->paid_until);
        if (source->busy || source->state == SOURCE_DONE || view->route->nodes[source->index].forgotten)
            continue;
        if (due <= now)
            begin_step(source, view);
        else
            wake_at = LESSER(wake_at, due);
    }
    if (wake_at != UINT64_MAX)
        uv_timer_start(&sweep->timer, on_timer, (wake_at - now) / MILLISECONDS(1) + 1, 0);
}

struct sweep_progress sweep_progress(const struct pool *pool)
{
    const struct sweep *sweep = pool->sweep;
    if (!sweep)
        return (struct sweep_progress){0};
    struct sweep_progress progress = sweep->progress;
    progress.done = true;
    for (size_t i = 0; i < sweep->source_count; i++) {
        const struct source *source = &sweep->sources[i];
        if (source->state == SOURCE_DONE || pool->view->route->nodes[source->index].forgotten)
            continue;
        progress.done = false;
        struct span error = text_span(&source->walk.relocation.error);
        if (error.length) {
            struct span why = span_after(value_next(&error).string, strlen("ERR "));
            (void)snprintf(progress.stall, sizeof progress.stall, "%.*s", (int)LESSER(why.length, 255),
                           why.data);
        }
    }
    return progress;
}

static struct sweep *sweep_new(struct pool *pool)
{
    const struct ring_change *change = &pool->view->route->change;
    size_t count = placement_node_count(change->other);
    struct sweep *sweep = allocate_zeroed(1, sizeof *sweep + count * sizeof(struct source));
    sweep->pool = pool;
    sweep->progress.move_id = change->move_id;
    sweep->source_count = count;
    uv_timer_init(&pool->worker->loop, &sweep->timer);
    for (uint32_t i = 0; i < count; i++) {
        sweep->sources[i] =
            (struct source){.sweep = sweep,
                            .name = duplicate_string(placement_node(change->other, i)->name),
                            .walk = {.on_step = on_walked, .pattern = SPAN("*"), .cursor = "0"}};
    }
    return sweep;
}

static void drop_sweep(struct pool *pool)
{
    struct sweep *sweep = pool->sweep;
    if (!sweep)
        return;
    pool->sweep = NULL;
    sweep->pool = NULL;
    uv_timer_stop(&sweep->timer);
    if (sweep->steps == 0)
        uv_close((uv_handle_t *)&sweep->timer, free_sweep);
}

/* A reload can renumber the nodes in the middle of a move. False if it has dropped one. */
static bool find_sources(struct sweep *sweep, const struct view *view)
{
    struct map sources = {0};
    for (size_t i = 0; i < sweep->source_count; i++)
        map_insert(&sources, &sweep->sources[i].by_name, span_of(sweep->sources[i].name));
    size_t found = 0;
    for (uint32_t i = 0; i < view->node_count; i++) {
        struct map_entry *entry = map_find(&sources, span_of(node_name(view->nodes[i])));
        if (entry) {
            CONTAINER_OF(entry, struct source, by_name)->index = i;
            found++;
        }
    }
    map_clear(&sources);
    return found == sweep->source_count;
}

static void follow_view(struct pool *pool, struct view *previous)
{
    const struct ring_change *change = &pool->view->route->change;
    if (pool->sweep &&
        previous->settings->resharding.keys_per_second != pool->view->settings->resharding.keys_per_second)
        pool->sweep->paid_until = 0;
    if (pool->sweep &&
        (pool->sweep->progress.move_id != change->move_id || !find_sources(pool->sweep, pool->view)))
        drop_sweep(pool);
    if (!pool->sweep && change->sweeps && pool->worker->index == 0) {
        pool->sweep = sweep_new(pool);
        find_sources(pool->sweep, pool->view);
    }
    if (pool->sweep)
        advance(pool->sweep);
}

const struct feature sweep_feature = {.view_changed = follow_view, .pool_closing = drop_sweep};
