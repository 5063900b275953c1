/* Waits for several calls made for one request, and keeps their replies until all are in. */
#pragma once

#include "proxy/request.h"

struct gather_part {
    struct call call;
    struct gather *gather;
    struct reply reply; /* reply.node is valid only while the request keeps its view */
};

struct gather {
    struct request *request;
    /* Owns the request from then. The gather and its replies are freed when it returns. */
    void (*on_done)(struct gather *gather);
    void *extra; /* the bytes that gather_new was asked for, uninitialised */
    size_t count;
    size_t waiting;
    struct gather_part parts[];
};

/* At least one call must follow, and at most `most`, before returning to the loop. */
struct gather *gather_new(struct request *request, size_t most, size_t extra_size,
                          void (*on_done)(struct gather *gather));

/* Adds a part for the command just written to the link. */
void gather_expect(struct gather *gather, struct link *link);

static inline void gather_send(struct gather *gather, struct link *link, struct bytes command)
{
    link_write(link, command);
    gather_expect(gather, link);
}

/* Sends a command to the primary of each member of the request's view, in their order. */
struct gather *gather_from_all(struct request *request, struct bytes command, size_t extra_size,
                               void (*on_done)(struct gather *gather));

/* NULL if no part got an error. */
const struct reply *gather_first_error(const struct gather *gather);

/* If a part got an error, finishes the request with the first such, or has a cache try it again, and returns
 * true. */
bool gather_relay_error(struct gather *gather);

/* The reply of a part if that is an integer, or else 0. */
int64_t gather_integer(const struct gather *gather, size_t part);

/* Ready-made on_done functions: the first error, or else the first reply, or the sum of the integers. */
void gather_finish_first(struct gather *gather);
void gather_finish_sum(struct gather *gather);
