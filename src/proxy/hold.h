/* Requests that wait for the pool's next view: because a key is held, or to try again after a node failed. */
#pragma once

#include "proxy/client.h"

/* Parks the request until the view changes. If the request timeout passes first, it fails. */
void hold_until_next_view(struct request *request);

/* For a reply that reports a failure or an error. True if that is safe to try again in a cache, and then this
 * has taken the request over. Pass `ran_elsewhere` when other nodes may have run a part of it. */
bool hold_for_retry(struct request *request, const struct reply *reply, bool ran_elsewhere);

/* For a gate: rejects a request with an error frame, and ends the transaction if it is an EXEC. */
void hold_refuse(struct request *request, enum error_cause cause, struct span error);
