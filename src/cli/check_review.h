/* What `ringway check` finds out about a pool. Main thread. */
#pragma once

#include "cli/offline.h"

/* Returns the pool's part of the JSON report, and appends to `warnings` a sentence for each unwise thing. */
json_t *check_review_pool(const struct config_pool *pool, json_t *warnings);
