#include "proxy/slowlog.h"

#include "proxy/feature.h"
#include "proxy/survey.h"

#include <time.h>

#define MOST_ARGUMENTS 32
#define LONGEST_ARGUMENT 128

struct entry {
    struct list in_pool;
    int64_t id;
    struct text reply; /* as SLOWLOG GET gives it */
};

static atomic_int_fast64_t next_id;

static void put_argument(struct text *out, struct span argument)
{
    if (argument.length <= LONGEST_ARGUMENT) {
        resp_put_bulk(out, argument);
        return;
    }
    struct text cut = {0};
    text_append(&cut, (struct span){argument.data, LONGEST_ARGUMENT});
    text_printf(&cut, "... (%zu more bytes)", argument.length - LONGEST_ARGUMENT);
    resp_put_bulk(out, text_span(&cut));
    text_free(&cut);
}

static void put_arguments(struct text *out, const struct request *request)
{
    struct span rest = request->bytes.span;
    int64_t argc = value_next(&rest).number;
    bool may_hold_secret = (request->command->flags & COMMAND_BEFORE_AUTH) ||
                           request->command->kind == KIND_ADMIN || request->command->kind == KIND_REFUSED;
    int64_t shown = may_hold_secret ? 1 : argc > MOST_ARGUMENTS ? MOST_ARGUMENTS - 1 : argc;
    resp_put_header(out, '*', shown + (shown < argc));
    for (int64_t i = 0; i < shown; i++)
        put_argument(out, value_next(&rest).string);
    if (shown < argc) {
        struct text more = {0};
        text_printf(&more, "... (%lld more arguments)", (long long)(argc - shown));
        resp_put_bulk(out, text_span(&more));
        text_free(&more);
    }
}

static void keep_newest(struct pool *pool, size_t count)
{
    for (; pool->slowlog_length > count; pool->slowlog_length--) {
        struct entry *oldest = CONTAINER_OF(list_take(&pool->slowlog), struct entry, in_pool);
        text_free(&oldest->reply);
        free(oldest);
    }
}

void slowlog_record(const struct request *request, uint64_t nanoseconds)
{
    const struct client *client = request->client;
    struct pool *pool = client->pool;
    /* Waiting is a blocking command's job. And one stall makes thousands slow: the first tells the story. */
    if (request->command->kind == KIND_BLOCKING || client->phase == CLIENT_CLOSED ||
        (pool->slow_after > 0 && pool->slowlog_written_at == client->worker->now))
        return;
    pool->slowlog_written_at = client->worker->now;

    struct entry *entry = allocate_zeroed(1, sizeof *entry);
    entry->id = atomic_fetch_add(&next_id, 1);
    resp_put_header(&entry->reply, '*', 6);
    resp_put_header(&entry->reply, ':', entry->id);
    resp_put_header(&entry->reply, ':', time(NULL));
    resp_put_header(&entry->reply, ':', (int64_t)(nanoseconds / 1000));
    put_arguments(&entry->reply, request);
    resp_put_bulk(&entry->reply, span_of(conn_peer(&client->conn).string));
    resp_put_bulk(&entry->reply, span_of(client->name ? client->name : ""));
    list_append(&pool->slowlog, &entry->in_pool);
    pool->slowlog_length++;
    keep_newest(pool, pool->view->settings->slowlog.length);
}

struct query {
    struct survey survey;
    size_t most;
    struct entry *entries;
    size_t count;
};

static void copy_entries(struct survey *survey, struct pool *pool)
{
    struct query *query = CONTAINER_OF(survey, struct query, survey);
    query->entries = reallocate(query->entries, query->count + pool->slowlog_length, sizeof *query->entries);
    LIST_EACH (item, &pool->slowlog) {
        const struct entry *entry = CONTAINER_OF(item, struct entry, in_pool);
        struct entry *copy = &query->entries[query->count++];
        *copy = (struct entry){.id = entry->id};
        text_append(&copy->reply, text_span(&entry->reply));
    }
}

static void clear_entries(struct survey *survey, struct pool *pool)
{
    (void)survey;
    keep_newest(pool, 0);
}

static void finish_query(struct query *query, struct span reply)
{
    request_reply(query->survey.request, reply);
    for (size_t i = 0; i < query->count; i++)
        text_free(&query->entries[i].reply);
    free(query->entries);
    free(query);
}

static int newest_first(const void *a, const void *b)
{
    return ((const struct entry *)a)->id < ((const struct entry *)b)->id ? 1 : -1;
}

static void reply_with_entries(struct survey *survey)
{
    struct query *query = CONTAINER_OF(survey, struct query, survey);
    if (query->count)
        qsort(query->entries, query->count, sizeof *query->entries, newest_first);
    struct text *reply = worker_text(survey->request->client->worker);
    resp_put_header(reply, '*', (int64_t)LESSER(query->count, query->most));
    for (size_t i = 0; i < LESSER(query->count, query->most); i++)
        text_append(reply, text_span(&query->entries[i].reply));
    finish_query(query, text_span(reply));
}

static void reply_with_length(struct survey *survey)
{
    struct query *query = CONTAINER_OF(survey, struct query, survey);
    char length[RESP_HEADER_SIZE];
    finish_query(query, (struct span){length, resp_format_header(
                                                  length, ':', (int64_t)LESSER(query->count, query->most))});
}

static void reply_ok(struct survey *survey)
{
    finish_query(CONTAINER_OF(survey, struct query, survey), SPAN("+OK\r\n"));
}

static void start_query(struct request *request, struct survey survey, size_t most)
{
    if (!request_run_alone(request))
        return;
    struct query *query = allocate(sizeof *query);
    *query = (struct query){.survey = survey, .most = LESSER(most, request->view->settings->slowlog.length)};
    survey_start(&query->survey, request);
}

static void handle_get(struct request *request, const struct invocation *invocation)
{
    int64_t most = 10;
    if (invocation->argc > 3 ||
        (invocation->argc == 3 && (!span_to_integer(invocation->argv[2], &most) || most < -1)))
        request_fail(request, CAUSE_BAD_COMMAND, "ERR count should be greater than or equal to -1");
    else
        start_query(request, (struct survey){.on_pool = copy_entries, .on_done = reply_with_entries},
                    (size_t)most);
}

static void handle_len(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    start_query(request, (struct survey){.on_pool = copy_entries, .on_done = reply_with_length}, SIZE_MAX);
}

static void handle_reset(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    start_query(request, (struct survey){.on_pool = clear_entries, .on_done = reply_ok}, 0);
}

static void follow_settings(struct pool *pool, struct view *previous)
{
    if (!previous)
        list_init(&pool->slowlog);
    const struct config_pool *settings = pool->view->settings;
    pool->slow_after = settings->slowlog.length ? settings->slowlog.slower_than * (uint64_t)1000 : UINT64_MAX;
    keep_newest(pool, settings->slowlog.length);
}

static void forget_all(struct pool *pool)
{
    keep_newest(pool, 0);
}

const struct feature slowlog_feature = {
    .bindings =
        (const struct binding[]){
            {"slowlog|get", handle_get},
            {"slowlog|len", handle_len},
            {"slowlog|reset", handle_reset},
            {0},
        },
    .view_changed = follow_settings,
    .pool_closing = forget_all,
};
