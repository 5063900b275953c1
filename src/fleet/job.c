#include "fleet/job.h"

#include "base/core.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned working;
static bool abandoned;

static void deliver(struct letter *letter)
{
    struct job *job = CONTAINER_OF(letter, struct job, letter);
    pthread_join(job->thread, NULL);
    job->finish(job);
}

static void *run(void *argument)
{
    struct job *job = argument;
    job->work(job);
    pthread_mutex_lock(&lock);
    working--;
    if (abandoned)
        pthread_detach(pthread_self());
    else
        mailbox_post(job->mailbox, &job->letter, deliver);
    pthread_mutex_unlock(&lock);
    return NULL;
}

bool job_start(struct job *job, struct mailbox *control)
{
    job->mailbox = control;
    pthread_mutex_lock(&lock);
    bool started = !abandoned && pthread_create(&job->thread, NULL, run, job) == 0;
    working += started;
    pthread_mutex_unlock(&lock);
    return started;
}

bool job_abandon_all(void)
{
    pthread_mutex_lock(&lock);
    abandoned = true;
    bool any = working > 0;
    pthread_mutex_unlock(&lock);
    return any;
}
