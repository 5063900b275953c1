/* CLIENT LIST and CLIENT KILL: both pick out clients by the same filters. */
#include "proxy/client_commands.h"
#include "proxy/dispatch.h"
#include "proxy/feature.h"
#include "proxy/survey.h"

enum client_type {
    TYPE_ANY,
    TYPE_NORMAL,
    TYPE_PUBSUB,
    TYPE_REPLICATION
};

struct search {
    struct survey survey;
    bool kills;
    bool by_address_alone; /* CLIENT KILL's first form, which answers OK or an error */
    uint64_t asker;
    bool skips_asker;
    enum client_type type;
    int64_t least_age;
    struct span address, local_address, user; /* in the request's own copy of its frame */
    size_t found;
    struct text lines;
    size_t id_count;
    int64_t ids[];
};

static bool fits(struct span wanted, const char *actual)
{
    return !wanted.data || span_equals(wanted, span_of(actual));
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool matches(const struct search *search, const struct client *client)
{
    int64_t id = (int64_t)client->id;
    int64_t age = (int64_t)((client->worker->now - client->created_at) / MILLISECONDS(1000));
    return client->phase != CLIENT_CLOSED && !(search->skips_asker && client->id == search->asker) &&
           (search->id_count == 0 || bsearch(&id, search->ids, search->id_count, sizeof id, compare_ids)) &&
           (search->type == TYPE_ANY || search->type == (client->subscriber ? TYPE_PUBSUB : TYPE_NORMAL)) &&
           age >= search->least_age && fits(search->user, client_user_name(client)) &&
           (!search->address.data || fits(search->address, conn_peer(&client->conn).string)) &&
           (!search->local_address.data || fits(search->local_address, conn_local(&client->conn).string));
}

static void search_pool(struct survey *survey, struct pool *pool)
{
    struct search *search = CONTAINER_OF(survey, struct search, survey);
    LIST_EACH (item, &pool->clients) {
        struct client *client = CONTAINER_OF(item, struct client, in_pool);
        if (!matches(search, client))
            continue;
        search->found++;
        if (!search->kills)
            client_describe(client, &search->lines);
        else if (client->id == search->asker)
            client_close_after_replies(client, CLOSE_KILLED);
        else
            client_close(client, CLOSE_KILLED);
    }
}

static void reply(struct survey *survey)
{
    struct search *search = CONTAINER_OF(survey, struct search, survey);
    if (!search->kills)
        request_reply_verbatim(survey->request, text_span(&search->lines));
    else if (!search->by_address_alone)
        request_reply_integer(survey->request, (int64_t)search->found);
    else
        request_reply(survey->request, search->found ? SPAN("+OK\r\n") : SPAN("-ERR No such client\r\n"));
    text_free(&search->lines);
    free(search);
}

static const char *read_type(struct search *search, struct span name)
{
    if (span_is_option(name, "normal"))
        search->type = TYPE_NORMAL;
    else if (span_is_option(name, "pubsub"))
        search->type = TYPE_PUBSUB;
    else if (span_is_option(name, "master") || span_is_option(name, "replica") ||
             span_is_option(name, "slave"))
        search->type = TYPE_REPLICATION;
    else
        text_printf(&search->lines, "ERR Unknown client type '%.*s'", (int)LESSER(name.length, 128),
                    name.data);
    return search->lines.data;
}

static const char *read_id(struct search *search, struct span written)
{
    int64_t *id = &search->ids[search->id_count++];
    if (span_to_integer(written, id) && (*id > 0 || !search->kills))
        return NULL;
    return search->kills ? "ERR client-id should be greater than 0" : "ERR Invalid client ID";
}

static const char *read_filter(struct search *search, struct span name, struct span value)
{
    if (span_is_option(name, "id"))
        return read_id(search, value);
    if (span_is_option(name, "type"))
        return read_type(search, value);
    if (span_is_option(name, "maxage"))
        return span_to_integer(value, &search->least_age) ? NULL
                                                          : "ERR maxage is not an integer or out of range";

    if (span_is_option(name, "addr"))
        search->address = value;
    else if (span_is_option(name, "laddr"))
        search->local_address = value;
    else if (span_is_option(name, "user"))
        search->user = value;
    else if (span_is_option(name, "skipme") && (span_is_option(value, "yes") || span_is_option(value, "no")))
        search->skips_asker = span_is_option(value, "yes");
    else
        return "ERR syntax error";
    return NULL;
}

static const char *read_filters(struct search *search, size_t argc, const struct span *argv)
{
    const char *error = NULL;
    if (search->kills && argc == 3) {
        search->by_address_alone = true;
        search->skips_asker = false;
        search->address = argv[2];
    } else if (!search->kills && argc > 3 && span_is_option(argv[2], "id")) {
        for (size_t i = 3; i < argc && !error; i++)
            error = read_id(search, argv[i]);
    } else {
        for (size_t i = 2; i < argc && !error; i += 2)
            error = i + 1 < argc ? read_filter(search, argv[i], argv[i + 1]) : "ERR syntax error";
    }
    qsort(search->ids, search->id_count, sizeof search->ids[0], compare_ids);
    return error;
}

static void start_search(struct request *request, bool kills)
{
    if (!request_run_alone(request))
        return;
    struct invocation own = invocation_of(request->client->worker, request->command, request->bytes.span);
    struct search *search = allocate_zeroed(1, sizeof *search + own.argc * sizeof search->ids[0]);
    search->survey = (struct survey){.on_pool = search_pool, .on_done = reply};
    search->kills = kills;
    search->skips_asker = kills;
    search->asker = request->client->id;
    const char *error = read_filters(search, own.argc, own.argv);
    if (error) {
        request_fail(request, CAUSE_BAD_COMMAND, "%s", error);
        text_free(&search->lines);
        free(search);
        return;
    }
    survey_start(&search->survey, request);
}

static void handle_list(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    start_search(request, false);
}

static void handle_kill(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    start_search(request, true);
}

const struct feature client_search_feature = {
    .bindings = (const struct binding[]){{"client|kill", handle_kill}, {"client|list", handle_list}, {0}},
};
