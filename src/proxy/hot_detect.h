/* Samples a pool's answered requests into its sketch. */
#pragma once

#include "proxy/client.h"

/* On average. The gaps are random, so that no rhythm in the traffic can hide a key. */
#define HOT_SAMPLE_GAP 64

/* A value this large is always weighed, since it may be too rare to be sampled. */
#define HOT_LARGE_SIZE (16 * KIB)

void hot_detect_examine(const struct request *request, struct span reply);

static inline void hot_detect(struct pool *pool, const struct request *request, struct span reply)
{
    if (UNLIKELY(--pool->until_sample == 0 || (request->bytes.span.length | reply.length) >= HOT_LARGE_SIZE))
        hot_detect_examine(request, reply);
}
