#include "admin/control.h"
#include "admin/status.h"
#include "admin/top.h"

static void on_reloaded(void *call, bool applied, const char *report)
{
    if (applied)
        control_answer(call, status_string(report));
    else
        control_refuse(call, "%s; the previous file stays in force", report);
}

static void run_reload(struct control_call *call)
{
    reload_request(call->fleet, on_reloaded, call);
}

static void on_status_report(struct report_request *request, const struct report *report)
{
    struct control_call *call = CONTAINER_OF(request, struct control_call, request);
    if (report)
        control_answer(call, status_of_daemon(report, STATUS_FOR_OWNER));
    else
        control_refuse(call, REPORT_MISSING);
}

static void run_status(struct control_call *call)
{
    call->request.on_report = on_status_report;
    reporter_request(call->control->reporter, &call->request);
}

static bool is_chosen(const struct fleet_pool *pool, const char *name)
{
    return !name || strcmp(pool->settings->name, name) == 0;
}

/* True after refusing the call, when `name` is given and is no pool's. */
static bool refuse_unknown_pool(struct control_call *call, const char *name)
{
    for (size_t i = 0; i < call->fleet->pool_count; i++)
        if (is_chosen(call->fleet->pools[i], name))
            return false;
    control_refuse(call, "the daemon has no pool '%s'", name);
    return true;
}

/* explain KEY [POOL] */
static void run_explain(struct control_call *call)
{
    if (refuse_unknown_pool(call, call->words[2]))
        return;
    json_t *routes = json_array();
    for (size_t i = 0; i < call->fleet->pool_count; i++)
        if (is_chosen(call->fleet->pools[i], call->words[2]))
            json_array_append_new(routes, status_of_key(call->fleet->pools[i], span_of(call->words[1])));
    control_answer(call, routes);
}

static void forget_in(struct control_call *call, struct fleet_pool *pool)
{
    struct text error = {0};
    if (reshard_forget(pool, call->words[1], &error)) {
        log_warning("node_forgotten", "pool %s: an operator gave up the keys on node %s",
                    pool->settings->name, call->words[1]);
        control_answer(call, status_string(pool->settings->name));
    } else {
        control_refuse(call, "%s", text_string(&error));
    }
    text_free(&error);
}

/* forget NODE [POOL] */
static void run_forget(struct control_call *call)
{
    if (refuse_unknown_pool(call, call->words[2]))
        return;
    struct fleet_pool *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < call->fleet->pool_count; i++) {
        struct fleet_pool *pool = call->fleet->pools[i];
        if (is_chosen(pool, call->words[2]) && fleet_pool_find_node(pool, call->words[1])) {
            found = pool;
            count++;
        }
    }
    if (!found)
        control_refuse(call, "the daemon has no node '%s'", call->words[1]);
    else if (count > 1)
        control_refuse(call, "several pools have a node '%s'; choose one with --pool", call->words[1]);
    else
        forget_in(call, found);
}

static void on_top_report(struct report_request *request, const struct report *report)
{
    struct control_call *call = CONTAINER_OF(request, struct control_call, request);
    if (report)
        control_answer(call, top_of_daemon(report, call->words[1]));
    else
        control_refuse(call, REPORT_MISSING);
}

/* top [POOL] */
static void run_top(struct control_call *call)
{
    if (refuse_unknown_pool(call, call->words[1]))
        return;
    call->request.on_report = on_top_report;
    reporter_request(call->control->reporter, &call->request);
}

static const struct {
    const char *name;
    size_t least_arguments, most_arguments;
    void (*run)(struct control_call *call);
} commands[] = {
    {"reload", 0, 0, run_reload},   {"status", 0, 0, run_status}, {"top", 0, 1, run_top},
    {"explain", 1, 2, run_explain}, {"forget", 1, 2, run_forget},
};

void control_run(struct control_call *call)
{
    size_t arguments = call->word_count - 1;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].name, call->words[0]) != 0)
            continue;
        if (arguments < commands[i].least_arguments || arguments > commands[i].most_arguments)
            control_refuse(call, "wrong number of arguments for '%s'", commands[i].name);
        else
            commands[i].run(call);
        return;
    }
    control_refuse(call, "ringway %s has no control command '%.40s'", RINGWAY_VERSION, call->words[0]);
}
