/* Blocking commands. None of them blocks on a node: each is tried inside a MULTI block, where it answers at
 * once. If that finds nothing, the request is parked until the lookout calls it, and is then dispatched
 * afresh, gates and all. So a waiter holds no link and no view, and every try is an ordinary write. */
#pragma once

#include "proxy/request.h"

/* For client.c, as a request finishes while client->waiter is set. */
void blocking_forget(struct client *client);
