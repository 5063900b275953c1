/* Pools that use the same Redis server. Private to src/config. */
#pragma once

#include "config/config.h"

/* A pool that takes a server for its own, where another keeps keys. As a cache it may flush them, and when
 * it reshards it moves or deletes them as its own. */
struct trespass {
    const struct config_pool *pool, *victim;
    const struct config_layout *layout; /* the pool's, or its rollout's */
    const struct config_node *node;     /* one of that layout's */
};

/* Finds the first trespass on a pool in `victim_mode`, if there is one. */
bool sharing_find_trespass(const struct config_pool *pools, size_t count, enum pool_mode victim_mode,
                           struct trespass *found);
