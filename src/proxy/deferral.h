/* A client's window follows the size of its past replies, so replies that suddenly grow can be hundreds of
 * times too many. A shared link cannot wait for the client. Instead the replies to reads are dropped, and the
 * reads are sent again one at a time as the client catches up. */
#pragma once

#include "proxy/request.h"

/* A whole window of smaller replies does no harm. */
#define DEFERRAL_LEAST_REPLY (16 * KIB)

/* For request_finish, given a large reply or a request that runs alone. True if it has parked the request. */
bool deferral_takes(struct request *request);
