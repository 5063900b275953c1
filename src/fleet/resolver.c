#include "fleet/resolver.h"

#include "fleet/job.h"

#include <netdb.h>

/* So many look-ups begin at once. One that outlasts SLOW_LOOKUP gives its place to the next. */
#define MOST_RECENT 32
#define SLOW_LOOKUP 100

struct host {
    char name[ADDRESS_HOST_SIZE];
    struct map_entry by_name;
    struct resolver *resolver;
    struct list watches;
    struct list link; /* among the waiting or the recent */
    enum {
        HOST_IDLE,
        HOST_WAITING,
        HOST_LOOKING
    } phase;
    bool looked_up;
    uint64_t since; /* when the last look-up began, or ended */
    struct addrinfo *addresses;
    int status;

    struct job job;
    struct addrinfo *found; /* these two belong to the job's thread while it runs */
    int found_status;
};

static void start_lookups(struct resolver *resolver);

static void free_if_unused(struct host *host)
{
    if (!list_is_empty(&host->watches) || host->phase == HOST_LOOKING)
        return;
    list_remove(&host->link);
    map_remove(&host->resolver->hosts, &host->by_name);
    if (host->addresses)
        freeaddrinfo(host->addresses);
    free(host);
}

static void look_up(struct job *job)
{
    struct host *host = CONTAINER_OF(job, struct host, job);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    host->found_status = getaddrinfo(host->name, NULL, &hints, &host->found);
}

static void finish_lookup(struct job *job)
{
    struct host *host = CONTAINER_OF(job, struct host, job);
    struct resolver *resolver = host->resolver;
    list_remove(&host->link);
    host->looked_up = true;
    host->since = uv_now(resolver->timer.loop);
    host->status = host->found_status;
    if (host->status == 0) {
        if (host->addresses)
            freeaddrinfo(host->addresses);
        host->addresses = host->found;
    }
    LIST_EACH (item, &host->watches) {
        struct host_watch *watch = CONTAINER_OF(item, struct host_watch, link);
        watch->on_looked_up(watch);
    }
    host->phase = HOST_IDLE;
    free_if_unused(host);
    start_lookups(resolver);
}

static void on_timer(uv_timer_t *timer)
{
    start_lookups(CONTAINER_OF(timer, struct resolver, timer));
}

static void start_lookups(struct resolver *resolver)
{
    uint64_t now = uv_now(resolver->timer.loop);
    size_t recent = 0;
    LIST_EACH (item, &resolver->recent) {
        if (now - CONTAINER_OF(item, struct host, link)->since >= SLOW_LOOKUP)
            list_remove(item);
        else
            recent++;
    }
    for (; recent < MOST_RECENT && !list_is_empty(&resolver->waiting); recent++) {
        struct host *host = CONTAINER_OF(resolver->waiting.next, struct host, link);
        if (!job_start(&host->job, resolver->control))
            break;
        host->phase = HOST_LOOKING;
        host->since = now;
        list_remove(&host->link);
        list_append(&resolver->recent, &host->link);
    }
    if (!list_is_empty(&resolver->waiting) && !uv_is_active((uv_handle_t *)&resolver->timer))
        uv_timer_start(&resolver->timer, on_timer, SLOW_LOOKUP, 0);
}

void resolver_open(struct resolver *resolver, uv_loop_t *loop, struct mailbox *control)
{
    *resolver = (struct resolver){.control = control};
    uv_timer_init(loop, &resolver->timer);
    list_init(&resolver->waiting);
    list_init(&resolver->recent);
}

void resolver_close(struct resolver *resolver)
{
    uv_close((uv_handle_t *)&resolver->timer, NULL);
}

void host_watch_begin(struct host_watch *watch, struct resolver *resolver, const struct address *address,
                      void (*on_looked_up)(struct host_watch *watch))
{
    struct map_entry *known = map_find(&resolver->hosts, span_of(address->host));
    struct host *host = known ? CONTAINER_OF(known, struct host, by_name) : allocate_zeroed(1, sizeof *host);
    if (!known) {
        memcpy(host->name, address->host, sizeof host->name);
        host->resolver = resolver;
        host->job = (struct job){.work = look_up, .finish = finish_lookup};
        list_init(&host->watches);
        list_init(&host->link);
        map_insert(&resolver->hosts, &host->by_name, span_of(host->name));
    }
    *watch = (struct host_watch){.host = host, .port = address->port, .on_looked_up = on_looked_up};
    list_append(&host->watches, &watch->link);
}

void host_watch_end(struct host_watch *watch)
{
    list_remove(&watch->link);
    free_if_unused(watch->host);
    watch->host = NULL;
}

void host_refresh(struct host_watch *watch, uint32_t max_age)
{
    struct host *host = watch->host;
    struct resolver *resolver = host->resolver;
    if (host->phase != HOST_IDLE || (host->looked_up && uv_now(resolver->timer.loop) - host->since < max_age))
        return;
    host->phase = HOST_WAITING;
    list_append(&resolver->waiting, &host->link);
    start_lookups(resolver);
}

size_t host_address_count(const struct host_watch *watch)
{
    size_t count = 0;
    for (const struct addrinfo *each = watch->host->addresses; each; each = each->ai_next)
        count++;
    return count;
}

void host_address(const struct host_watch *watch, size_t index, struct endpoint *endpoint)
{
    const struct addrinfo *found = watch->host->addresses;
    while (index-- > 0)
        found = found->ai_next;
    endpoint->length = found->ai_addrlen;
    memcpy(&endpoint->socket_address, found->ai_addr, found->ai_addrlen);
    if (found->ai_family == AF_INET6)
        ((struct sockaddr_in6 *)&endpoint->socket_address)->sin6_port = htons(watch->port);
    else
        ((struct sockaddr_in *)&endpoint->socket_address)->sin_port = htons(watch->port);
}

const char *host_error(const struct host_watch *watch)
{
    return watch->host->status == 0 ? NULL : gai_strerror(watch->host->status);
}
