/* Pools that use the same Redis server. Private to src/config. */
#pragma once

#include "config/config.h"

/* A pool that takes a server for its own, where a store keeps keys. As a cache it may flush them, and when
 * it reshards it moves them to its own new owners. */
struct trespass {
    const struct config_pool *pool, *store;
    const struct config_layout *layout; /* the pool's, or its rollout's */
    const struct config_node *node;     /* one of that layout's */
};

/* Finds the first trespass among the pools, if there is one. */
bool sharing_find_trespass(const struct config_pool *pools, size_t count, struct trespass *found);
