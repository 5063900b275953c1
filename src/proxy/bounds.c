#include "proxy/bounds.h"

#include "proxy/client.h"
#include "proxy/gate.h"

/* A client with too much waiting is spared while it reads anything this often. */
#define READING_GRACE MILLISECONDS(5000)

/* At first the kernel takes megabytes by itself, so only what goes out after that shows a reader. */
#define TRIAL_SETTLING MILLISECONDS(200)
#define TRIAL_TIME MILLISECONDS(1000)
#define TRIAL_BYTES (128 * KIB)

void bounds_note_flood(struct client *client)
{
    struct worker *worker = client->worker;
    if (client_replies_held(client) <= client->pool->view->settings->limits.client_output)
        return;
    if (client->trial == TRIAL_NONE) {
        client->trial = TRIAL_RUNNING;
        client->trial_began_at = worker->now;
        client->trial_written = client->written;
        worker->bounds.trials++;
    }
    worker->bounds.rest_link |= client->trial == TRIAL_RUNNING;
}

void bounds_judge_trials(struct worker *worker)
{
    if (worker->bounds.trials == 0)
        return;
    worker->bounds = (struct bounds){0};
    WORKER_EACH_CLIENT (client, worker) {
        if (client->trial != TRIAL_RUNNING || client->phase == CLIENT_CLOSED)
            continue;
        client_flush(client);
        if (worker->now - client->trial_began_at < TRIAL_SETTLING)
            client->trial_written = client->written;
        bool over = worker->now - client->trial_began_at > TRIAL_TIME;
        /* With nothing to send, its replies wait for an earlier one, which may be on a resting link. */
        bool unread = client->output.length > 0;
        if (client->written - client->trial_written >= TRIAL_BYTES || client_replies_held(client) == 0 ||
            (over && !unread)) {
            client->trial = TRIAL_PASSED;
        } else if (over) {
            client_close(client, CLOSE_OUTPUT_LIMIT);
        } else {
            worker->bounds.trials++;
            worker->bounds.keep_resting |= unread;
        }
    }
}

static bool has_stopped_reading(struct client *client)
{
    /* The kernel reports room only once a third of its buffer is free, which takes a slow reader long. */
    client_flush(client);
    return client->output.length && client->worker->now - client->written_at > READING_GRACE;
}

static bool watch_buffers(struct client *client, const struct config_pool *settings)
{
    bool overfull = client_replies_held(client) > settings->limits.client_output && !client->subscriber;
    bool overfed = client_input_is_full(client);
    if (!overfull && client->trial == TRIAL_PASSED)
        client->trial = TRIAL_NONE;
    if ((overfull || overfed) && has_stopped_reading(client))
        client_close(client, overfull ? CLOSE_OUTPUT_LIMIT : CLOSE_INPUT_LIMIT);
    return overfull || overfed || client_buffered(client) >= BUDGET_LEAST_VICTIM;
}

/* Whether a state has lasted for `limit` milliseconds. `since` is 0 outside it. */
static bool has_lasted(const struct client *client, bool state, uint64_t *since, uint32_t limit)
{
    if (!state || *since == 0)
        *since = state ? client->worker->now : 0;
    return state && client->worker->now - *since >= MILLISECONDS(limit);
}

static bool watch_times(struct client *client, const struct pool_route *route)
{
    const struct config_pool *settings = route->settings;
    bool unknown = (client->gates & GATE_LOGIN) || conn_is_opening(&client->conn);
    bool may_idle = settings->timeouts.idle == 0 || client->first || client->subscriber || client->starved;
    uint64_t idle = client->worker->now - GREATER(client->active_at, client->written_at);
    if (has_lasted(client, unknown, &client->unknown_since, settings->timeouts.login))
        client_dismiss(client, CLOSE_LOGIN_TIMEOUT, "NOAUTH no login within timeouts.login");
    else if (has_lasted(client, client->pool->removed, &client->removed_since, route->config->drain_timeout))
        client_close(client, CLOSE_RECONFIGURED);
    else if (!may_idle && idle > MILLISECONDS(settings->timeouts.idle) && client->output.length == 0)
        client_close(client, CLOSE_IDLE);
    else if (!may_idle && idle > MILLISECONDS(settings->timeouts.idle) && has_stopped_reading(client))
        client_close(client, CLOSE_OUTPUT_LIMIT);
    return unknown || client->pool->removed || !may_idle;
}

bool bounds_sweep(struct worker *worker)
{
    bool watching = false;
    WORKER_EACH_CLIENT (client, worker) {
        if (client->phase == CLIENT_CLOSED)
            continue;
        const struct pool_route *route = client->pool->view->route;
        watching |= watch_buffers(client, route->settings);
        watching |= watch_times(client, route);
    }
    return watching;
}
