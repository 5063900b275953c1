#include "ring/points.h"

#define POINTS_PER_BUCKET 8
#define RADIX_BITS 11

struct __attribute__((packed)) point {
    uint32_t value;
    uint16_t slot;
};

struct points {
    uint32_t count;
    uint32_t members; /* those with a point */
    uint32_t bucket_count;
    struct point *sorted; /* followed by a sentinel at the top of the circle, a copy of the lowest point */
    uint32_t buckets[];   /* for each equal part of the circle, the first point at or after its start */
};

size_t points_for_weight(const struct ring *ring, uint32_t slot)
{
    uint64_t scaled = (uint64_t)ring->spec.points * ring->weights[slot];
    return (size_t)GREATER(1, (scaled + RING_WEIGHT_UNIT / 2) / RING_WEIGHT_UNIT);
}

/* Stable, so that of two equal points the lower slot's stays first on every machine. */
static void sort_by_digit(const struct point *from, struct point *to, size_t count, unsigned shift)
{
    enum {
        DIGITS = 1 << RADIX_BITS
    };
    uint32_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].value >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].value >> shift) % DIGITS]++] = from[i];
}

static uint32_t bucket_of(const struct points *points, uint32_t value)
{
    return (uint32_t)((uint64_t)value * points->bucket_count >> 32);
}

void points_build(struct ring *ring, const struct ring_member *members, const struct points_source *source)
{
    size_t count = 0;
    for (uint32_t slot = 0; slot < ring->count; slot++)
        count += source->count(ring, slot);
    REQUIRE(count > 0 && count < UINT32_MAX);

    size_t bucket_count = count / POINTS_PER_BUCKET + 1;
    struct points *points = ring_allocate_table(ring, sizeof *points + bucket_count * sizeof(uint32_t) +
                                                          (count + 1) * sizeof(struct point));
    points->bucket_count = (uint32_t)bucket_count;
    points->sorted = (struct point *)&points->buckets[bucket_count];

    struct point *unsorted = allocate_zeroed(count, sizeof *unsorted);
    for (uint32_t slot = 0; slot < ring->count; slot++) {
        size_t own = source->count(ring, slot);
        if (own == 0)
            continue;
        uint32_t *values = allocate_zeroed(own, sizeof *values);
        source->fill(ring, &members[slot], values, own);
        for (size_t i = 0; i < own; i++)
            unsorted[points->count++] = (struct point){values[i], (uint16_t)slot};
        points->members++;
        free(values);
    }
    sort_by_digit(unsorted, points->sorted, count, 0);
    sort_by_digit(points->sorted, unsorted, count, RADIX_BITS);
    sort_by_digit(unsorted, points->sorted, count, 2 * RADIX_BITS);
    free(unsorted);
    points->sorted[count] = (struct point){UINT32_MAX, points->sorted[0].slot};

    uint32_t bucket = 0;
    for (uint32_t i = 0; i <= count; i++) {
        while (bucket <= bucket_of(points, points->sorted[i].value))
            points->buckets[bucket++] = i;
    }
}

static const struct point *find(const struct points *points, uint64_t hash)
{
    uint32_t value = (uint32_t)(hash >> 32);
    const struct point *point = &points->sorted[points->buckets[bucket_of(points, value)]];
    while (point->value < value)
        point++;
    return point;
}

uint32_t points_owner(const struct ring *ring, uint64_t hash)
{
    return find(ring->table, hash)->slot;
}

size_t points_owners(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most)
{
    const struct points *points = ring->table;
    uint8_t seen[RING_MOST_MEMBERS / 8 + 1];
    memset(seen, 0, ring->count / 8 + 1);
    size_t found = 0;
    for (const struct point *point = find(points, hash); found < LESSER(most, points->members); point++) {
        if (point == &points->sorted[points->count])
            point = points->sorted;
        uint8_t bit = (uint8_t)(1U << point->slot % 8);
        if (!(seen[point->slot / 8] & bit))
            slots[found++] = point->slot;
        seen[point->slot / 8] |= bit;
    }
    return found;
}

void points_add_shares(const struct ring *ring, double scale, double *shares)
{
    const struct points *points = ring->table;
    /* twemproxy's crc32 yields 15 bits, so it reaches only the very start of the circle. */
    bool short_hash = ring->spec.algorithm == RING_TWEMPROXY && ring->spec.hash == TWEMPROXY_CRC32;
    uint64_t range = (uint64_t)1 << (short_hash ? 15 : 32);
    uint64_t start = 0;
    for (uint32_t i = 0; i <= points->count; i++) {
        uint64_t end = LESSER((uint64_t)points->sorted[i].value + 1, range);
        shares[ring->ids[points->sorted[i].slot]] += scale * (double)(end - start) / (double)range;
        start = end;
    }
}
