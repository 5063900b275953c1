#pragma once

#include "proxy/request.h"

/* False once it has rejected a MOVE or COPY that would leave a pool's only database. */
bool require_own_database(struct request *request, const struct invocation *invocation);
