#include "proxy/sweep.h"

#include "base/map.h"
#include "proxy/feature.h"
#include "proxy/walk.h"
#include "resp/info.h"

#include <stdio.h>

#define MOST_STEPS_AT_ONCE 4
#define MOST_KEYS_A_STEP 2000
#define STALL_PAUSE MILLISECONDS(250)

/* A shorter step blocks a node for less time, but spends more on round trips than on keys. */
#define STEPS_A_SECOND 50

/* Looking at a key that stays costs the node about this share of moving one. */
#define SCANS_A_MOVE 8

/* A large key counts towards the pace once more for each this many bytes. */
#define BYTES_A_MOVE (4 * KIB)

/* One node of the old ring, to be emptied; or one of the new, to have its claims revoked after that. Nobody
 * releases a claim before a write once the move is over, so none may stand by then. */
struct stop {
    struct sweep *sweep;
    struct map_entry by_name;
    char *name;
    bool is_target;
    uint32_t index; /* in the current view */
    enum {
        STOP_UNLISTED,
        STOP_WALKING,
        STOP_DONE
    } state;
    bool busy;
    uint64_t resume_at;
    struct text failure; /* the last step's, kept while that is repeated */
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
    size_t source_count; /* the old ring's nodes, which come first */
    size_t stop_count;
    struct stop stops[];
};

static void advance(struct sweep *sweep);

static void free_sweep(uv_handle_t *timer)
{
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    for (size_t i = 0; i < sweep->stop_count; i++) {
        walk_free(&sweep->stops[i].walk);
        free(sweep->stops[i].databases);
        free(sweep->stops[i].name);
        text_free(&sweep->stops[i].failure);
    }
    free(sweep);
}

static void end_step(struct stop *stop)
{
    struct sweep *sweep = stop->sweep;
    stop->busy = false;
    sweep->steps--;
    text_clear(&stop->failure);
    text_append(&stop->failure, text_span(&stop->walk.relocation.error));
    if (sweep->pool && stop->failure.length)
        stop->resume_at = sweep->pool->worker->now + STALL_PAUSE;
    else if (stop->database_count == 0)
        stop->state = STOP_DONE;

    if (sweep->pool)
        advance(sweep);
    else if (sweep->steps == 0)
        uv_close((uv_handle_t *)&sweep->timer, free_sweep);
}

static void on_walked(struct walk *walk)
{
    struct stop *stop = CONTAINER_OF(walk, struct stop, walk);
    struct sweep *sweep = stop->sweep;
    size_t scanned = walk->relocation.error.length ? 0 : walk->scanned;
    sweep->progress.scanned += scanned;
    sweep->progress.moved += walk->relocation.moved;
    stop->database_count -= walk_is_over(walk);

    uint64_t pace = walk->relocation.view->settings->resharding.keys_per_second;
    if (pace > 0 && sweep->pool) {
        uint64_t work = (walk->relocation.moved + walk->relocation.bytes / BYTES_A_MOVE) * SCANS_A_MOVE +
                        (scanned - LESSER(scanned, walk->relocation.moved));
        /* Timers are coarse, so a little unused time may be made up for. */
        sweep->paid_until = GREATER(sweep->paid_until, sweep->pool->worker->now - MILLISECONDS(5)) +
                            work * MILLISECONDS(1000) / SCANS_A_MOVE / pace;
    }
    end_step(stop);
}

static void on_listed(struct call *call, const struct reply *reply)
{
    struct stop *stop = CONTAINER_OF(call, struct stop, call);
    struct span rest = reply->bytes.span;
    walk_free(&stop->walk);
    if (rest.data[0] != '$') {
        relocation_fail(&stop->walk.relocation, reply);
    } else {
        uint32_t only = reply->node->pool_route->settings->database;
        struct span text = value_next(&rest).string;
        for (struct info_database database; info_next_database(&text, &database);) {
            if (only && database.number != only)
                continue;
            stop->databases = reallocate(stop->databases, stop->database_count + 1, sizeof(uint32_t));
            stop->databases[stop->database_count++] = (uint32_t)database.number - only;
            stop->sweep->progress.total += stop->is_target ? 0 : (uint64_t)database.keys;
        }
        stop->state = STOP_WALKING;
    }
    end_step(stop);
}

static void on_revoked(struct call *call, const struct reply *reply)
{
    struct stop *stop = CONTAINER_OF(call, struct stop, call);
    walk_free(&stop->walk);
    if (reply->bytes.span.data[0] == ':')
        stop->database_count--;
    else
        relocation_fail(&stop->walk.relocation, reply);
    end_step(stop);
}

static void begin_step(struct stop *stop, struct view *view)
{
    stop->busy = true;
    stop->sweep->steps++;
    if (stop->state == STOP_UNLISTED) {
        /* A node that is loading answers INFO too, with only the databases that it has read so far. */
        struct link *link = node_link(view->nodes[stop->index], (struct link_kind){0});
        link_write(link, bytes_of(SPAN("*1\r\n$6\r\nDBSIZE\r\n")));
        link_expect_success(link, "it is not ready");
        stop->call.on_reply = on_listed;
        link_send(link, bytes_of(SPAN("*2\r\n$4\r\nINFO\r\n$8\r\nkeyspace\r\n")), &stop->call);
        return;
    }
    uint32_t pace = view->settings->resharding.keys_per_second;
    stop->walk.database = stop->databases[stop->database_count - 1];
    if (stop->is_target) {
        stop->call.on_reply = on_revoked;
        relocations_revoke(view->nodes[stop->index], stop->walk.database, SPAN(""), &stop->call);
        return;
    }
    walk_step(&stop->walk, view, stop->index,
              pace ? LESSER(pace / STEPS_A_SECOND + 1, MOST_KEYS_A_STEP) : MOST_KEYS_A_STEP);
}

static void on_timer(uv_timer_t *timer)
{
    struct sweep *sweep = CONTAINER_OF(timer, struct sweep, timer);
    worker_read_clock(sweep->pool->worker);
    advance(sweep);
}

/* A target that is down is not waited for: no key is left that needs it. */
static bool is_finished(const struct stop *stop, const struct view *view)
{
    const struct node_route *node = &view->route->nodes[stop->index];
    return stop->state == STOP_DONE || (stop->is_target ? node->was_out : node->forgotten);
}

/* How many of the first entries may be worked on. */
static size_t open_count(const struct sweep *sweep, const struct view *view)
{
    for (size_t i = 0; i < sweep->source_count; i++) {
        if (!is_finished(&sweep->stops[i], view))
            return sweep->source_count;
    }
    return sweep->stop_count;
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
    size_t count = open_count(sweep, view);
    for (size_t i = 0; i < count && sweep->steps < (behind ? MOST_STEPS_AT_ONCE : 1); i++) {
        struct stop *stop = &sweep->stops[sweep->turn++ % count];
        bool is_paced = stop->state == STOP_WALKING && !stop->is_target;
        uint64_t due = GREATER(stop->resume_at, is_paced ? sweep->paid_until : 0);
        if (stop->busy || is_finished(stop, view))
            continue;
        if (due <= now)
            begin_step(stop, view);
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
    for (size_t i = 0; i < sweep->stop_count; i++) {
        const struct stop *stop = &sweep->stops[i];
        if (is_finished(stop, pool->view))
            continue;
        progress.done = false;
        struct span error = text_span(&stop->failure);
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
    size_t source_count = placement_node_count(change->other);
    size_t count = source_count + placement_node_count(pool->view->placement);
    struct sweep *sweep = allocate_zeroed(1, sizeof *sweep + count * sizeof(struct stop));
    sweep->pool = pool;
    sweep->progress.move_id = change->move_id;
    sweep->source_count = source_count;
    sweep->stop_count = count;
    uv_timer_init(&pool->worker->loop, &sweep->timer);
    for (uint32_t i = 0; i < count; i++) {
        const struct config_node *node =
            i < source_count ? placement_node(change->other, i)
                             : placement_node(pool->view->placement, i - (uint32_t)source_count);
        sweep->stops[i] = (struct stop){.sweep = sweep,
                                        .name = duplicate_string(node->name),
                                        .is_target = i >= source_count,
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

static size_t find_among(struct stop *first, size_t count, const struct view *view)
{
    struct map stops = {0};
    for (size_t i = 0; i < count; i++)
        map_insert(&stops, &first[i].by_name, span_of(first[i].name));
    size_t found = 0;
    for (uint32_t i = 0; i < view->node_count; i++) {
        struct map_entry *entry = map_find(&stops, span_of(node_name(view->nodes[i])));
        if (entry) {
            CONTAINER_OF(entry, struct stop, by_name)->index = i;
            found++;
        }
    }
    map_clear(&stops);
    return found;
}

/* A reload can renumber the nodes in the middle of a move. False if it has dropped one. */
static bool find_stops(struct sweep *sweep, const struct view *view)
{
    size_t found =
        find_among(sweep->stops, sweep->source_count, view) +
        find_among(sweep->stops + sweep->source_count, sweep->stop_count - sweep->source_count, view);
    return found == sweep->stop_count;
}

static void follow_view(struct pool *pool, struct view *previous)
{
    const struct ring_change *change = &pool->view->route->change;
    if (pool->sweep &&
        previous->settings->resharding.keys_per_second != pool->view->settings->resharding.keys_per_second)
        pool->sweep->paid_until = 0;
    if (pool->sweep &&
        (pool->sweep->progress.move_id != change->move_id || !find_stops(pool->sweep, pool->view)))
        drop_sweep(pool);
    if (!pool->sweep && change->sweeps && pool->worker->index == 0) {
        pool->sweep = sweep_new(pool);
        find_stops(pool->sweep, pool->view);
    }
    if (pool->sweep)
        advance(pool->sweep);
}

const struct feature sweep_feature = {.view_changed = follow_view, .pool_closing = drop_sweep};
