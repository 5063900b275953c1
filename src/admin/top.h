/* Hot keys, for `ringway top` and for metrics. Key names can be secrets: top_of_daemon is for the control
 * socket alone. Control thread only. */
#pragma once

#include "admin/exposition.h"
#include "admin/report.h"

#include <jansson.h>

/* Returns a new reference. `only_pool` may be NULL. */
json_t *top_of_daemon(const struct report *report, const char *only_pool);

/* Names keys only where the pool has hot_keys.expose_names. */
void top_put_metrics(struct exposition *out, const struct pool_report *pool);
