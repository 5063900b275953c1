/* Commands on every key of the pool. */
#pragma once

#include "proxy/gather.h"

/* Takes an array of keys off the front of `rest`, appends those that the client may see, and counts them. */
size_t keyspace_copy_visible(const struct client *client, struct span *rest, struct text *out);

/* Sends each node `command`, then asks how many of its keys are the proxies' records: two parts for each
 * node. */
struct gather *keyspace_gather_with_records(struct request *request, struct link_kind kind,
                                            struct span command, size_t extra_size,
                                            void (*on_done)(struct gather *gather));
