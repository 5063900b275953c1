/* The classic ring: points at the hash of NAME#0, NAME#1 and so on. */
#include "ring/points.h"

#define FNV_START 0x811C9DC5

static uint32_t fnv1a(uint32_t state, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        state = (state ^ (uint8_t)bytes.data[i]) * 0x01000193;
    return state;
}

static uint32_t fmix32(uint32_t value)
{
    value = (value ^ (value >> 16)) * 0x85EBCA6B;
    value = (value ^ (value >> 13)) * 0xC2B2AE35;
    return value ^ (value >> 16);
}

static uint64_t hash(const struct ring *ring, struct span bytes)
{
    (void)ring;
    return (uint64_t)fmix32(fnv1a(FNV_START, bytes)) << 32;
}

static void fill(const struct ring *ring, const struct ring_member *member, uint32_t *points, size_t count)
{
    (void)ring;
    /* A number's digits are those of a tenth of it and one more, so its hash continues from that one's. */
    uint32_t stem = fnv1a(fnv1a(FNV_START, span_of(member->name)), SPAN("#"));
    for (size_t i = 0; i < count; i++)
        points[i] = fnv1a(i < 10 ? stem : points[i / 10], (struct span){&"0123456789"[i % 10], 1});
    for (size_t i = 0; i < count; i++)
        points[i] = fmix32(points[i]);
}

static void build(struct ring *ring, const struct ring_member *members)
{
    points_build(ring, members, &(struct points_source){points_for_weight, fill});
}

static void describe(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                     struct text *out)
{
    (void)members;
    (void)count;
    text_printf(out, "%u", spec->points);
}

const struct ring_method ring_vnodes = {
    .compare = ring_compare_names,
    .describe = describe,
    .build = build,
    .hash = hash,
    .owner = points_owner,
    .owners = points_owners,
    .add_shares = points_add_shares,
};
