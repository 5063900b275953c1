/* Who a client is. */
#pragma once

#include "proxy/client.h"

/* Back to how a new connection starts. */
void auth_log_out(struct client *client);

/* True on success. Otherwise it has finished the request with Redis's error. */
bool auth_log_in(struct request *request, struct span user, struct span password);

/* Finds the client's user in the pool's new settings, while the old ones still exist. */
void auth_follow_settings(struct client *client);
