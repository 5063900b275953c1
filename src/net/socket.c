#include "net/socket.h"

#include <netinet/tcp.h>

/* A peer that vanished is noticed in a minute and a half, and NAT tables keep idle connections. */
#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 10
#define KEEPALIVE_PROBES 3

int socket_open(const struct endpoint *endpoint)
{
    return socket(endpoint->socket_address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

void socket_set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

void socket_tune(int fd)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static struct address address_of(int fd, bool peer)
{
    struct endpoint end = {.length = sizeof(end.socket_address)};
    struct sockaddr *into = (struct sockaddr *)&end.socket_address;
    if ((peer ? getpeername(fd, into, &end.length) : getsockname(fd, into, &end.length)) != 0)
        end.length = 0;
    return endpoint_address(&end);
}

struct address socket_local_address(int fd)
{
    return address_of(fd, false);
}

struct address socket_peer_address(int fd)
{
    return address_of(fd, true);
}
