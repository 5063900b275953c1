/* The pool's slowest recent requests, timed from read to reply. Each worker keeps its own; SLOWLOG merges
 * them. */
#pragma once

#include "proxy/request.h"

/* For a request that is finishing and took at least slowlog.slower_than. */
void slowlog_record(const struct request *request, uint64_t nanoseconds);
