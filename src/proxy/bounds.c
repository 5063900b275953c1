#include "proxy/bounds.h"

#include "proxy/client.h"

/* A client over limits.client_output is spared while it reads. */
#define READING_GRACE MILLISECONDS(1000)

static bool sweep_client(struct client *client, const struct config_pool *settings)
{
    uint64_t now = client->worker->now;
    bool overfull = client->output.length > settings->limits.client_output;
    bool may_idle = settings->timeouts.idle == 0 || client->first || client->subscriber;
    if (overfull && now - client->written_at > READING_GRACE)
        client_close(client, CLOSE_OUTPUT_LIMIT);
    else if (!may_idle &&
             now - GREATER(client->active_at, client->written_at) > MILLISECONDS(settings->timeouts.idle))
        client_close(client, CLOSE_IDLE);
    return overfull || !may_idle;
}

bool bounds_sweep(struct worker *worker)
{
    bool watching = false;
    LIST_EACH (item, &worker->pools) {
        struct pool *pool = CONTAINER_OF(item, struct pool, in_worker);
        LIST_EACH (client, &pool->clients)
            watching |= sweep_client(CONTAINER_OF(client, struct client, in_pool), pool->view->settings);
    }
    return watching;
}

static struct client *largest_client(struct worker *worker)
{
    struct client *largest = NULL;
    LIST_EACH (pool, &worker->pools) {
        LIST_EACH (item, &CONTAINER_OF(pool, struct pool, in_worker)->clients) {
            struct client *client = CONTAINER_OF(item, struct client, in_pool);
            if (client->phase != CLIENT_CLOSED &&
                (!largest || client_buffered(client) > client_buffered(largest)))
                largest = client;
        }
    }
    return largest;
}

void bounds_check_memory(struct worker *worker)
{
    if (!worker->snapshot || LIKELY(blobs_total_size() <= worker->snapshot->config->limits.memory))
        return;
    blobs_trim();
    struct client *largest = largest_client(worker);
    if (blobs_total_size() > worker->snapshot->config->limits.memory && largest &&
        client_buffered(largest) > MIB)
        client_close(largest, CLOSE_MEMORY_LIMIT);
}
