#include "proxy/hold.h"

#include "proxy/feature.h"
#include "proxy/transaction.h"

#define RETRY_MILLISECONDS 25

/* Each list is threaded through its requests' calls, which are idle while they are parked. */
struct hold {
    struct pool *pool;
    struct call *held;
    struct call *retrying;
    uv_timer_t timer;
};

static uint64_t request_timeout(const struct pool *pool)
{
    return MILLISECONDS(pool->view->settings->timeouts.request);
}

static bool may_write(const struct command *command)
{
    return !command || (command->flags & COMMAND_WRITES) || strcmp(command->name, "exec") == 0;
}

/* A later write that has run, or may have, must not show in an earlier read. If each has one key, only a
 * write that went on the same link can be to the same key, and that one has failed too or is parked. */
static bool is_overtaken(const struct request *request)
{
    for (const struct request *later = request->next; later; later = later->next) {
        if (!may_write(later->command) || (!later->finished && !later->view))
            continue;
        bool succeeded = !later->finished || later->cause == CAUSE_NONE;
        if (!succeeded || !(request->command->flags & COMMAND_ONE_KEY) || !later->command ||
            !(later->command->flags & COMMAND_ONE_KEY))
            return true;
    }
    return false;
}

/* A cache may always miss. */
static void give_up(struct request *request)
{
    struct span rest = request->bytes.span;
    int64_t key_count = value_next(&rest).number - 1;
    if (strcmp(request->command->name, "get") == 0) {
        request_reply_null(request);
    } else if (strcmp(request->command->name, "mget") == 0) {
        struct text *reply = worker_text(request->client->worker);
        resp_put_header(reply, '*', key_count);
        while (key_count-- > 0)
            resp_put_null(reply, request->kind.protocol);
        request_reply(request, text_span(reply));
    } else {
        request_fail(request, CAUSE_CONNECTION,
                     "ERR a node failed, and later commands have overtaken this one");
    }
}

static void release_retries(struct hold *hold)
{
    while (hold->retrying) {
        struct request *request = CONTAINER_OF(hold->retrying, struct request, call);
        hold->retrying = request->call.next;
        if (is_overtaken(request))
            give_up(request);
        else
            request_resume(request);
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct hold *hold = CONTAINER_OF(timer, struct hold, timer);
    struct worker *worker = hold->pool->worker;
    worker_read_clock(worker);
    release_retries(hold);
    for (struct call **at = &hold->held; *at;) {
        struct request *request = CONTAINER_OF(*at, struct request, call);
        if (worker->now - request->call.sent_at < request_timeout(hold->pool) &&
            (request->client->phase != CLIENT_CLOSED || request->committed)) {
            at = &request->call.next;
            continue;
        }
        *at = request->call.next;
        hold_refuse(request, CAUSE_TIMEOUT, SPAN("-ERR timed out waiting for a node to leave or join\r\n"));
    }
    if (!hold->held)
        uv_timer_stop(timer);
}

static void enter(struct request *request, struct call **list)
{
    struct hold *hold = request->client->pool->hold;
    request_park(request);
    request->call.sent_at = request->client->worker->now;
    request->call.next = *list;
    *list = &request->call;
    if (!uv_is_active((uv_handle_t *)&hold->timer))
        uv_timer_start(&hold->timer, on_timer, RETRY_MILLISECONDS, RETRY_MILLISECONDS);
}

void hold_until_next_view(struct request *request)
{
    enter(request, &request->client->pool->hold->held);
}

void hold_refuse(struct request *request, enum error_cause cause, struct span error)
{
    if (request->command && strcmp(request->command->name, "exec") == 0)
        transaction_abort(request, cause, error);
    else
        request_reject_with(request, cause, error);
}

static bool may_recover(const struct reply *reply)
{
    if (reply->failure == CAUSE_NONE)
        return value_is_error_code(reply->bytes.span, "LOADING") ||
               value_is_error_code(reply->bytes.span, "BUSY");
    return reply->failure == CAUSE_CONNECTION || reply->failure == CAUSE_NODE_DOWN;
}

bool hold_for_retry(struct request *request, const struct reply *reply, bool ran_elsewhere)
{
    struct pool *pool = request->client->pool;
    const struct config_pool *settings = pool->view->settings;
    const struct command *command = request->command;
    if (settings->mode != MODE_CACHE || settings->failover.depth == 0 || !command ||
        command->index == command_count() || !may_recover(reply))
        return false;
    bool harmless = (command->flags & COMMAND_READS) || (reply->unsent && !ran_elsewhere);
    /* Its own view had the node down already, with nowhere else for the key to go. */
    bool hopeless = reply->failure == CAUSE_NODE_DOWN && request->view == pool->view;
    if (!harmless || hopeless || request->client->phase == CLIENT_CLOSED ||
        pool->worker->now - request->started_at > request_timeout(pool))
        return false;
    pool->stats.retries++;
    enter(request, &pool->hold->retrying);
    return true;
}

static void on_view_changed(struct pool *pool, struct view *previous)
{
    if (!previous) {
        pool->hold = allocate_zeroed(1, sizeof *pool->hold);
        pool->hold->pool = pool;
        uv_timer_init(&pool->worker->loop, &pool->hold->timer);
    }
    struct hold *hold = pool->hold;
    for (; hold->held; hold->held = hold->held->next)
        request_resume(CONTAINER_OF(hold->held, struct request, call));
}

static void free_hold(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct hold, timer));
}

static void on_pool_closing(struct pool *pool)
{
    uv_close((uv_handle_t *)&pool->hold->timer, free_hold);
}

const struct feature hold_feature = {.view_changed = on_view_changed, .pool_closing = on_pool_closing};
