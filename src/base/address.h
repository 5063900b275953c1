/* A socket address as a person wrote it. A plain value: any thread, copy freely. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ADDRESS_HOST_SIZE 256

struct address {
    char host[ADDRESS_HOST_SIZE]; /* a name, an IP literal without brackets, or a unix socket's path */
    uint16_t port;                /* 0 for a unix socket */
};

struct address_text {
    char string[ADDRESS_HOST_SIZE + 8];
};

/* Reads host:port, [v6]:port or a path. Returns NULL, or a static sentence saying what is wrong. */
const char *address_parse(const char *written, struct address *address);
struct address_text address_format(const struct address *address);

/* One spelling for each address: IP literals in their shortest form, host names in lower case. */
struct address address_canonical(const struct address *address);
bool address_equals(const struct address *a, const struct address *b);

/* True for a unix socket, a loopback literal and localhost. */
bool address_is_local(const struct address *address);
