/* The little that a pool's workers share about pub/sub: how many subscribers the nodes cannot see, and which
 * view each worker listens by. Each worker calls with its own seat. Messages never pass through here. */
#pragma once

#include "proxy/pubsub.h"

struct census_seat;

struct census_seat *census_join(uint32_t pool_id, uint64_t generation);

/* The worker must have no subscribers left. */
void census_leave(struct census_seat *seat);

/* The worker has every subscription that the view of this generation calls for. */
void census_report_listening(struct census_seat *seat, uint64_t generation);
bool census_all_listening(const struct census_seat *seat, uint64_t generation);

/* A node counts one subscriber for each worker. The rest are the surplus. */
void census_add_surplus(struct census_seat *seat, enum topic_kind kind, struct span name, int change);
int64_t census_surplus(const struct census_seat *seat, enum topic_kind kind, struct span name);
int64_t census_surplus_of_patterns(const struct census_seat *seat, struct span channel);
