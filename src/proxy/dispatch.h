/* From a framed command to its handler: the checks that Redis makes, in its order, then the barrier and the
 * gates. */
#pragma once

#include "proxy/request.h"

/* Once, before any worker starts. */
void dispatch_prepare(void);

/* For the command in worker->framed. */
void dispatch_command(struct client *client, struct bytes frame);

/* For a request that was parked. */
void dispatch_again(struct request *request);

/* Reads a frame that dispatch has accepted before. The result lives in the worker's scratch, as a handler's
 * does, so a handler that calls this loses its own. */
struct invocation invocation_of(struct worker *worker, const struct command *command, struct span frame);
