/* A client's socket, plain or TLS. Any failure ends the program: a broken run has no figures. */
#pragma once

#include "workload.h"

#include <openssl/ssl.h>

struct channel {
    int socket;
    SSL *tls;
};

/* Blocks until connected. So do reads and writes, for a bounded time, until channel_stop_blocking. */
void channel_open(struct channel *channel, const struct workload *workload);
void channel_stop_blocking(struct channel *channel);
void channel_close(struct channel *channel);

/* These return 0 when the socket is not ready. */
size_t channel_read(struct channel *channel, char *into, size_t room);
size_t channel_write(struct channel *channel, struct span bytes);
