#include "proxy/budget.h"

#include "proxy/client.h"

#include <malloc.h>

#define TIGHT_WINDOW (4 * KIB)
#define ONE_READ (128 * KIB)

/* How long memory may stay short, with no node to wait for, before a client has to go. */
#define JAM_TIME MILLISECONDS(3000)

/* When a worker last saw much memory in requests that nodes have yet to answer. That frees itself. */
static atomic_uint_fast64_t nodes_awaited_at;

void budget_start(struct budget *budget)
{
    *budget = (struct budget){.window = BUDGET_WINDOW, .limit = SIZE_MAX};
    /* Left to itself, glibc raises both after one large buffer, and then keeps up to 64 MiB for each thread
     * out of malloc_trim's reach. Buffers under this size are recycled without its help. */
    mallopt(M_MMAP_THRESHOLD, 6 * MIB);
    mallopt(M_TRIM_THRESHOLD, MIB);
}

static size_t growth_limit(const struct budget *budget)
{
    return budget->limit / 4 * 3;
}

static bool fits(size_t size, size_t limit)
{
    if (blobs_total_size() + size > limit)
        blobs_trim();
    return blobs_total_size() + size <= limit;
}

bool budget_has_room(const struct worker *worker, size_t size)
{
    return fits(size, worker->budget.limit);
}

/* A step towards a large request needs room for the last step too, or requests half read could fill the
 * memory and all wait for more. */
static size_t room_needed(const struct client *client)
{
    size_t growth = input_growth(&client->input);
    return growth && client->input.expected > growth ? growth + client->input.expected : growth;
}

bool budget_allows_read(struct client *client)
{
    struct budget *budget = &client->worker->budget;
    size_t growth = room_needed(client);
    /* A small command that arrived in two pieces is not what filled the memory. */
    if (growth == 0 || (input_growth(&client->input) <= ONE_READ && !client->first && !client->output.length))
        return true;
    bool favoured = client->favoured;
    client->favoured = false;
    if (fits(growth, favoured ? budget->limit : growth_limit(budget)))
        return true;
    input_compact(&client->input);
    client->starved = budget->starving = true;
    client->pool->stats.throttled++;
    return false;
}

/* The one that holds the most, so that it lets go soonest; of equals, the one that has waited longest. */
static bool is_more_deserving(const struct client *client, const struct client *other)
{
    size_t own = client->input.unread.span.length;
    size_t others = other->input.unread.span.length;
    return own != others ? own > others : client->active_at < other->active_at;
}

void budget_wake_starved(struct worker *worker)
{
    struct budget *budget = &worker->budget;
    if (!budget->starving)
        return;
    budget->starving = false;
    struct client *favourite = NULL;
    WORKER_EACH_CLIENT (client, worker) {
        if (!client->starved || client->phase == CLIENT_CLOSED)
            continue;
        size_t growth = room_needed(client);
        if (fits(growth, growth_limit(budget))) {
            client->starved = false;
            client_schedule(client);
            continue;
        }
        budget->starving = true;
        if (!client->first && fits(growth, budget->limit) &&
            (!favourite || is_more_deserving(client, favourite)))
            favourite = client;
    }
    if (favourite) {
        favourite->starved = false;
        favourite->favoured = true;
        client_schedule(favourite);
    }
}

/* What closing it would free at once. */
static size_t freeable(const struct client *client)
{
    return client->phase == CLIENT_CLOSED ? 0 : client_buffered(client) - client->bytes_in_flight;
}

static struct client *largest_client(struct worker *worker, bool (*is_eligible)(const struct client *client))
{
    struct client *largest = NULL;
    size_t most = BUDGET_LEAST_VICTIM - 1;
    WORKER_EACH_CLIENT (client, worker) {
        if (freeable(client) > most && is_eligible(client)) {
            largest = client;
            most = freeable(client);
        }
    }
    return largest;
}

static void evict(struct client *client)
{
    client_dismiss(client, CLOSE_MEMORY_LIMIT, "ERR the proxy's buffers have reached limits.memory");
}

/* Input stops by itself at the limit, and a single reply may be all that a good client asked for. */
static bool is_flooded(const struct client *client)
{
    return client_replies_held(client) > client->worker->budget.limit / 8 && client->first;
}

void budget_check(struct worker *worker)
{
    struct budget *budget = &worker->budget;
    size_t total = blobs_total_size();
    budget->peak = GREATER(budget->peak, total);
    budget->window = BUDGET_WINDOW;
    if (LIKELY(total <= budget->limit / 2) || fits(0, budget->limit / 2))
        return;
    budget->window = TIGHT_WINDOW;
    struct client *largest = fits(0, budget->limit) ? NULL : largest_client(worker, is_flooded);
    if (largest)
        evict(largest);
}

static bool is_stalled(const struct client *client)
{
    return client->worker->now - GREATER(client->active_at, client->written_at) >= JAM_TIME;
}

/* Clients that are stuck hold the memory, so that waiting would never end. */
static void clear_jam(struct worker *worker)
{
    struct budget *budget = &worker->budget;
    size_t total = blobs_total_size();
    size_t freed = 0;
    for (struct client *client; freed == 0 || total > growth_limit(budget) + freed; evict(client)) {
        if (!(client = largest_client(worker, is_stalled)))
            return;
        freed += freeable(client);
    }
}

static void follow_shortage(struct worker *worker)
{
    struct budget *budget = &worker->budget;
    if (!budget->starving && fits(0, growth_limit(budget))) {
        budget->jammed_since = 0;
        return;
    }
    size_t at_nodes = 0;
    WORKER_EACH_CLIENT (client, worker)
        at_nodes += client->abandon_wait ? 0 : client->bytes_in_flight;
    if (at_nodes > budget->limit / 16 / workers_count(worker->workers))
        atomic_store(&nodes_awaited_at, worker->now);
    if (budget->jammed_since == 0)
        budget->jammed_since = worker->now;
    if (worker->now > GREATER(budget->jammed_since, atomic_load(&nodes_awaited_at)) + JAM_TIME)
        clear_jam(worker);
}

bool budget_sweep(struct worker *worker, bool quiet)
{
    struct budget *budget = &worker->budget;
    follow_shortage(worker);
    /* Steady traffic would only fault the same pages in again. */
    budget->untrimmed_peak = GREATER(budget->untrimmed_peak, budget->peak);
    if (quiet || budget->untrimmed_peak > 2 * budget->peak + 4 * MIB) {
        malloc_trim(0);
        budget->untrimmed_peak = 0;
    }
    budget->peak = 0;
    return budget->jammed_since != 0;
}
