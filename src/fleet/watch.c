#include "fleet/watch.h"

#include "base/core.h"

#define POLL_INTERVAL 250

static struct stat look_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void on_poll(uv_timer_t *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, timer);
    struct stat status = look_at(watch->path);
    /* Half a file can be a valid file with fewer nodes, so wait until it has stopped changing. */
    bool at_rest = is_same(&status, &watch->seen);
    watch->seen = status;
    if (at_rest && !is_same(&status, &watch->loaded)) {
        watch->loaded = status;
        watch->on_changed(watch);
    }
}

void watch_open(struct watch *watch, uv_loop_t *loop, const char *path,
                void (*on_changed)(struct watch *watch))
{
    *watch = (struct watch){.path = path, .on_changed = on_changed};
    uv_timer_init(loop, &watch->timer);
}

void watch_close(struct watch *watch)
{
    uv_close((uv_handle_t *)&watch->timer, NULL);
}

void watch_enable(struct watch *watch, bool enabled)
{
    if (enabled)
        uv_timer_start(&watch->timer, on_poll, POLL_INTERVAL, POLL_INTERVAL);
    else
        uv_timer_stop(&watch->timer);
}

void watch_note_loading(struct watch *watch)
{
    watch->loaded = look_at(watch->path);
}
