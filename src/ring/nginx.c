/* nginx's `hash ... consistent`: a chain of CRC-32 points from each member's address. With any other
 * number of points than nginx's it is pingora-ketama v2. */
#include "ring/points.h"

#include <arpa/inet.h>
#include <zlib.h>

#define NGINX_POINTS 160

static uint32_t crc_continue(uint32_t state, struct span bytes)
{
    return (uint32_t)crc32_z(state, (const Bytef *)bytes.data, bytes.length);
}

static uint64_t hash(const struct ring *ring, struct span bytes)
{
    (void)ring;
    return (uint64_t)crc_continue(0, bytes) << 32;
}

/* Appends the host, a zero byte and the port. nginx keeps IPv6 as typed; pingora normalises it. */
static void append_identity(const struct ring_spec *spec, const struct address *address, struct text *out)
{
    bool ipv6 = address->port && strchr(address->host, ':');
    if (ipv6 && spec->points == NGINX_POINTS)
        text_printf(out, "[%s]", address->host);
    else
        text_printf(out, "%s", (ipv6 ? address_canonical(address) : *address).host);
    text_append(out, SPAN("\0"));
    if (address->port)
        text_printf(out, "%u", address->port);
}

static void fill(const struct ring *ring, const struct ring_member *member, uint32_t *points, size_t count)
{
    struct text identity = {0};
    append_identity(&ring->spec, member->address, &identity);
    uint32_t stem = crc_continue(0, text_span(&identity));
    text_free(&identity);
    uint32_t point = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t previous = htole32(point);
        point = crc_continue(stem, (struct span){(const char *)&previous, sizeof previous});
        points[i] = point;
    }
}

static void build(struct ring *ring, const struct ring_member *members)
{
    points_build(ring, members, &(struct points_source){points_for_weight, fill});
}

/* Bytes that sort IPv4 first, then IPv6, each numerically, then all else. */
struct rank {
    uint8_t bytes[1 + sizeof(struct in6_addr)];
};

static struct rank rank_of(const struct address *address)
{
    struct rank rank = {{0}};
    if (inet_pton(AF_INET, address->host, rank.bytes + 1) != 1)
        rank.bytes[0] = inet_pton(AF_INET6, address->host, rank.bytes + 1) == 1 ? 1 : 2;
    return rank;
}

/* A contested point goes to the smallest address. */
static int compare_addresses(const void *a, const void *b)
{
    const struct address *left = ((const struct ring_member *)a)->address;
    const struct address *right = ((const struct ring_member *)b)->address;
    int order = memcmp(rank_of(left).bytes, rank_of(right).bytes, sizeof(struct rank));
    if (order == 0)
        order = strcmp(left->host, right->host);
    if (order == 0)
        order = left->port - right->port;
    return order ? order : ring_compare_names(a, b);
}

static void describe(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                     struct text *out)
{
    text_printf(out, "%u", spec->points);
    for (size_t i = 0; i < count; i++) {
        text_append(out, SPAN("\n"));
        append_identity(spec, members[i].address, out);
    }
}

const struct ring_method ring_nginx = {
    .compare = compare_addresses,
    .describe = describe,
    .build = build,
    .hash = hash,
    .owner = points_owner,
    .owners = points_owners,
    .add_shares = points_add_shares,
};
