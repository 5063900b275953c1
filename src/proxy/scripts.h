/* One Redis knows a script's digest after EVAL, and clients count on that: ioredis sends a script's text once
 * for each connection. So a worker remembers the latest texts, and loads one on another node just ahead of
 * the first EVALSHA that goes there. A script that is never called by digest is not spread. */
#pragma once

#include "proxy/pool.h"

/* Call before writing a command to a link, and outside any MULTI block. It ignores all but EVAL and EVALSHA.
 */
void scripts_precede(struct link *link, const struct command *command, struct span frame);

/* Loads the script on the link's node, if it is remembered and has not gone that way. */
void scripts_supply(struct link *link, struct span digest);

/* For every worker, after SCRIPT FLUSH. */
void scripts_invalidate(const struct pool *pool);

/* Frees what this worker remembers for the pool. */
void scripts_forget(struct pool *pool);
