/* What listeners and connections both do to a descriptor. Private to net; any thread. */
#pragma once

#include "net/conn.h"

/* A non-blocking stream socket that exec closes, or -1 with errno. */
int socket_open(const struct endpoint *endpoint);

/* No-delay and keep-alive, for TCP. An accepted socket inherits them from its listener. */
void socket_tune(int fd);
void socket_set_option(int fd, int level, int name, int value);

/* All zero when the socket has no such address. */
struct address socket_local_address(int fd);
struct address socket_peer_address(int fd);
