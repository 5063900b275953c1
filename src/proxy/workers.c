#include "proxy/workers.h"

#include "proxy/dispatch.h"
#include "proxy/hot_versions.h"
#include "proxy/worker.h"

#define MOST_WORKERS 1024

struct settle_waiter {
    struct list in_workers;
    uint64_t generation;
    void (*on_settled)(void *context);
    void *context;
};

struct workers {
    struct mailbox *control;
    struct workers_observer observer;

    /* A reload may add workers. One that asks for fewer only stops giving new clients to the last ones. */
    struct worker *members[MOST_WORKERS];
    atomic_uint count;

    uint64_t generation;
    uint64_t settled[MOST_WORKERS];
    struct list waiters;
    uint64_t hot_signature;

    atomic_uint visits;
    atomic_bool all_drained;
    bool stopping;
    bool exited;
    uint32_t drained;
    uint32_t deadline;
    struct visit drain;
    void (*on_stopped)(void *context);
    void *stop_context;
};

/* Between the control thread and one worker, either way. */
struct note {
    struct letter letter;
    struct workers *workers;
    uint32_t worker;
    uint64_t generation;
    struct snapshot *snapshot;
    uint32_t node_id;
};

static void send_note(struct mailbox *to, struct note note, void (*deliver)(struct letter *letter))
{
    struct note *copy = allocate(sizeof *copy);
    *copy = note;
    mailbox_post(to, &copy->letter, deliver);
}

static struct note open_note(struct letter *letter)
{
    struct note *posted = CONTAINER_OF(letter, struct note, letter);
    struct note note = *posted;
    free(posted);
    return note;
}

struct workers *workers_new(struct mailbox *control, struct workers_observer observer)
{
    struct workers *workers = allocate_zeroed(1, sizeof *workers);
    workers->control = control;
    workers->observer = observer;
    list_init(&workers->waiters);
    dispatch_prepare();
    return workers;
}

uint32_t workers_count(struct workers *workers)
{
    return atomic_load(&workers->count);
}

struct worker *workers_at(struct workers *workers, uint32_t index)
{
    return workers->members[index];
}

static void on_snapshot(struct letter *letter)
{
    struct note note = open_note(letter);
    worker_apply(note.workers->members[note.worker], note.snapshot, note.generation);
}

static void await_settling(struct workers *workers, void (*on_settled)(void *context), void *context)
{
    struct settle_waiter *waiter = allocate(sizeof *waiter);
    *waiter = (struct settle_waiter){
        .generation = workers->generation, .on_settled = on_settled, .context = context};
    list_append(&workers->waiters, &waiter->in_workers);
}

void workers_publish(struct workers *workers, struct snapshot *snapshot, void (*on_settled)(void *context),
                     void *context)
{
    workers->generation++;
    if (hot_versions_suspend(snapshot, &workers->hot_signature))
        await_settling(workers, hot_versions_resume, NULL);
    if (on_settled)
        await_settling(workers, on_settled, context);
    if (workers->exited)
        return;

    uint32_t count = workers_count(workers);
    for (; !workers->stopping && count < LESSER(snapshot->workers, MOST_WORKERS); count++)
        workers->members[count] = worker_start(workers, count);
    atomic_store(&workers->count, count);

    /* The first worker accepts, so it hears last: it never hands over a client of a pool still unknown. */
    while (count-- > 0) {
        struct note note = {.workers = workers,
                            .worker = count,
                            .generation = workers->generation,
                            .snapshot = snapshot_retain(snapshot)};
        send_note(&workers->members[count]->mailbox, note, on_snapshot);
    }
}

static void call_settled(struct workers *workers, uint64_t generation)
{
    while (!list_is_empty(&workers->waiters) &&
           CONTAINER_OF(workers->waiters.next, struct settle_waiter, in_workers)->generation <= generation) {
        struct settle_waiter *waiter =
            CONTAINER_OF(list_take(&workers->waiters), struct settle_waiter, in_workers);
        waiter->on_settled(waiter->context);
        free(waiter);
    }
}

static void on_worker_settled(struct letter *letter)
{
    struct note note = open_note(letter);
    struct workers *workers = note.workers;
    workers->settled[note.worker] = note.generation;
    uint64_t everywhere = note.generation;
    for (uint32_t i = 0; i < workers_count(workers); i++)
        everywhere = LESSER(everywhere, workers->settled[i]);
    call_settled(workers, everywhere);
}

void workers_report_settled(struct worker *worker)
{
    struct note note = {
        .workers = worker->workers, .worker = worker->index, .generation = worker->settled_generation};
    send_note(worker->workers->control, note, on_worker_settled);
}

static void on_trouble(struct letter *letter)
{
    struct note note = open_note(letter);
    note.workers->observer.on_node_trouble(note.workers->observer.context, note.node_id);
}

void workers_report_trouble(struct worker *worker, uint32_t node_id)
{
    struct note note = {.workers = worker->workers, .node_id = node_id};
    send_note(worker->workers->control, note, on_trouble);
}

static void on_last_letter(struct letter *letter)
{
    struct workers *workers = open_note(letter).workers;
    if (atomic_load(&workers->visits) > 0) {
        send_note(workers->control, (struct note){.workers = workers}, on_last_letter);
        return;
    }
    call_settled(workers, UINT64_MAX);
    void (*on_stopped)(void *context) = workers->on_stopped;
    void *context = workers->stop_context;
    free(workers);
    on_stopped(context);
}

static void on_exit_order(struct letter *letter)
{
    struct note note = open_note(letter);
    worker_exit(note.workers->members[note.worker]);
}

/* Visits hold the workers' mailboxes, so this goes round the control loop until none is under way. */
static void on_all_drained(struct letter *letter)
{
    struct workers *workers = open_note(letter).workers;
    atomic_store(&workers->all_drained, true);
    if (atomic_load(&workers->visits) > 0) {
        send_note(workers->control, (struct note){.workers = workers}, on_all_drained);
        return;
    }
    workers->exited = true;
    for (uint32_t i = 0; i < workers_count(workers); i++) {
        send_note(&workers->members[i]->mailbox, (struct note){.workers = workers, .worker = i},
                  on_exit_order);
        worker_join(workers->members[i]);
    }
    /* Behind whatever the workers posted last. */
    send_note(workers->control, (struct note){.workers = workers}, on_last_letter);
}

static void count_drained(struct workers *workers)
{
    /* One report from each worker, and one from the visit that told them. */
    if (++workers->drained > workers_count(workers))
        send_note(workers->control, (struct note){.workers = workers}, on_all_drained);
}

static void on_worker_drained(struct letter *letter)
{
    count_drained(open_note(letter).workers);
}

void workers_report_drained(struct worker *worker)
{
    send_note(worker->workers->control, (struct note){.workers = worker->workers}, on_worker_drained);
}

static void drain_worker(struct visit *visit, struct worker *worker)
{
    worker_drain(worker, visit->workers->deadline);
}

static void on_all_draining(struct visit *visit)
{
    count_drained(visit->workers);
}

void workers_stop(struct workers *workers, uint32_t deadline, void (*on_stopped)(void *context),
                  void *context)
{
    workers->stopping = true;
    workers->deadline = deadline;
    workers->on_stopped = on_stopped;
    workers->stop_context = context;
    /* In turn, so that the others hear of it after the last client that the first has handed them. */
    workers->drain = (struct visit){.on_worker = drain_worker, .on_done = on_all_draining};
    workers_visit(workers, workers->control, &workers->drain);
}

static void on_visit_home(struct letter *letter)
{
    struct visit *visit = CONTAINER_OF(letter, struct visit, letter);
    struct workers *workers = visit->workers;
    visit->on_done(visit);
    atomic_fetch_sub(&workers->visits, 1);
}

static void on_visit(struct letter *letter);

static void continue_visit(struct visit *visit)
{
    struct workers *workers = visit->workers;
    if (visit->next < workers_count(workers) && !atomic_load(&workers->all_drained))
        mailbox_post(&workers->members[visit->next]->mailbox, &visit->letter, on_visit);
    else
        mailbox_post(visit->home, &visit->letter, on_visit_home);
}

static void on_visit(struct letter *letter)
{
    struct visit *visit = CONTAINER_OF(letter, struct visit, letter);
    struct worker *worker = visit->workers->members[visit->next++];
    worker_read_clock(worker);
    visit->on_worker(visit, worker);
    continue_visit(visit);
}

void workers_visit(struct workers *workers, struct mailbox *home, struct visit *visit)
{
    atomic_fetch_add(&workers->visits, 1);
    visit->workers = workers;
    visit->home = home;
    visit->next = 0;
    continue_visit(visit);
}
