/* A script under a `together` route may touch keys that it does not declare, so during a move it waits until
 * all the keys with that prefix have gone to their new node. So does a SORT for the keys that its patterns
 * name. */
#pragma once

#include "proxy/client.h"

/* True if the script may run, as far as this key's group goes. Otherwise it has parked the request. */
bool group_await(struct request *request, uint32_t database, struct span key);

/* The same for a pattern of a SORT of `key`. */
bool group_await_pattern(struct request *request, uint32_t database, struct span key, struct span pattern);

/* Forgets the groups of an earlier move. With `closing`, all. */
void groups_follow_view(struct pool *pool, bool closing);
