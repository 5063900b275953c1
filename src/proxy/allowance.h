/* A count that all workers share for one pool, for limits.dedicated_connections. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allowance;

/* Gives every worker the same one for the same pool. */
struct allowance *allowance_open(uint32_t pool_id);
void allowance_close(struct allowance *allowance);

/* Takes all of `count`, or none if that would pass `limit`. */
bool allowance_take(struct allowance *allowance, size_t count, size_t limit);
void allowance_give_back(struct allowance *allowance);
