#include "base/address.h"

#include "base/span.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>
#include <sys/un.h>

#define HOST_NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* An IP literal in its IPv6 form, so that two spellings of one address compare equal. */
static bool literal_of(const char *host, struct in6_addr *literal)
{
    *literal = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    return inet_pton(AF_INET, host, &literal->s6_addr[12]) == 1 || inet_pton(AF_INET6, host, literal) == 1;
}

static const char *parse_path(const char *written, struct address *address)
{
    if (strlen(written) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
        return "a unix socket's path holds at most 107 bytes";
    for (const char *at = written; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return "a unix socket's path cannot hold control characters";
    memcpy(address->host, written, strlen(written));
    return NULL;
}

static const char *check_host(const char *host, bool bracketed)
{
    struct in6_addr literal;
    if (bracketed)
        return inet_pton(AF_INET6, host, &literal) == 1 ? NULL : "the brackets hold no IPv6 address";
    if (strchr(host, ':'))
        return "expected one colon, as in host:6379; an IPv6 address goes in brackets, as in [::1]:6379";
    if (host[strspn(host, HOST_NAME_BYTES)])
        return "a host name holds only letters, digits, '.', '-' and '_'";
    /* A resolver would read 10.1 as 10.0.0.1, and 010.0.0.1 as octal. */
    if (!host[strspn(host, "0123456789.")] && !literal_of(host, &literal))
        return "an IPv4 address is four numbers from 0 to 255, with no leading zeros";
    return NULL;
}

const char *address_parse(const char *written, struct address *address)
{
    *address = (struct address){0};
    if (strstr(written, "://") || strncasecmp(written, "unix:/", strlen("unix:/")) == 0)
        return "expected host:port or a unix socket's path, not a URL";
    if (strchr(written, '/'))
        return parse_path(written, address);

    const char *colon = strrchr(written, ':');
    if (!colon || strchr(colon, ']'))
        return "expected host:port, or a unix socket's path with a '/' in it";
    int64_t port = 0;
    if (!span_to_integer(span_of(colon + 1), &port) || port < 1 || port > UINT16_MAX)
        return "the port must be a number from 1 to 65535";

    struct span host = {written, (size_t)(colon - written)};
    bool bracketed = host.length >= 2 && written[0] == '[' && colon[-1] == ']';
    if (bracketed)
        host = (struct span){written + 1, host.length - 2};
    if (host.length == 0)
        return "the host is missing; 0.0.0.0 stands for every interface";
    if (host.length >= sizeof(address->host))
        return "a host name holds at most 255 bytes";
    memcpy(address->host, host.data, host.length);
    address->port = (uint16_t)port;
    return check_host(address->host, bracketed);
}

struct address_text address_format(const struct address *address)
{
    struct address_text text;
    if (address->port == 0)
        (void)snprintf(text.string, sizeof(text.string), "%s", address->host);
    else if (strchr(address->host, ':'))
        (void)snprintf(text.string, sizeof(text.string), "[%s]:%u", address->host, address->port);
    else
        (void)snprintf(text.string, sizeof(text.string), "%s:%u", address->host, address->port);
    return text;
}

struct address address_canonical(const struct address *address)
{
    struct address canonical = *address;
    struct in6_addr literal;
    if (address->port == 0)
        return canonical;
    if (!literal_of(address->host, &literal)) {
        for (char *at = canonical.host; *at; at++)
            if (*at >= 'A' && *at <= 'Z')
                *at = (char)(*at - 'A' + 'a');
    } else if (IN6_IS_ADDR_V4MAPPED(&literal)) {
        inet_ntop(AF_INET, &literal.s6_addr[12], canonical.host, sizeof(canonical.host));
    } else {
        inet_ntop(AF_INET6, &literal, canonical.host, sizeof(canonical.host));
    }
    return canonical;
}

bool address_equals(const struct address *a, const struct address *b)
{
    return a->port == b->port && (strcmp(a->host, b->host) == 0 ||
                                  strcmp(address_canonical(a).host, address_canonical(b).host) == 0);
}

bool address_is_local(const struct address *address)
{
    struct in6_addr literal;
    if (address->port == 0 || strcasecmp(address->host, "localhost") == 0)
        return true;
    if (!literal_of(address->host, &literal))
        return false;
    return IN6_IS_ADDR_LOOPBACK(&literal) || (IN6_IS_ADDR_V4MAPPED(&literal) && literal.s6_addr[12] == 127);
}
