/* Follows one Sentinel group. Every listed Sentinel is asked after each probe and whenever it announces a
 * promotion, and the answer with the highest epoch wins. Control thread only. */
#pragma once

#include "config/config.h"

struct fleet_pool;
struct sentinel;

/* Copies the settings. on_change runs whenever an answer below may have changed, never inside a call here. */
struct sentinel *sentinel_open(struct fleet_pool *pool, const struct config_sentinel *settings,
                               void (*on_change)(void *context), void *context);

/* Accepts NULL. */
void sentinel_close(struct sentinel *sentinel);

/* Asks again soon. Calling it often is harmless. */
void sentinel_hurry(struct sentinel *sentinel);

/* Both are NULL until a Sentinel has answered, and keep their last value while none does. */
const struct address *sentinel_primary(const struct sentinel *sentinel);
const struct config_addresses *sentinel_replicas(const struct sentinel *sentinel);

/* True until each Sentinel has answered or failed once. */
bool sentinel_is_asking(const struct sentinel *sentinel);

/* True from when a replica is chosen until it is promoted. The primary would lose a write taken meanwhile. */
bool sentinel_is_failing_over(const struct sentinel *sentinel);

/* Why there is no primary. */
const char *sentinel_fault(const struct sentinel *sentinel);
