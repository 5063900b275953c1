#include "proxy/survey.h"

static void on_worker(struct visit *visit, struct worker *worker)
{
    struct survey *survey = CONTAINER_OF(visit, struct survey, visit);
    struct pool *pool = pool_find(worker, survey->pool_id);
    if (pool)
        survey->on_pool(survey, pool);
}

static void on_home(struct visit *visit)
{
    struct survey *survey = CONTAINER_OF(visit, struct survey, visit);
    worker_read_clock(survey->request->client->worker);
    survey->on_done(survey);
}

void survey_start(struct survey *survey, struct request *request)
{
    struct worker *worker = request->client->worker;
    survey->request = request;
    survey->pool_id = request->client->pool->id;
    survey->visit = (struct visit){.on_worker = on_worker, .on_done = on_home};
    workers_visit(worker->workers, &worker->mailbox, &survey->visit);
}
