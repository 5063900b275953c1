#include "config/reader.h"

#include <stdio.h>

/* The listeners on one port or path. */
struct listening {
    struct address address;
    size_t line;
    struct listening *next;
};

static struct address plain_form(const struct address *address)
{
    struct address plain = address_canonical(address);
    if (strcmp(plain.host, "localhost") == 0)
        plain = (struct address){"127.0.0.1", address->port};
    return plain;
}

struct address_text endpoint_key(const struct address *address)
{
    struct address plain = plain_form(address);
    return address_format(&plain);
}

static struct span port_or_path(const struct address *address)
{
    return address->port ? (struct span){(const char *)&address->port, sizeof(address->port)}
                         : span_of(address->host);
}

static bool is_wildcard_for(const struct address *wildcard, const struct address *other)
{
    return strcmp(wildcard->host, strchr(other->host, ':') ? "::" : "0.0.0.0") == 0;
}

bool reader_add_listener(struct reader *reader, const struct yaml_value *at, const struct address *address)
{
    struct address plain = plain_form(address);
    void **first = name_map_slot(&reader->listeners, port_or_path(&plain));
    for (const struct listening *other = *first; other; other = other->next)
        if (strcmp(other->address.host, plain.host) == 0 || is_wildcard_for(&other->address, &plain) ||
            is_wildcard_for(&plain, &other->address))
            return READER_FAIL(reader, at, "duplicate address: line %zu already listens on %s", other->line,
                               address_format(&other->address).string);
    struct listening *added = arena_allocate(&reader->listeners.arena, 1, sizeof(*added));
    *added = (struct listening){plain, at->line, *first};
    *first = added;
    return true;
}

bool reader_check_target(struct reader *reader, const struct yaml_value *at, const struct address *address)
{
    struct address plain = plain_form(address);
    const struct listening *own = name_map_get(&reader->listeners, port_or_path(&plain));
    for (; own; own = own->next)
        if (strcmp(own->address.host, plain.host) == 0 ||
            (is_wildcard_for(&own->address, &plain) && address_is_local(&plain)) ||
            (is_wildcard_for(&plain, &own->address) && address_is_local(&own->address)))
            return READER_FAIL(reader, at, "%s is the proxy's own listener, from line %zu",
                               address_format(address).string, own->line);
    return true;
}
