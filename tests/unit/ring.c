/* What each algorithm promises: balance, movement, order and failover. */
#include "support/ring_fixture.h"

#include "ring/prefixes.h"
#include "ring/race.h"

#include <math.h>
#include <stdio.h>

#define KEYS 20000

static const struct ring_spec arcs = {.algorithm = RING_ARCS, .arcs = 65536};
static const struct ring_spec vnodes = {.algorithm = RING_VNODES, .points = 160};
static const struct ring_spec nginx = {.algorithm = RING_NGINX, .points = 160};
static const struct ring_spec ketama = {.algorithm = RING_TWEMPROXY, .hash = TWEMPROXY_MURMUR};
static const struct ring_spec modula = {
    .algorithm = RING_TWEMPROXY, .hash = TWEMPROXY_MURMUR, .distribution = TWEMPROXY_MODULA};
static const struct ring_spec rendezvous = {.algorithm = RING_RENDEZVOUS};
static const struct ring_spec jump = {.algorithm = RING_JUMP};
static const struct ring_spec modulo = {.algorithm = RING_MODULO};

static const struct ring_spec *const all[] = {&arcs,   &vnodes, &nginx, &rendezvous,
                                              &ketama, &modula, &jump,  &modulo};
#define CONSISTENT 4 /* the first of `all`: a change to one member moves keys only to or from it */
#define ORDERLESS 6

static const double *shares_of(const struct ring_spec *spec, const struct ring_member *members, size_t count)
{
    static double shares[ROSTER_MOST];
    memset(shares, 0, sizeof shares);
    struct ring *ring = ring_build(spec, members, count);
    ring_add_shares(ring, 1, shares);
    ring_free(ring);
    return shares;
}

static double peak_load(const struct ring_spec *spec, size_t count)
{
    const double *shares = shares_of(spec, roster_members(), count);
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, shares[i] * (double)count);
    return peak;
}

static struct ring_member *unequal_members(size_t count)
{
    struct ring_member *members = roster_members();
    for (size_t i = 0; i < count; i++)
        members[i].weight = RING_WEIGHT_UNIT * (1 + (uint32_t)(i * 7 % 4));
    return members;
}

struct movement {
    double moved;
    size_t between_others;
};

/* Frees both rings. */
static struct movement compare(struct ring *before, struct ring *after, uint32_t changed, unsigned keys)
{
    struct movement movement = {0};
    for (unsigned i = 0; i < keys; i++) {
        struct span key = numbered_key("user:", i);
        uint32_t from = ring_owner(before, key);
        uint32_t to = ring_owner(after, key);
        movement.moved += from != to ? 1.0 / keys : 0;
        movement.between_others += from != to && from != changed && to != changed;
    }
    ring_free(before);
    ring_free(after);
    return movement;
}

static struct movement grow_from_8_to_9(const struct ring_spec *spec)
{
    struct ring_member *members = roster_members();
    return compare(ring_build(spec, members, 8), ring_build(spec, members, 9), 8, 200000);
}

static void arcs_are_balanced(void **state)
{
    (void)state;
    assert_near(peak_load(&arcs, 12), 1, 0.04);
    assert_near(peak_load(&arcs, 100), 1, 0.15);
    assert_near(peak_load(&(struct ring_spec){.arcs = 1 << 20}, 2048), 1, 0.15);
}

static void arcs_follow_weights(void **state)
{
    (void)state;
    struct ring_member *members = roster_members();
    members[0].weight = members[1].weight = 4 * RING_WEIGHT_UNIT;
    const double *shares = shares_of(&arcs, members, 4);
    for (size_t i = 0; i < 4; i++)
        assert_near(shares[i], i < 2 ? 0.4 : 0.1, 0.005);

    members[0].weight = 99 * RING_WEIGHT_UNIT;
    members[1].weight = RING_WEIGHT_UNIT / 4;
    members[2].weight = 0;
    members[3].weight = RING_WEIGHT_UNIT * 3 / 4;
    shares = shares_of(&(struct ring_spec){.arcs = 1 << 20}, members, 4);
    assert_near(shares[1], 0.0025, 0.00015);
    assert_near(shares[2], 0, 0);
    assert_near(shares[3], 0.0075, 0.0003);
}

static void a_ninth_member_takes_a_ninth(void **state)
{
    (void)state;
    const struct ring_spec *minimal[] = {&arcs, &rendezvous, &jump};
    for (size_t i = 0; i < COUNT_OF(minimal); i++) {
        struct movement movement = grow_from_8_to_9(minimal[i]);
        assert_near(movement.moved, 0.111, 0.004);
        assert_int_equal(movement.between_others, 0);
    }
    assert_near(grow_from_8_to_9(&modulo).moved, 0.889, 0.004);
}

/* The table is filled forwards in rounds; the race, run backwards from the arc, is the definition. */
static void every_stored_arc_is_the_winner_of_its_race(void **state)
{
    (void)state;
    static const size_t counts[] = {2, 3, 5, 63, 65, 256, 257};
    for (unsigned bits = 4; bits <= 13; bits++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            struct ring_member *members = bits % 2 ? unequal_members(counts[i]) : roster_members();
            if (bits % 3 == 0) {
                members[0].weight = 1;
                members[1].weight = bits == 9 ? 1000000 * RING_WEIGHT_UNIT : 50 * RING_WEIGHT_UNIT;
            }
            struct ring *ring = ring_build(&(struct ring_spec){.arcs = 1U << bits}, members, counts[i]);
            for (uint64_t arc = 0; arc < 1U << bits; arc++) {
                uint32_t winner = 0;
                ring->method->owners(ring, arc << (64 - bits), &winner, 1);
                assert_int_equal(ring->method->owner(ring, arc << (64 - bits)), winner);
            }
            ring_free(ring);
        }
    }
}

static void race_distance_is_a_rising_logarithm(void **state)
{
    (void)state;
    uint32_t previous = 0;
    for (uint64_t draw = 0; draw <= UINT32_MAX; draw += 1 + draw / 4096 % 5000) {
        uint32_t distance = race_distance((uint32_t)draw);
        assert_true(distance >= previous && distance >= draw / 64);
        assert_near(ldexp(distance, -RACE_FRACTION_BITS), -log2(1 - ldexp((double)draw, -32)), 0.001);
        previous = distance;
    }
    assert_true(race_distance(UINT32_MAX) >= previous);
}

static void vnodes_give_the_known_counts(void **state)
{
    (void)state;
    struct ring *ring = ring_build(&vnodes, roster_members(), 4);
    unsigned counts[4] = {0};
    for (unsigned i = 0; i < 10000; i++)
        counts[ring_owner(ring, numbered_key("user:", i))]++;
    assert_memory_equal(counts, ((unsigned[]){2213, 2462, 2923, 2402}), sizeof counts);
    ring_free(ring);
}

static void vnodes_spread_as_theory_says(void **state)
{
    (void)state;
    for (uint32_t points = 10; points <= 640; points *= 4) {
        for (size_t count = 4; count <= 64; count *= 4) {
            struct ring_member *members = roster_members();
            double squares = 0;
            for (size_t first = 0; first < 1024; first += count) {
                struct ring_spec spec = {.algorithm = RING_VNODES, .points = points};
                const double *shares = shares_of(&spec, members + first, count);
                for (size_t i = first; i < first + count; i++)
                    squares += pow(shares[i] * (double)count - 1, 2);
            }
            double expected = sqrt((double)(count - 1) / (double)(count * points + 1));
            assert_near(sqrt(squares / 1024) / expected, 1, 0.1);
        }
    }
}

static void changing_one_member_moves_only_its_keys(void **state)
{
    (void)state;
    static const uint32_t weights[] = {0, 500, 9 * RING_WEIGHT_UNIT};
    for (size_t i = 0; i < CONSISTENT; i++) {
        for (size_t j = 0; j < COUNT_OF(weights); j++) {
            struct ring_member *members = unequal_members(10);
            struct ring *before = ring_build(all[i], members, 10);
            members[3].weight = weights[j];
            struct movement movement = compare(before, ring_build(all[i], members, 10), 3, KEYS);
            assert_true(movement.moved > 0.03);
            assert_int_equal(movement.between_others, 0);
        }
    }
}

/* Under modulo and jump the order of the list is all that counts. */
static void order_matters_only_to_positional_algorithms(void **state)
{
    (void)state;
    enum {
        COUNT = 300
    };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        struct ring_member *members = i < ORDERLESS ? unequal_members(COUNT) : roster_members();
        struct ring_member shuffled[COUNT];
        for (size_t j = 0; j < COUNT; j++)
            shuffled[j] = members[(j * 101 + 7) % COUNT];
        struct ring *listed = ring_build(all[i], members, COUNT);
        struct ring *reordered = ring_build(all[i], shuffled, COUNT);
        assert_int_equal(ring_fingerprint(listed) == ring_fingerprint(reordered), i < ORDERLESS);
        assert_int_equal(compare(listed, reordered, COUNT, KEYS).moved == 0, i < ORDERLESS);
    }
}

static void equal_points_go_to_the_same_member_in_any_order(void **state)
{
    (void)state;
    /* These two names have the same FNV-1a hash, so all their points collide. */
    struct ring_member members[] = {
        {"liquid", NULL, 1000, 0}, {"costarring", NULL, 1000, 1}, {"liquid", NULL, 1000, 0}};
    assert_near(shares_of(&vnodes, members, 2)[1], 1, 1e-9);
    assert_near(shares_of(&vnodes, members + 1, 2)[1], 1, 1e-9);
}

static void owners_are_distinct_and_start_with_the_owner(void **state)
{
    (void)state;
    enum {
        COUNT = 70
    };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        struct ring_member *members = roster_members();
        members[COUNT].weight = 0;
        struct ring *ring = ring_build(all[i], members, COUNT + 1);
        for (unsigned number = 0; number < 500; number++) {
            struct span key = numbered_key("user:", number);
            uint32_t owners[COUNT + 5];
            assert_int_equal(ring_owners(ring, key, owners, COUNT_OF(owners)), COUNT);
            assert_int_equal(owners[0], ring_owner(ring, key));
            bool seen[COUNT] = {0};
            for (size_t j = 0; j < COUNT; j++) {
                assert_true(owners[j] < COUNT && !seen[owners[j]]);
                seen[owners[j]] = true;
            }
            uint32_t few[COUNT];
            assert_int_equal(ring_owners(ring, key, few, number % COUNT), number % COUNT);
            assert_memory_equal(few, owners, number % COUNT * sizeof *few);
        }
        ring_free(ring);
    }
}

static void a_failed_member_s_keys_spread_over_the_rest(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        struct ring_member *members = roster_members();
        struct ring *ring = ring_build(all[i], members, 8);
        struct ring *without = ring_build(all[i], members + 1, 7);
        double taken[8] = {0};
        for (unsigned number = 0; number < 4 * KEYS; number++) {
            struct span key = numbered_key("user:", number);
            uint32_t owners[2];
            ring_owners(ring, key, owners, 2);
            taken[owners[1]] += owners[0] == 0 ? 8.0 * 7 / (4 * KEYS) : 0;
            if (i < CONSISTENT)
                assert_int_equal(ring_owner(without, key), owners[owners[0] == 0]);
        }
        for (size_t j = 1; j < 8; j++)
            assert_near(taken[j], 1, ring->method->owner == ring_vnodes.owner ? 0.8 : 0.15);
        ring_free(without);
        ring_free(ring);
    }
}

static void shares_match_where_keys_go(void **state)
{
    (void)state;
    const struct ring_spec short_hash = {.algorithm = RING_TWEMPROXY, .hash = TWEMPROXY_CRC32};
    for (size_t i = 0; i <= COUNT_OF(all); i++) {
        const struct ring_spec *spec = i < COUNT_OF(all) ? all[i] : &short_hash;
        struct ring_member *members = i < ORDERLESS ? unequal_members(6) : roster_members();
        struct ring *ring = ring_build(spec, members, 6);
        double counted[6] = {0};
        for (unsigned number = 0; number < KEYS; number++)
            counted[ring_owner(ring, numbered_key("user:", number))] += 1.0 / KEYS;
        const double *shares = shares_of(spec, members, 6);
        for (size_t j = 0; j < 6; j++)
            assert_near(counted[j], shares[j], 0.012);
        ring_free(ring);
    }
}

static void fingerprints_follow_placement(void **state)
{
    (void)state;
    struct ring_member *members = roster_members();
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(ring_fingerprint_of(all[i], members, 3),
                                 ring_fingerprint_of(all[j], members, 3));
        assert_int_equal(ring_fingerprint_of(all[i], members, 1), ring_fingerprint_of(&arcs, members, 1));
    }
    uint64_t by_name = ring_fingerprint_of(&arcs, members, 3);
    uint64_t by_address = ring_fingerprint_of(&nginx, members, 3);
    assert_int_not_equal(ring_fingerprint_of(&(struct ring_spec){.arcs = 1024}, members, 3), by_name);
    assert_int_not_equal(
        ring_fingerprint_of(&(struct ring_spec){.arcs = 65536, .hash_tag = "{}"}, members, 3), by_name);
    members[0].address = members[9].address;
    assert_int_not_equal(ring_fingerprint_of(&nginx, members, 3), by_address);

    struct ring *before = ring_build(&arcs, members, 3);
    members[0].weight = members[1].weight = members[2].weight = 2500;
    members[3].weight = 0;
    assert_int_equal(ring_fingerprint_of(&arcs, members, 4), by_name);
    assert_true(compare(before, ring_build(&arcs, members, 4), 0, KEYS).moved == 0);
    members[1].weight++;
    assert_int_not_equal(ring_fingerprint_of(&arcs, members, 4), by_name);
}

static void hash_tags_work_as_in_redis(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"{}", "a{b}c", "b"},     {"{}", "{a}{b}", "a"}, {"{}", "{{a}}", "{a"},
        {"{}", "{}{a}", "{}{a}"}, {"{}", "a{b", "a{b"},  {"{}", "}a{", "}a{"},
        {"{}", "", ""},           {"$$", "a$b$c$", "b"}, {"", "{a}", "{a}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(span_equals(ring_hashed_part(cases[i][0], span_of(cases[i][1])), span_of(cases[i][2])));
}

static struct span random_word(uint64_t seed, char *letters)
{
    size_t length = ring_mix(seed) % 7;
    for (size_t i = 0; i < length; i++)
        letters[i] = "\0a\xFF"[ring_mix(seed * 8 + i + 1) % 3];
    return (struct span){letters, length};
}

static void the_longest_prefix_wins(void **state)
{
    (void)state;
    uint64_t seed = 0;
    for (size_t count = 0; count < 100; count++) {
        char letters[101][8];
        struct span words[100];
        for (size_t i = 0; i < count; i++)
            words[i] = random_word(seed++, letters[i]);
        struct prefixes *set = prefixes_build(words, count);
        for (int trial = 0; trial < 200; trial++) {
            struct span key = random_word(seed++, letters[100]);
            size_t longest = PREFIXES_NO_MATCH;
            for (size_t i = 0; i < count; i++) {
                if (span_starts_with(key, words[i]) &&
                    (longest == PREFIXES_NO_MATCH || words[i].length > words[longest].length))
                    longest = i;
            }
            size_t found = prefixes_match(set, key);
            assert_true(found == longest ||
                        (found < count && longest < count && span_equals(words[found], words[longest])));
        }
        prefixes_free(set);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arcs_are_balanced),
        cmocka_unit_test(arcs_follow_weights),
        cmocka_unit_test(a_ninth_member_takes_a_ninth),
        cmocka_unit_test(every_stored_arc_is_the_winner_of_its_race),
        cmocka_unit_test(race_distance_is_a_rising_logarithm),
        cmocka_unit_test(vnodes_give_the_known_counts),
        cmocka_unit_test(vnodes_spread_as_theory_says),
        cmocka_unit_test(changing_one_member_moves_only_its_keys),
        cmocka_unit_test(order_matters_only_to_positional_algorithms),
        cmocka_unit_test(equal_points_go_to_the_same_member_in_any_order),
        cmocka_unit_test(owners_are_distinct_and_start_with_the_owner),
        cmocka_unit_test(a_failed_member_s_keys_spread_over_the_rest),
        cmocka_unit_test(shares_match_where_keys_go),
        cmocka_unit_test(fingerprints_follow_placement),
        cmocka_unit_test(hash_tags_work_as_in_redis),
        cmocka_unit_test(the_longest_prefix_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
