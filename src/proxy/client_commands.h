/* CLIENT and its subcommands. They cover the proxy's own clients in one pool, on every worker. */
#pragma once

#include "proxy/client.h"

/* True on success. Otherwise it has finished the request with Redis's error. */
bool client_set_name(struct request *request, struct span name);

/* Appends the client's line of CLIENT LIST. */
void client_describe(const struct client *client, struct text *out);
