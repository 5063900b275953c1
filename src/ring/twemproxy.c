/* twemproxy's two distributions, ketama and modula. */
#include "ring/points.h"
#include "ring/twemproxy_hash.h"

#define POINTS_PER_DIGEST 4
#define LONGEST_POINT_NAME 272

static int compare_shorter_first(const void *a, const void *b)
{
    size_t left = strlen(((const struct ring_member *)a)->name);
    size_t right = strlen(((const struct ring_member *)b)->name);
    return left == right ? ring_compare_names(a, b) : left < right ? -1 : 1;
}

static uint64_t hash(const struct ring *ring, struct span bytes)
{
    return (uint64_t)twemproxy_hash(&ring->spec, bytes) << 32;
}

static void describe(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                     struct text *out)
{
    (void)members;
    (void)count;
    text_printf(out, "%d %d %d", (int)spec->distribution, (int)spec->hash,
                spec->unsigned_bytes && twemproxy_hash_widens_bytes(spec->hash));
}

/* Each step must round to single precision, as in twemproxy: 25 equal servers get 39 digests, not 40. */
static size_t ketama_count(const struct ring *ring, uint32_t slot)
{
    volatile float digests = (float)((double)ring->weights[slot] / RING_WEIGHT_UNIT);
    digests /= (float)((double)ring->total_weight / RING_WEIGHT_UNIT);
    digests *= 160;
    digests /= POINTS_PER_DIGEST;
    digests *= (float)ring->count;
    return (size_t)digests * POINTS_PER_DIGEST;
}

static void ketama_fill(const struct ring *ring, const struct ring_member *member, uint32_t *points,
                        size_t count)
{
    (void)ring;
    struct text name = {0};
    for (size_t digest = 0; digest < count / POINTS_PER_DIGEST; digest++) {
        text_clear(&name);
        text_printf(&name, "%s-%zu", member->name, digest);
        twemproxy_md5((struct span){name.data, LESSER(name.length, LONGEST_POINT_NAME)},
                      &points[digest * POINTS_PER_DIGEST]);
    }
    text_free(&name);
}

static void ketama_build(struct ring *ring, const struct ring_member *members)
{
    points_build(ring, members, &(struct points_source){ketama_count, ketama_fill});
}

/* A member has a run of as many positions as its whole weight. The table holds where each run ends. */
static void modula_build(struct ring *ring, const struct ring_member *members)
{
    uint64_t *ends = ring_allocate_table(ring, ring->count * sizeof *ends);
    uint64_t end = 0;
    for (uint32_t slot = 0; slot < ring->count; slot++) {
        end += GREATER(1, members[slot].weight / RING_WEIGHT_UNIT);
        ends[slot] = end;
    }
}

static uint32_t modula_owner(const struct ring *ring, uint64_t key_hash)
{
    const uint64_t *ends = ring->table;
    uint64_t position = (key_hash >> 32) % ends[ring->count - 1];
    uint32_t slot = 0;
    for (uint32_t left = ring->count; left > 1; left -= left / 2)
        slot += ends[slot + left / 2 - 1] <= position ? left / 2 : 0;
    return slot;
}

const struct ring_method ring_ketama = {
    .compare = compare_shorter_first,
    .describe = describe,
    .build = ketama_build,
    .hash = hash,
    .owner = points_owner,
    .owners = points_owners,
    .add_shares = points_add_shares,
};

const struct ring_method ring_modula = {
    .compare = compare_shorter_first,
    .describe = describe,
    .build = modula_build,
    .hash = hash,
    .owner = modula_owner,
    .owners = rendezvous_after_owner,
};
