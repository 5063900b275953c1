/* The circle is cut into 2^bits equal arcs, and only each arc's owner is stored.
 *
 * Each member claims every arc once, in an order that is a permutation keyed by its name. Its j-th claim
 * enters the race for that arc (race.h) with the draw (j + phase) / 2^bits. The permutation runs both ways:
 * building goes from turn to arc and so visits only early claims; failover goes from arc to turn and so
 * ranks an arc's claimants with nothing stored. */
#include "ring/race.h"

#define LANES 4
#define NARROW_MEMBERS 256

/* Odd multipliers, and their inverses modulo 2^32. */
#define FIRST 0x9E3779B1U
#define SECOND 0x85EBCA6BU
#define THIRD 0xC2B2AE35U
#define FIRST_INVERSE 0x0E8B2F51U
#define SECOND_INVERSE 0xA5CB9243U
#define THIRD_INVERSE 0x7ED1B41DU

typedef uint32_t lanes __attribute__((vector_size(LANES * sizeof(uint32_t))));

enum key {
    KEY_FIRST,
    KEY_SECOND,
    KEY_THIRD,
    KEY_PHASE,
    KEY_COUNT
};

struct arcs {
    uint32_t bits;
    uint32_t mask;
    uint32_t fold;             /* at least half the bits, which makes x ^= x >> fold its own inverse */
    uint32_t *keys[KEY_COUNT]; /* each by slot, padded so that whole lanes can be read */
    uint16_t owners[];         /* bytes, up to NARROW_MEMBERS */
};

static uint32_t owner_of_arc(const struct ring *ring, size_t arc)
{
    const struct arcs *arcs = ring->table;
    return ring->count <= NARROW_MEMBERS ? ((const uint8_t *)arcs->owners)[arc] : arcs->owners[arc];
}

static void give_arc(const struct ring *ring, size_t arc, uint32_t slot)
{
    struct arcs *arcs = ring->table;
    if (ring->count <= NARROW_MEMBERS)
        ((uint8_t *)arcs->owners)[arc] = (uint8_t)slot;
    else
        arcs->owners[arc] = (uint16_t)slot;
}

static lanes keys_from(const struct arcs *arcs, enum key key, uint32_t slot)
{
    lanes keys;
    memcpy(&keys, &arcs->keys[key][slot], sizeof keys);
    return keys;
}

static lanes fold(const struct arcs *arcs, lanes value)
{
    value &= arcs->mask;
    return value ^ (value >> arcs->fold);
}

/* The draws with which the LANES members from `slot` on claim an arc. */
static inline lanes draws_for_arc(const struct arcs *arcs, uint32_t slot, uint32_t arc)
{
    lanes turn = fold(arcs, (arc ^ keys_from(arcs, KEY_FIRST, slot)) * FIRST);
    turn = fold(arcs, (turn ^ keys_from(arcs, KEY_SECOND, slot)) * SECOND);
    turn = fold(arcs, (turn ^ keys_from(arcs, KEY_THIRD, slot)) * THIRD);
    return turn << (32 - arcs->bits) | keys_from(arcs, KEY_PHASE, slot);
}

/* The arcs that one member claims in the LANES turns from `turn` on. */
static inline lanes arcs_for_turns(const struct arcs *arcs, uint32_t slot, uint32_t turn)
{
    lanes arc = turn + (lanes){0, 1, 2, 3};
    arc = fold(arcs, arc) * THIRD_INVERSE ^ arcs->keys[KEY_THIRD][slot];
    arc = fold(arcs, arc) * SECOND_INVERSE ^ arcs->keys[KEY_SECOND][slot];
    arc = fold(arcs, arc) * FIRST_INVERSE ^ arcs->keys[KEY_FIRST][slot];
    return arc & arcs->mask;
}

static struct race_entry claim_in_turn(const struct ring *ring, uint32_t slot, uint32_t turn)
{
    const struct arcs *arcs = ring->table;
    return race_enter(ring, slot, turn << (32 - arcs->bits) | arcs->keys[KEY_PHASE][slot]);
}

static void draw(const struct ring *ring, uint64_t arc, uint32_t first, uint32_t count, uint32_t *draws)
{
    const struct arcs arcs = *(const struct arcs *)ring->table; /* a copy, which `draws` cannot alias */
    for (uint32_t i = 0; i < count; i += LANES) {
        lanes drawn = draws_for_arc(&arcs, first + i, (uint32_t)arc);
        memcpy(&draws[i], &drawn, sizeof drawn);
    }
}

/* Claims are played in rounds, each up to a later time. Within a round they come member by member, so an
 * arc that was taken in this round can still change hands; one from an earlier round cannot. */
struct contest {
    uint64_t *taken;
    uint64_t *settled;
    uint32_t *next_turns;
    size_t free_arcs;
};

static bool has_bit(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> (index % 64) & 1;
}

static uint32_t first_turn_after(const struct ring *ring, uint32_t slot, struct race_entry deadline)
{
    uint32_t low = 0;
    uint32_t high = ring->spec.arcs;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (race_beats(claim_in_turn(ring, slot, middle), deadline))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void play_claim(const struct ring *ring, struct contest *contest, uint32_t slot, uint32_t turn,
                       uint32_t arc)
{
    if (has_bit(contest->taken, arc)) {
        uint32_t holder = owner_of_arc(ring, arc);
        struct race_entry held = race_enter(ring, holder, draws_for_arc(ring->table, holder, arc)[0]);
        if (race_beats(held, claim_in_turn(ring, slot, turn)))
            return;
    } else {
        contest->taken[arc / 64] |= (uint64_t)1 << (arc % 64);
        contest->free_arcs--;
    }
    give_arc(ring, arc, slot);
}

static void play_turns(const struct ring *ring, struct contest *contest, uint32_t slot, uint32_t end)
{
    const struct arcs arcs = *(const struct arcs *)ring->table;
    for (uint32_t turn = contest->next_turns[slot]; turn < end;) {
        /* Sifting a batch without branches first is faster: whether an arc is settled is unpredictable. */
        struct {
            uint32_t turn, arc;
        } open[256] = {{0}};
        size_t count = 0;
        for (size_t batch = 0; batch < COUNT_OF(open) / LANES && turn < end; batch++) {
            lanes claimed = arcs_for_turns(&arcs, slot, turn);
            for (size_t lane = 0; lane < LANES; lane++, turn++) {
                open[count].turn = turn;
                open[count].arc = claimed[lane];
                count += (turn < end) & !has_bit(contest->settled, claimed[lane]);
            }
        }
        for (size_t i = 0; i < count; i++)
            play_claim(ring, contest, slot, open[i].turn, open[i].arc);
    }
    contest->next_turns[slot] = end;
}

static void assign_arcs(const struct ring *ring)
{
    size_t words = (ring->spec.arcs + 63) / 64;
    struct contest contest = {
        .taken = allocate_zeroed(words, sizeof(uint64_t)),
        .settled = allocate_zeroed(words, sizeof(uint64_t)),
        .next_turns = allocate_zeroed(ring->count, sizeof(uint32_t)),
        .free_arcs = ring->spec.arcs,
    };
    struct race_entry deadline = {0};
    for (uint32_t slot = 0; slot < ring->count; slot++)
        deadline.weight = GREATER(deadline.weight, ring->weights[slot]);
    /* A round takes about a sixth of the free arcs. The step affects speed alone, never the result. */
    uint32_t step =
        1 + (uint32_t)(((uint64_t)deadline.weight << (RACE_FRACTION_BITS - 2)) / ring->total_weight);

    /* The last few arcs are cheaper to race one by one than to hit by chance. */
    while ((uint64_t)contest.free_arcs * ring->count > ring->spec.arcs) {
        deadline.distance += step;
        for (uint32_t slot = 0; slot < ring->count; slot++)
            play_turns(ring, &contest, slot, first_turn_after(ring, slot, deadline));
        memcpy(contest.settled, contest.taken, words * sizeof(uint64_t));
    }
    for (uint32_t arc = 0; arc < ring->spec.arcs; arc++) {
        uint32_t winner = 0;
        if (!has_bit(contest.taken, arc) && race_run(ring, draw, arc, &winner, 1))
            give_arc(ring, arc, winner);
    }
    free(contest.next_turns);
    free(contest.settled);
    free(contest.taken);
}

static void build(struct ring *ring, const struct ring_member *members)
{
    (void)members;
    size_t arc_count = ring->spec.arcs;
    REQUIRE(arc_count >= 4 && (arc_count & (arc_count - 1)) == 0);
    size_t owners_end = sizeof(struct arcs) + arc_count * (ring->count <= NARROW_MEMBERS ? 1 : 2);
    size_t padded = ring->count + LANES - 1;
    struct arcs *arcs = ring_allocate_table(ring, owners_end + KEY_COUNT * padded * sizeof(uint32_t));
    arcs->bits = (uint32_t)__builtin_ctz(ring->spec.arcs);
    arcs->mask = ring->spec.arcs - 1;
    arcs->fold = (arcs->bits + 1) / 2;
    for (size_t key = 0; key < KEY_COUNT; key++) {
        arcs->keys[key] = (uint32_t *)(void *)((char *)arcs + owners_end) + key * padded;
        for (uint32_t slot = 0; slot < ring->count; slot++) {
            uint32_t value = (uint32_t)(ring_mix(ring->seeds[slot] + (key + 1) * 0x9E3779B97F4A7C15) >> 32);
            arcs->keys[key][slot] = key == KEY_PHASE ? value >> arcs->bits : value;
        }
    }
    assign_arcs(ring);
}

static size_t arc_of(const struct ring *ring, uint64_t hash)
{
    return (size_t)(hash >> (64 - ((const struct arcs *)ring->table)->bits));
}

static uint32_t owner(const struct ring *ring, uint64_t hash)
{
    return owner_of_arc(ring, arc_of(ring, hash));
}

uint32_t arcs_owner_of(const struct ring *ring, struct span bytes)
{
    return owner(ring, XXH3_64bits(bytes.data, bytes.length));
}

static size_t owners(const struct ring *ring, uint64_t hash, uint32_t *slots, size_t most)
{
    return race_run(ring, draw, arc_of(ring, hash), slots, most);
}

static void add_shares(const struct ring *ring, double scale, double *shares)
{
    double each = scale / ring->spec.arcs;
    for (size_t arc = 0; arc < ring->spec.arcs; arc++)
        shares[ring->ids[owner_of_arc(ring, arc)]] += each;
}

static void describe(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                     struct text *out)
{
    (void)members;
    (void)count;
    text_printf(out, "%u", spec->arcs);
}

const struct ring_method ring_arcs = {
    .compare = ring_compare_names,
    .describe = describe,
    .only_weight_ratios_matter = true,
    .build = build,
    .hash = ring_hash_xxh3,
    .owner = owner,
    .owners = owners,
    .add_shares = add_shares,
};
