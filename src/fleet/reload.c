#include "fleet/reload.h"

#include "fleet/changes.h"
#include "fleet/fleet.h"

#define STOPPING "the proxy is stopping"

struct request_to_reload {
    struct list link;
    reload_callback *on_done;
    void *context;
};

static void begin(struct fleet *fleet);

static void answer(struct list *requests, bool applied, const char *report)
{
    for (struct list *item; (item = list_take(requests));) {
        struct request_to_reload *request = CONTAINER_OF(item, struct request_to_reload, link);
        if (request->on_done)
            request->on_done(request->context, applied, report);
        free(request);
    }
}

static void end(struct fleet *fleet, bool applied)
{
    struct reloader *reloader = &fleet->reloader;
    struct text report = reloader->report;
    reloader->report = (struct text){0};
    text_clear(&reloader->failure);
    if (!reloader->first && applied) {
        reloader->applied++;
        log_info("reloaded", "%s", text_string(&report));
    } else if (!reloader->first) {
        reloader->failed++;
        text_append(&reloader->failure, text_span(&report));
        log_error("reload_failed", "%s; the previous file stays in force", text_string(&report));
    }

    service_reloaded(&fleet->service, applied);

    struct list served;
    list_take_all(&served, &reloader->served);
    answer(&served, applied, text_string(&report));
    text_free(&report);
    begin(fleet);
}

static void on_settled(void *fleet)
{
    end(fleet, true);
}

static void prepare(struct job *job)
{
    struct reloader *reloader = CONTAINER_OF(job, struct reloader, job);
    reloader->prepared = plan_prepare(reloader->path, reloader->previous, &reloader->report);
    if (reloader->prepared)
        changes_describe(reloader->previous, reloader->prepared, &reloader->report);
}

static void fail(struct fleet *fleet, const char *cause)
{
    text_clear(&fleet->reloader.report);
    text_append(&fleet->reloader.report, span_of(cause));
    end(fleet, false);
}

static void commit(struct job *job)
{
    struct fleet *fleet = CONTAINER_OF(job, struct fleet, reloader.job);
    struct plan *plan = fleet->reloader.prepared;
    if (!plan) {
        end(fleet, false);
    } else if (fleet->stopping) {
        plan_free(plan);
        fail(fleet, STOPPING);
    } else {
        fleet_commit(fleet, plan);
        watch_enable(&fleet->reloader.watch, plan->config->watch);
        fleet_publish(fleet, on_settled, fleet);
    }
}

static void begin(struct fleet *fleet)
{
    struct reloader *reloader = &fleet->reloader;
    /* Once replaced, it could take a newly listed port from its successor. */
    if (fleet->stopping || fleet->service.phase == SERVICE_RETIRING)
        answer(&reloader->waiting, false, STOPPING);
    if (list_is_empty(&reloader->waiting) || !list_is_empty(&reloader->served))
        return;
    list_take_all(&reloader->served, &reloader->waiting);
    reloader->first = !fleet->plan;
    reloader->previous = fleet->plan;
    service_reloading(&fleet->service);
    watch_note_loading(&reloader->watch);
    if (!job_start(&reloader->job, &fleet->mailbox))
        fail(fleet, "cannot start a thread to read the file");
}

void reload_request(struct fleet *fleet, reload_callback *on_done, void *context)
{
    struct request_to_reload *request = allocate(sizeof *request);
    *request = (struct request_to_reload){.on_done = on_done, .context = context};
    list_append(&fleet->reloader.waiting, &request->link);
    begin(fleet);
}

static void on_file_changed(struct watch *watch)
{
    reload_request(CONTAINER_OF(watch, struct fleet, reloader.watch), NULL, NULL);
}

void reloader_open(struct fleet *fleet, const char *path)
{
    struct reloader *reloader = &fleet->reloader;
    *reloader = (struct reloader){.path = path, .job = {.work = prepare, .finish = commit}};
    list_init(&reloader->waiting);
    list_init(&reloader->served);
    watch_open(&reloader->watch, &fleet->loop, path, on_file_changed);
}

void reloader_close(struct fleet *fleet)
{
    answer(&fleet->reloader.served, false, STOPPING);
    answer(&fleet->reloader.waiting, false, STOPPING);
    text_free(&fleet->reloader.failure);
    watch_close(&fleet->reloader.watch);
}
