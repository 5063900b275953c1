#include "admin/door.h"

#include <errno.h>

#define REST_MILLISECONDS 20
#define ACCEPTS_PER_TURN 16

static void on_knock(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *rest)
{
    uv_poll_start(CONTAINER_OF(rest, struct door, rest)->poll, UV_READABLE, on_knock);
}

static void on_knock(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct door *door = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = status == 0 && door->has_room(door) ? listener_accept(door->listener) : -EBUSY;
        if (fd == -EAGAIN)
            return;
        if (fd < 0) { /* the listener stays readable, and would spin the loop */
            uv_poll_stop(poll);
            uv_timer_start(&door->rest, on_rested, REST_MILLISECONDS, 0);
            return;
        }
        door->on_accepted(door, fd);
    }
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void door_use(struct door *door, struct listener *listener)
{
    if (listener == door->listener)
        return;
    if (door->listener) {
        uv_timer_stop(&door->rest);
        uv_close((uv_handle_t *)door->poll, free_handle);
        listener_release(door->listener);
    }
    door->listener = listener;
    if (!listener)
        return;
    listener_retain(listener);
    door->poll = allocate(sizeof *door->poll);
    REQUIRE(uv_poll_init(door->rest.loop, door->poll, listener_fd(listener)) == 0);
    door->poll->data = door;
    uv_poll_start(door->poll, UV_READABLE, on_knock);
}

void door_open(struct door *door, uv_loop_t *loop)
{
    uv_timer_init(loop, &door->rest);
}

void door_close(struct door *door)
{
    door_use(door, NULL);
    uv_close((uv_handle_t *)&door->rest, NULL);
}
