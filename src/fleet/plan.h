/* A fleet file together with everything it needs that can fail or take long: rings, listening sockets and
 * certificates. Putting a plan in force cannot fail. Immutable once prepared, so any thread may read it. */
#pragma once

#include "routing/snapshot.h"

struct pool_plan {
    const struct config_pool *settings;
    struct placement *placement;
    struct tls_context *listener_tls; /* each NULL for plain */
    struct tls_context *node_tls;
    struct listener **listeners;
    size_t listener_count;
    long predecessor; /* the index of the pool that this one continues in the previous plan, or -1 */
};

struct plan {
    struct config *config;
    uint32_t workers;        /* with `auto` resolved */
    struct pool_plan *pools; /* numbered as in `config` */
    size_t pool_count;
    struct listener *admin; /* each NULL unless the file names it */
    struct listener *control;
};

/* Blocks, so keep it off every loop. Shares what is unchanged with `previous`, which may be NULL. Returns
 * NULL with the cause in `error`, leaving nothing open. */
struct plan *plan_prepare(const char *path, const struct plan *previous, struct text *error);

/* Accepts NULL. */
void plan_free(struct plan *plan);

/* True when connections made to nodes under one pool's settings are good under the other's. */
bool plan_access_equals(const struct config_pool *a, const struct config_pool *b);

bool plan_sentinels_equal(const struct config_sentinel *a, const struct config_sentinel *b);
