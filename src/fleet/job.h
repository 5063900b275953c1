/* Blocking work, each piece on a thread of its own. libuv's pool will not do: a few stuck look-ups fill it,
 * and the process cannot exit until they end. Control thread only, except where said. */
#pragma once

#include "base/mailbox.h"

#include <stdbool.h>

/* Embed one in the work's data, which must live until `finish`. */
struct job {
    void (*work)(struct job *job);   /* on the new thread */
    void (*finish)(struct job *job); /* afterwards, on the control thread */
    struct letter letter;
    struct mailbox *mailbox;
    pthread_t thread;
};

/* False when no thread could be started; neither function runs then. */
bool job_start(struct job *job, struct mailbox *control);

/* Call before closing the mailbox: jobs that are still working never finish. True if there are any, and then
 * the process must leave by _exit, since exit handlers would free what those threads use. */
bool job_abandon_all(void);
