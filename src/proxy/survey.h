/* Answers a request from what every worker knows about the request's pool. */
#pragma once

#include "proxy/client.h"

/* The first member of a zeroed allocation that holds what is gathered. */
struct survey {
    /* On each worker's thread in turn. It must not touch the request. */
    void (*on_pool)(struct survey *survey, struct pool *pool);
    /* Back on the request's thread. It owns the request and the allocation. */
    void (*on_done)(struct survey *survey);
    struct request *request;
    uint32_t pool_id;
    struct visit visit;
};

void survey_start(struct survey *survey, struct request *request);
