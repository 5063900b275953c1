#include "net/conn.h"

#include <arpa/inet.h>
#include <sys/un.h>

bool endpoint_from_literal(struct endpoint *endpoint, const struct address *address)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    struct address canonical = address_canonical(address);
    const void *chosen = NULL;
    if (address->port == 0) {
        memcpy(local.sun_path, address->host, strnlen(address->host, sizeof(local.sun_path) - 1));
        chosen = &local;
        endpoint->length = sizeof(local);
    } else if (inet_pton(AF_INET, canonical.host, &v4.sin_addr) == 1) {
        chosen = &v4;
        endpoint->length = sizeof(v4);
    } else if (inet_pton(AF_INET6, canonical.host, &v6.sin6_addr) == 1) {
        chosen = &v6;
        endpoint->length = sizeof(v6);
    } else {
        return false;
    }
    memset(&endpoint->socket_address, 0, sizeof(endpoint->socket_address));
    memcpy(&endpoint->socket_address, chosen, endpoint->length);
    return true;
}

bool endpoint_same_socket(const struct endpoint *a, const struct endpoint *b)
{
    return a->length == b->length && memcmp(&a->socket_address, &b->socket_address, a->length) == 0;
}

struct address endpoint_address(const struct endpoint *endpoint)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } as = {0};
    struct address address = {0};
    memcpy(&as, &endpoint->socket_address, LESSER(endpoint->length, sizeof(as)));
    if (as.any.ss_family == AF_UNIX) {
        memcpy(address.host, as.local.sun_path, sizeof(as.local.sun_path));
    } else if (as.any.ss_family == AF_INET) {
        inet_ntop(AF_INET, &as.v4.sin_addr, address.host, sizeof(address.host));
        address.port = ntohs(as.v4.sin_port);
    } else if (as.any.ss_family == AF_INET6) {
        inet_ntop(AF_INET6, &as.v6.sin6_addr, address.host, sizeof(address.host));
        address.port = ntohs(as.v6.sin6_port);
    }
    return address_canonical(&address);
}

struct address_text endpoint_format(const struct endpoint *endpoint)
{
    if (endpoint->length == 0)
        return (struct address_text){"unresolved"};
    struct address address = endpoint_address(endpoint);
    return address_format(&address);
}
