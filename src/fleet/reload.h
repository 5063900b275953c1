/* Loads the fleet file, at start-up and ever after: prepare on a thread, commit, then wait for the workers to
 * settle. One load runs at a time. Control thread only. */
#pragma once

#include "base/list.h"
#include "fleet/job.h"
#include "fleet/plan.h"
#include "fleet/watch.h"

struct fleet;

/* `report` says what changed, or why nothing did, and lives until the callback returns. */
typedef void reload_callback(void *context, bool applied, const char *report);

struct reloader {
    const char *path;
    struct watch watch;
    struct list waiting;      /* requests that came too late for the load that is running */
    struct list served;       /* requests that it will answer; empty when none is running */
    bool first;               /* it is the start-up */
    uint64_t applied, failed; /* since the start-up */
    struct text failure;      /* why the last one failed; empty if it did not */

    struct job job;
    const struct plan *previous; /* these three belong to the job's thread while it runs */
    struct plan *prepared;
    struct text report;
};

void reloader_open(struct fleet *fleet, const char *path);
void reloader_close(struct fleet *fleet);

/* Loads the file as it is now, or later. `on_done` may be NULL. It runs exactly once, and inside this call if
 * the fleet is stopping or no thread can be had. */
void reload_request(struct fleet *fleet, reload_callback *on_done, void *context);
