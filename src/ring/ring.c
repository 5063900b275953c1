#include "ring/method.h"

int ring_compare_names(const void *a, const void *b)
{
    return strcmp(((const struct ring_member *)a)->name, ((const struct ring_member *)b)->name);
}

uint64_t ring_hash_xxh3(const struct ring *ring, struct span bytes)
{
    (void)ring;
    return XXH3_64bits(bytes.data, bytes.length);
}

void *ring_allocate_table(struct ring *ring, size_t size)
{
    ring->table = allocate_zeroed(1, size);
    ring->table_size = size;
    return ring->table;
}

static const struct ring_method *method_for(const struct ring_spec *spec, size_t count)
{
    static const struct ring_method *const methods[] = {
        [RING_ARCS] = &ring_arcs,        [RING_VNODES] = &ring_vnodes,         [RING_NGINX] = &ring_nginx,
        [RING_TWEMPROXY] = &ring_ketama, [RING_RENDEZVOUS] = &ring_rendezvous, [RING_JUMP] = &ring_jump,
        [RING_MODULO] = &ring_modulo,
    };
    /* A lone member owns everything under any algorithm, so take one that needs no table. */
    if (count == 1)
        return &ring_jump;
    if (spec->algorithm == RING_TWEMPROXY && spec->distribution == TWEMPROXY_MODULA)
        return &ring_modula;
    return methods[spec->algorithm];
}

/* Returns a copy of the members that have weight, in slot order, and updates the count. */
static struct ring_member *assign_slots(const struct ring_spec *spec, const struct ring_member *members,
                                        size_t *count)
{
    struct ring_member *slots = allocate_zeroed(*count, sizeof *slots);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        if (members[i].weight)
            slots[kept++] = members[i];
    }
    REQUIRE(kept > 0 && kept <= RING_MOST_MEMBERS);
    const struct ring_method *method = method_for(spec, kept);
    if (method->compare)
        qsort(slots, kept, sizeof *slots, method->compare);
    *count = kept;
    return slots;
}

static uint32_t common_divisor(const struct ring_member *members, size_t count)
{
    uint32_t divisor = members[0].weight;
    for (size_t i = 1; i < count; i++) {
        for (uint32_t other = members[i].weight; other;) {
            uint32_t remainder = divisor % other;
            divisor = other;
            other = remainder;
        }
    }
    return divisor;
}

static uint64_t fingerprint_slots(const struct ring_spec *spec, const struct ring_member *slots, size_t count)
{
    const struct ring_method *method = method_for(spec, count);
    struct text definition = {0};
    if (count > 1)
        text_printf(&definition, "%d %s ", (int)spec->algorithm, spec->hash_tag);
    if (method->describe)
        method->describe(spec, slots, count, &definition);
    uint32_t divisor = method->only_weight_ratios_matter ? common_divisor(slots, count) : 1;
    for (size_t i = 0; i < count; i++)
        text_printf(&definition, "\n%zu %s %u", strlen(slots[i].name), slots[i].name,
                    slots[i].weight / divisor);
    uint64_t fingerprint = ring_hash_xxh3(NULL, text_span(&definition));
    text_free(&definition);
    return fingerprint;
}

uint64_t ring_fingerprint_of(const struct ring_spec *spec, const struct ring_member *members, size_t count)
{
    struct ring_member *slots = assign_slots(spec, members, &count);
    uint64_t fingerprint = fingerprint_slots(spec, slots, count);
    free(slots);
    return fingerprint;
}

static struct ring *build_slots(const struct ring_spec *spec, const struct ring_member *slots, size_t count,
                                uint64_t fingerprint)
{
    struct ring *ring = allocate(sizeof *ring);
    *ring = (struct ring){
        .method = method_for(spec, count),
        .spec = *spec,
        .count = (uint32_t)count,
        .ids = allocate_zeroed(count, sizeof *ring->ids),
        .weights = allocate_zeroed(count, sizeof *ring->weights),
        .seeds = allocate_zeroed(count, sizeof *ring->seeds),
        .fingerprint = fingerprint,
    };
    atomic_init(&ring->references, 1);
    for (size_t slot = 0; slot < count; slot++) {
        ring->ids[slot] = slots[slot].id;
        ring->weights[slot] = slots[slot].weight;
        ring->seeds[slot] = ring_hash_xxh3(ring, span_of(slots[slot].name));
        ring->total_weight += slots[slot].weight;
    }
    if (ring->method->build)
        ring->method->build(ring, slots);
    return ring;
}

static bool has_ids(const struct ring *ring, const struct ring_member *slots, size_t count)
{
    bool same = ring->count == count;
    for (size_t slot = 0; same && slot < count; slot++)
        same = ring->ids[slot] == slots[slot].id;
    return same;
}

struct ring *ring_build_or_share(const struct ring_spec *spec, const struct ring_member *members,
                                 size_t count, struct ring *const *known, size_t known_count)
{
    struct ring_member *slots = assign_slots(spec, members, &count);
    uint64_t fingerprint = fingerprint_slots(spec, slots, count);
    struct ring *ring = NULL;
    for (size_t i = 0; !ring && i < known_count; i++)
        if (known[i]->fingerprint == fingerprint && has_ids(known[i], slots, count))
            ring = known[i];
    if (ring)
        atomic_fetch_add(&ring->references, 1);
    else
        ring = build_slots(spec, slots, count, fingerprint);
    free(slots);
    return ring;
}

struct ring *ring_build(const struct ring_spec *spec, const struct ring_member *members, size_t count)
{
    return ring_build_or_share(spec, members, count, NULL, 0);
}

void ring_free(struct ring *ring)
{
    if (atomic_fetch_sub(&ring->references, 1) > 1)
        return;
    free(ring->table);
    free(ring->seeds);
    free(ring->weights);
    free(ring->ids);
    free(ring);
}

uint32_t ring_owner(const struct ring *ring, struct span hashed_part)
{
    if (LIKELY(ring->method == &ring_arcs))
        return ring->ids[arcs_owner_of(ring, hashed_part)];
    return ring_owner_at(ring, ring->method->hash(ring, hashed_part));
}

uint32_t ring_owner_at(const struct ring *ring, uint64_t position)
{
    return ring->ids[ring->method->owner(ring, position)];
}

size_t ring_owners(const struct ring *ring, struct span hashed_part, uint32_t *owners, size_t most)
{
    if (most == 0)
        return 0;
    uint64_t hash = ring->method->hash(ring, hashed_part);
    size_t found = ring->method->owners(ring, hash, owners, LESSER(most, ring->count));
    for (size_t i = 0; i < found; i++)
        owners[i] = ring->ids[owners[i]];
    return found;
}

size_t ring_member_count(const struct ring *ring)
{
    return ring->count;
}

void ring_add_fair_shares(const struct ring *ring, double scale, double *shares)
{
    for (uint32_t slot = 0; slot < ring->count; slot++)
        shares[ring->ids[slot]] += scale * ring->weights[slot] / (double)ring->total_weight;
}

void ring_add_shares(const struct ring *ring, double scale, double *shares)
{
    if (ring->method->add_shares)
        ring->method->add_shares(ring, scale, shares);
    else
        ring_add_fair_shares(ring, scale, shares);
}

uint64_t ring_fingerprint(const struct ring *ring)
{
    return ring->fingerprint;
}

size_t ring_memory(const struct ring *ring)
{
    size_t each = sizeof *ring->ids + sizeof *ring->weights + sizeof *ring->seeds;
    return sizeof *ring + ring->count * each + ring->table_size;
}
