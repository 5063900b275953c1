/* Answers that may never change, since stored data is found by them. ring.mk also runs this file with the
 * rings compiled for signed and for unsigned char. */
#include "support/ring_fixture.h"

#include "ring/method.h"
#include "ring/twemproxy_hash.h"

#include <inttypes.h>
#include <stdio.h>

static void twemproxy_hashes_are_exact(void **state)
{
    (void)state;
    static const struct {
        enum twemproxy_hash hash;
        uint32_t apple, longer, signed_bytes, unsigned_bytes;
    } cases[] = {
        {TWEMPROXY_ONE_AT_A_TIME, 2297466611, 705195596, 2838217901, 3332738575},
        {TWEMPROXY_MD5, 3195025439, 1509114497, 3168784814, 3168784814},
        {TWEMPROXY_CRC16, 3662830516, 659808354, 3187314450, 3187314450},
        {TWEMPROXY_CRC32, 10542, 6665, 21969, 21969},
        {TWEMPROXY_CRC32A, 2838417488, 2584285847, 3587267211, 3587267211},
        {TWEMPROXY_FNV1_64, 473199127, 1908690901, 2486927286, 1781981878},
        {TWEMPROXY_FNV1A_64, 1488911807, 1261354509, 330199508, 1737097940},
        {TWEMPROXY_FNV1_32, 67176023, 4180114613, 3616531830, 1825760886},
        {TWEMPROXY_FNV1A_32, 280767167, 122656237, 3930512628, 3091649524},
        {TWEMPROXY_HSIEH, 3738850110, 2167760512, 1322604102, 3670143032},
        {TWEMPROXY_MURMUR, 4142305122, 254277500, 2918825350, 2918825350},
        {TWEMPROXY_JENKINS, 1442444624, 1746348846, 4247589800, 4247589800},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ring_spec spec = {.hash = cases[i].hash};
        assert_int_equal(twemproxy_hash(&spec, SPAN("")), 0);
        assert_int_equal(twemproxy_hash(&spec, SPAN("apple")), cases[i].apple);
        assert_int_equal(twemproxy_hash(&spec, SPAN("user:1000:profile:settings")), cases[i].longer);
        assert_int_equal(twemproxy_hash(&spec, SPAN("\xE4\xB8\xAD")), cases[i].signed_bytes);
        spec.unsigned_bytes = true;
        assert_int_equal(twemproxy_hash(&spec, SPAN("\xE4\xB8\xAD")), cases[i].unsigned_bytes);
        assert_int_equal(twemproxy_hash_widens_bytes(spec.hash),
                         cases[i].signed_bytes != cases[i].unsigned_bytes);
    }
}

/* `owners` has one digit for each key. */
static void assert_owners(const struct ring_spec *spec, const struct ring_member *members, size_t count,
                          const char *const *keys, const char *owners)
{
    struct ring *ring = ring_build(spec, members, count);
    for (size_t i = 0; owners[i]; i++)
        assert_int_equal(ring_owner(ring, span_of(keys[i])), owners[i] - '0');
    ring_free(ring);
}

static void twemproxy_pools_are_exact(void **state)
{
    (void)state;
    const char *const keys[] = {"apple", "banana",     "user:1000", "foo",
                                "a",     "session:42", "kiwi",      "\xE4\xB8\xAD"};
    struct ring_spec spec = {.algorithm = RING_TWEMPROXY};
    const struct ring_member aliases[] = {{"server1", NULL, 1000, 1},
                                          {"server2", NULL, 1000, 2},
                                          {"server3", NULL, 1000, 3},
                                          {"server4", NULL, 1000, 4}};
    assert_owners(&spec, aliases, 4, keys, "11113222");
    const struct ring_member unnamed[] = {{"10.0.0.1", NULL, 1000, 1},
                                          {"10.0.0.2:6379", NULL, 2000, 2},
                                          {"/var/run/redis.sock:", NULL, 3000, 3}};
    assert_owners(&spec, unnamed, 3, keys, "12223313");
    spec.distribution = TWEMPROXY_MODULA;
    const struct ring_member by_length[] = {
        {"a10", NULL, 1000, 1}, {"aa", NULL, 1000, 2}, {"b", NULL, 2000, 3}};
    assert_owners(&spec, by_length, 3, keys, "13313333");
}

static void a_ketama_member_can_have_no_points(void **state)
{
    (void)state;
    const struct ring_member members[] = {{"huge", NULL, 100000000, 0}, {"tiny", NULL, 1000, 1}};
    struct ring *ring = ring_build(&(struct ring_spec){.algorithm = RING_TWEMPROXY}, members, 2);
    uint32_t owners[2];
    assert_int_equal(ring_owners(ring, SPAN("key"), owners, 2), 1);
    assert_int_equal(owners[0], 0);
    ring_free(ring);
}

static void nginx_pools_are_exact(void **state)
{
    (void)state;
    const struct ring_spec spec = {.algorithm = RING_NGINX, .points = 160};
    struct ring_member *members = roster_members();
    const char *const keys[] = {"apple", "foo", "user:1000", "banana", "/some/path", "/some/longer/path",
                                "/g"};
    assert_owners(
        &spec,
        (struct ring_member[]){{"a", members[776].address, 1000, 7}, {"b", members[777].address, 1000, 8}}, 2,
        keys, "8887877");

    struct address addresses[10];
    for (unsigned i = 0; i < 10; i++) {
        addresses[i].port = 6443;
        (void)snprintf(addresses[i].host, sizeof addresses[i].host, "127.0.0.%u", i + 1);
        members[i].address = &addresses[i];
    }
    assert_owners(&spec, members, 10, (const char *const[]){"a", "b"}, "94");
}

static void arcs_are_exact(void **state)
{
    (void)state;
    const char *const keys[] = {"", "a", "apple", "user:1", "user:2", "user:3", "session:42", "\xE4\xB8\xAD"};
    assert_owners(&(struct ring_spec){.arcs = 65536}, roster_members(), 8, keys, "71470163");
}

/* Folds together the owner and the first three owners of binary keys of every length up to 300. */
static uint64_t digest_of(const struct ring *ring)
{
    uint64_t digest = 0;
    unsigned char bytes[300];
    for (uint64_t number = 0; number < 3000; number++) {
        struct span key = {(const char *)bytes, number % sizeof bytes};
        for (size_t i = 0; i < key.length; i++)
            bytes[i] = (unsigned char)ring_mix(number * sizeof bytes + i);
        uint32_t owners[4] = {ring_owner(ring, key)};
        ring_owners(ring, key, owners + 1, 3);
        for (size_t i = 0; i < COUNT_OF(owners); i++)
            digest = ring_mix(digest + owners[i] + 1);
    }
    return digest;
}

static void whole_rings_are_exact(void **state)
{
    (void)state;
    static const struct {
        struct ring_spec spec;
        size_t count;
        uint32_t weight_step;
        const char *fingerprint_and_digest;
    } cases[] = {
        {{.algorithm = RING_ARCS, .arcs = 65536, .hash_tag = "{}"},
         8,
         0,
         "257b46644649a89b c77ec93803f676a0"},
        {{.algorithm = RING_ARCS, .arcs = 65536}, 25, 375, "63a4feadd66749a3 41d8559a49497995"},
        {{.algorithm = RING_ARCS, .arcs = 131072}, 300, 1000, "7f42df4788ee5e14 037fed005b4cd6db"},
        {{.algorithm = RING_ARCS, .arcs = 16}, 3, 1, "c3922d3336d0ab79 672d2ec25e70579a"},
        {{.algorithm = RING_VNODES, .points = 160}, 25, 375, "85343f14457fd27b 54823bb0c8beb615"},
        {{.algorithm = RING_NGINX, .points = 160}, 25, 1000, "6e8ac06d56da34c0 c88661c6b2a04913"},
        {{.algorithm = RING_NGINX, .points = 50}, 25, 1000, "ca0e461ca53a8e57 520dff88e409bc49"},
        {{.algorithm = RING_TWEMPROXY}, 25, 0, "a82d27ec3495e69a 283fad43624d8179"},
        {{.algorithm = RING_TWEMPROXY, .hash = TWEMPROXY_HSIEH, .unsigned_bytes = true},
         9,
         1000,
         "aaff82b5e040a65b fb27788c01f1674e"},
        {{.algorithm = RING_TWEMPROXY, .hash = TWEMPROXY_JENKINS, .distribution = TWEMPROXY_MODULA},
         9,
         1000,
         "be2d3af4d4e714b7 a96d1bafff1968f1"},
        {{.algorithm = RING_RENDEZVOUS}, 25, 375, "abb1321fd672416d b2099e17515448c3"},
        {{.algorithm = RING_JUMP}, 25, 0, "0893b8f768d9085f 7cec4cc2412b6c0f"},
        {{.algorithm = RING_MODULO}, 25, 0, "13f21c48f573caba b002a7e18e5ab806"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ring_member *members = roster_members();
        members[1].name = "caf\xC3\xA9";
        for (uint32_t j = 0; j < cases[i].count; j++)
            members[j].weight += j % 4 * cases[i].weight_step;
        struct ring *ring = ring_build(&cases[i].spec, members, cases[i].count);
        char actual[40];
        (void)snprintf(actual, sizeof actual, "%016" PRIx64 " %016" PRIx64, ring_fingerprint(ring),
                       digest_of(ring));
        ring_free(ring);
        assert_string_equal(actual, cases[i].fingerprint_and_digest);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(twemproxy_hashes_are_exact),
        cmocka_unit_test(twemproxy_pools_are_exact),
        cmocka_unit_test(a_ketama_member_can_have_no_points),
        cmocka_unit_test(nginx_pools_are_exact),
        cmocka_unit_test(arcs_are_exact),
        cmocka_unit_test(whole_rings_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
