/* Moves the keys that no client touches. It runs on the first worker of the one proxy whose route says so. */
#pragma once

#include "proxy/pool.h"

struct sweep_progress {
    uint64_t move_id; /* 0 where no sweep has begun */
    uint64_t moved;
    uint64_t scanned;
    uint64_t total; /* the keys that the sources had at the start */
    bool done;
    char stall[256]; /* why some node makes no headway, or empty */
};

/* On the pool's worker. */
struct sweep_progress sweep_progress(const struct pool *pool);
