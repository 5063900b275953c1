/* Finding a pool's users. Any thread may call. */
#pragma once

#include "config/config.h"

/* NULL if the pool has no such user. */
const struct config_user *config_user_named(const struct config_pool *pool, struct span name);
