#include "proxy/acceptor.h"

#include "proxy/client.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_ACCEPTS_A_TURN 64
#define REST_MILLISECONDS 100

struct door {
    uv_poll_t poll;
    struct list in_acceptor;
    struct acceptor *acceptor;
    struct listener *listener;
    const struct pool_route *route; /* borrowed from the worker's snapshot */
};

struct acceptor {
    struct worker *worker;
    struct list doors;
    uv_timer_t rest;
    size_t most_clients;
};

struct handover {
    struct letter letter;
    struct worker *worker;
    uint32_t pool_id;
    int fd;
};

static void admit(struct worker *worker, uint32_t pool_id, int fd)
{
    struct pool *pool = pool_find(worker, pool_id);
    if (!pool)
        close(fd);
    if (!pool || !client_open(pool, fd))
        atomic_fetch_sub(&worker->client_count, 1);
}

static void on_handover(struct letter *letter)
{
    struct handover *handover = CONTAINER_OF(letter, struct handover, letter);
    worker_read_clock(handover->worker);
    admit(handover->worker, handover->pool_id, handover->fd);
    free(handover);
}

static void turn_away(struct door *door, int fd)
{
    static const char refusal[] = "-ERR max number of clients reached\r\n";
    if (!door->route->listener_tls)
        (void)send(fd, refusal, sizeof refusal - 1, MSG_NOSIGNAL);
    close(fd);
    pool_find(door->acceptor->worker, door->route->id)->stats.closed[CLOSE_CLIENT_LIMIT]++;
    log_warning("client_refused",
                "pool %s: %zu clients is all that limits.clients and the descriptor limit allow",
                door->route->settings->name, door->acceptor->most_clients);
}

static void assign(struct door *door, int fd)
{
    struct worker *self = door->acceptor->worker;
    struct worker *chosen = self;
    size_t fewest = SIZE_MAX;
    size_t total = 0;
    for (uint32_t i = 0; i < workers_count(self->workers); i++) {
        struct worker *worker = workers_at(self->workers, i);
        size_t count = atomic_load(&worker->client_count);
        total += count;
        if (i < self->snapshot->workers && count < fewest) {
            fewest = count;
            chosen = worker;
        }
    }
    if (total >= door->acceptor->most_clients) {
        turn_away(door, fd);
        return;
    }

    atomic_fetch_add(&chosen->client_count, 1);
    if (chosen == self) {
        admit(self, door->route->id, fd);
        return;
    }
    struct handover *handover = allocate(sizeof *handover);
    *handover = (struct handover){.worker = chosen, .pool_id = door->route->id, .fd = fd};
    mailbox_post(&chosen->mailbox, &handover->letter, on_handover);
}

/* Clients must leave descriptors for the links and probes that serve them. */
static void update_client_limit(struct acceptor *acceptor)
{
    const struct snapshot *snapshot = acceptor->worker->snapshot;
    size_t reserved = 24 + (size_t)8 * snapshot->workers;
    size_t dedicated = 0;
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        reserved += (size_t)snapshot->pools[i]->node_count * (2 * snapshot->workers + 2);
        dedicated += snapshot->pools[i]->settings->limits.dedicated_connections;
    }

    struct rlimit descriptors;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    size_t allowed = descriptors.rlim_cur;
    reserved += LESSER(dedicated, allowed / 16);
    allowed -= LESSER(reserved, allowed - allowed / 8);
    acceptor->most_clients = LESSER(snapshot->config->limits.clients, allowed);
}

static void on_knock(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *rest)
{
    struct acceptor *acceptor = CONTAINER_OF(rest, struct acceptor, rest);
    update_client_limit(acceptor);
    LIST_EACH (item, &acceptor->doors)
        uv_poll_start(&CONTAINER_OF(item, struct door, in_acceptor)->poll, UV_READABLE, on_knock);
}

/* The connection stays queued and the socket readable, so polling on would spin. */
static void rest(struct door *door, int error)
{
    log_warning("accept_failed", "%s: %s", address_format(listener_address(door->listener)).string,
                uv_strerror(error));
    uv_poll_stop(&door->poll);
    uv_timer_start(&door->acceptor->rest, on_rested, REST_MILLISECONDS, 0);
}

static void on_knock(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct door *door = CONTAINER_OF(poll, struct door, poll);
    worker_read_clock(door->acceptor->worker);
    for (int i = 0; i < MOST_ACCEPTS_A_TURN; i++) {
        int fd = status < 0 ? status : listener_accept(door->listener);
        if (fd == -EAGAIN)
            return;
        if (fd >= 0) {
            assign(door, fd);
        } else if (fd != -ECONNABORTED && fd != -EINTR) {
            rest(door, fd);
            return;
        }
    }
}

static void free_door(uv_handle_t *poll)
{
    free(CONTAINER_OF(poll, struct door, poll));
}

static void close_door(struct door *door)
{
    list_remove(&door->in_acceptor);
    uv_close((uv_handle_t *)&door->poll, free_door);
    listener_release(door->listener);
}

static struct door *door_for(struct acceptor *acceptor, struct listener *listener)
{
    LIST_EACH (item, &acceptor->doors) {
        struct door *door = CONTAINER_OF(item, struct door, in_acceptor);
        if (door->listener == listener)
            return door;
    }
    struct door *door = allocate_zeroed(1, sizeof *door);
    door->acceptor = acceptor;
    door->listener = listener_retain(listener);
    list_append(&acceptor->doors, &door->in_acceptor);
    REQUIRE(uv_poll_init(&acceptor->worker->loop, &door->poll, listener_fd(listener)) == 0);
    uv_poll_start(&door->poll, UV_READABLE, on_knock);
    return door;
}

struct acceptor *acceptor_new(struct worker *worker)
{
    struct acceptor *acceptor = allocate_zeroed(1, sizeof *acceptor);
    acceptor->worker = worker;
    list_init(&acceptor->doors);
    uv_timer_init(&worker->loop, &acceptor->rest);
    return acceptor;
}

void acceptor_apply(struct acceptor *acceptor)
{
    const struct snapshot *snapshot = acceptor->worker->snapshot;
    LIST_EACH (item, &acceptor->doors)
        CONTAINER_OF(item, struct door, in_acceptor)->route = NULL;
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        const struct pool_route *route = snapshot->pools[i];
        for (size_t j = 0; j < route->listener_count; j++)
            door_for(acceptor, route->listeners[j])->route = route;
    }
    LIST_EACH (item, &acceptor->doors) {
        struct door *door = CONTAINER_OF(item, struct door, in_acceptor);
        if (!door->route)
            close_door(door);
    }
    update_client_limit(acceptor);
}

static void free_acceptor(uv_handle_t *rest_timer)
{
    free(CONTAINER_OF(rest_timer, struct acceptor, rest));
}

void acceptor_close(struct acceptor *acceptor)
{
    LIST_EACH (item, &acceptor->doors) {
        struct door *door = CONTAINER_OF(item, struct door, in_acceptor);
        struct listener *listener = listener_retain(door->listener);
        close_door(door);
        listener_close_early(listener);
        listener_release(listener);
    }
    uv_close((uv_handle_t *)&acceptor->rest, free_acceptor);
}
