/* MGET, MSET, DEL, UNLINK, EXISTS and TOUCH: one request for each node, and one reply made of theirs. */
#pragma once

#include "proxy/request.h"

void split_by_keys(struct request *request, const struct invocation *invocation);
