/* Routes and rollouts. */
#include "support/ring_fixture.h"

#include "routing/placement_parts.h"
#include "routing/placement_picture.h"

#define KEYS 20000
#define NODE(name, port, rest) "{name: " name ", address: '127.0.0.1:" #port "'" rest "},"
#define EU ", labels: [eu]"
#define FOUR                                                                                                 \
    NODE("a", 1, ", labels: [eu, ssd]")                                                                      \
    NODE("b", 2, EU) NODE("c", 3, ", labels: [us, ssd]") NODE("d", 4, ", labels: [us]")
#define SIX FOUR NODE("e", 5, EU) NODE("f", 6, ", labels: [us]")

static PRINTF_LIKE(1) struct placement *place(const char *format, ...)
{
    struct text file = {0};
    struct text error = {0};
    text_printf(&file, "pools: {main: {listen: '127.0.0.1:60000', ");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&file, format, arguments);
    va_end(arguments);
    text_printf(&file, "}}");
    struct config *config = config_parse("test.yaml", text_span(&file), &error);
    assert_string_equal(text_string(&error), "");
    struct placement *placement = placement_build(config->pools[0].layout);
    config_release(config);
    text_free(&file);
    text_free(&error);
    return placement;
}

static uint64_t fingerprint_of(struct placement *placement)
{
    uint64_t fingerprint = placement_fingerprint(placement);
    placement_release(placement);
    return fingerprint;
}

/* The one-letter names of a key's owners, in order. */
struct names {
    char letters[16];
};

static struct names owners_of(const struct placement *placement, struct span key)
{
    uint32_t owners[15];
    struct names names = {{0}};
    size_t count = placement_owners(placement, key, owners, COUNT_OF(owners));
    assert_int_equal(owners[0], placement_owner(placement, key));
    for (size_t i = 0; i < count; i++)
        names.letters[i] = placement_node(placement, owners[i])->name[0];
    return names;
}

static char owner_of(const struct placement *placement, struct span key)
{
    return placement_node(placement, placement_owner(placement, key))->name[0];
}

static void assert_subset(const struct placement *placement, const char *prefix, const char *subset)
{
    for (unsigned i = 0; i < 200; i++) {
        struct names names = owners_of(placement, numbered_key(prefix, i));
        assert_int_equal(strlen(names.letters), strlen(subset));
        assert_int_equal(strspn(names.letters, subset), strlen(subset));
    }
}

static bool together(const struct placement *placement, const char *a, const char *b)
{
    return placement_together(placement, span_of(a), span_of(b));
}

#define ROUTES                                                                                               \
    "routes: [{prefix: 'eu:', labels: [eu]}, {prefix: 'eu:fast:', labels: [eu, ssd]}, {prefix: 'gdpr:', "    \
    "labels: [eu]},"                                                                                         \
    "{prefix: 'eu:jobs:', together: true}, {prefix: 'bull:', together: true}, {prefix: 'bull:us:', labels: " \
    "[us]},"                                                                                                 \
    "{prefix: 'one:', node: c}, {prefix: 'two:', node: c}, {prefix: 'eu:own:', node: b}]"

static void keys_stay_in_their_subset_on_failover_too(void **state)
{
    (void)state;
    struct placement *placement = place("nodes: [" SIX "], " ROUTES);
    assert_subset(placement, "eu", "abcdef");
    assert_subset(placement, "eu:", "abe");
    assert_subset(placement, "eu:{tag}", "abe");
    assert_subset(placement, "eu:fast", "abe");
    assert_subset(placement, "eu:fast:", "a");
    assert_subset(placement, "eu:jobs:", "abe");
    assert_subset(placement, "eu:own:", "b");
    assert_subset(placement, "bull:", "abcdef");
    assert_subset(placement, "bull:us:", "cdf");
    assert_subset(placement, "one:", "c");
    assert_int_equal(placement->current.ring_count, 6);
    placement_release(placement);

    placement = place("nodes: [" FOUR NODE("e", 5, ", weight: 0") "], routes: [{prefix: 'big:', node: e}]");
    assert_subset(placement, "big:", "e");
    assert_subset(placement, "other:", "abcd");
    placement_release(placement);
}

static void together_goes_by_rule(void **state)
{
    (void)state;
    struct placement *placement = place("nodes: [" SIX "], " ROUTES);
    assert_true(together(placement, "x", "x"));
    assert_true(together(placement, "{x}1", "x"));
    assert_true(together(placement, "eu:{x}", "gdpr:{x}"));
    assert_true(together(placement, "bull:{x}", "bull:{y}"));
    assert_true(together(placement, "bull:1", "{bull:}2"));
    assert_true(together(placement, "one:1", "two:2"));
    assert_false(together(placement, "eu:{x}", "{x}"));
    assert_false(together(placement, "bull:{x}", "{x}"));
    assert_false(together(placement, "bull:1", "bull:us:1"));
    for (unsigned i = 0; i < 100; i++)
        assert_false(placement_together(placement, SPAN("x"), numbered_key("", i)));
    assert_true(
        span_equals(placement_together_route(placement, SPAN("eu:jobs:1"))->prefix, SPAN("eu:jobs:")));
    assert_null(placement_together_route(placement, SPAN("bull:us:1")));
    assert_null(placement_together_route(placement, SPAN("x")));
    placement_release(placement);

    placement = place("nodes: [" NODE("a", 1, "") "]");
    assert_true(together(placement, "x", "y"));
    placement_release(placement);
}

static struct span tricky_key(unsigned number)
{
    static const char *const starts[] = {
        "", "eu:", "eu:jobs:", "eu:own:", "gdpr:", "bull:", "bull:us:", "bull:q:", "one:", "two:"};
    static const char *const ends[] = {"", "{x}", "{y}", "{bull:}", "{x}[z]"};
    struct text prefix = {0};
    text_printf(&prefix, "%s%s", starts[number % 10], ends[number / 10 % 5]);
    struct span key = numbered_key(text_string(&prefix), number / 50);
    text_free(&prefix);
    return key;
}

static void keys_called_together_are_never_apart(void **state)
{
    (void)state;
    static const char *const changes[] = {"nodes: [" SIX "]", "routes: []",
                                          "ring: {algorithm: vnodes, hash_tag: '[]'}",
                                          "routes: [{prefix: 'bull:q:', together: true}, {prefix: 'one:', "
                                          "node: c}, {prefix: 'two:', node: d}]"};
    static const char *const scopes[] = {"", "labels: [eu],", "prefixes: ['eu:', 'bull:q:', 'one:{'],"};
    for (size_t variant = 0; variant < COUNT_OF(changes) * COUNT_OF(scopes) * 3; variant++) {
        struct placement *placement =
            place("ring: {arcs: 256}, nodes: [" FOUR "], " ROUTES ", rollout: {percent: %zu%%, %s %s}",
                  30 + variant / 12 * 35, scopes[variant % 3], changes[variant / 3 % 4]);
        size_t pairs = 0;
        for (unsigned i = 0; i < 100; i++) {
            for (unsigned j = 0; j <= i; j++) {
                struct span a = tricky_key(i);
                struct span b = tricky_key(j);
                const struct config_route *route = placement_together_route(placement, a);
                bool by_rule = placement_together(placement, a, b);
                assert_int_equal(by_rule, placement_together(placement, b, a));
                if (i == j || (route && route == placement_together_route(placement, b)))
                    assert_true(by_rule);
                if (by_rule)
                    assert_string_equal(owners_of(placement, a).letters, owners_of(placement, b).letters);
                pairs += by_rule && i != j;
            }
        }
        assert_true(pairs > 50);
        placement_release(placement);
    }
}

static void a_rollout_keeps_groups_whole(void **state)
{
    (void)state;
    for (int percent = 10; percent < 100; percent += 20) {
        struct placement *placement =
            place("nodes: [" FOUR "], routes: [{prefix: 'bull:', together: true}, {prefix: 'one:', node: "
                  "c}], rollout: {percent: %d%%, "
                  "nodes: [" SIX "], routes: [{prefix: 'bull:', together: true}, {prefix: 'one:', node: f}]}",
                  percent);
        assert_true(together(placement, "{x}1", "y{x}"));
        assert_true(together(placement, "bull:{x}", "bull:2"));
        assert_true(together(placement, "one:{x}", "one:2"));
        assert_non_null(placement_together_route(placement, SPAN("bull:1")));
        placement_release(placement);
    }
}

static void raising_the_percentage_moves_only_further_keys(void **state)
{
    (void)state;
    struct placement *old = place("nodes: [" FOUR "]");
    struct placement *new = place("nodes: [" SIX "]");
    static bool moved[KEYS];
    for (int percent = 0; percent <= 100; percent += 25) {
        struct placement *placement =
            place("nodes: [" FOUR "], rollout: {percent: %d%%, nodes: [" SIX "]}", percent);
        assert_int_equal(placement_node_count(placement), 6);
        double on_new_nodes = 0;
        for (unsigned i = 0; i < KEYS; i++) {
            struct span key = numbered_key("user:", i);
            moved[i] |= owner_of(placement, key) != owner_of(old, key);
            assert_int_equal(owner_of(placement, key), owner_of(moved[i] ? new : old, key));
            on_new_nodes += moved[i] / (double)KEYS;
        }
        assert_near(on_new_nodes, percent / 300.0, 0.01);
        double shares[6];
        placement_shares(placement, shares);
        assert_near(shares[4] + shares[5], percent / 300.0, 0.005);

        uint32_t drawn[2000];
        double drawn_on_new_nodes = 0;
        placement_sample_ring(placement, drawn, COUNT_OF(drawn));
        for (size_t i = 0; i < COUNT_OF(drawn); i++)
            drawn_on_new_nodes += (drawn[i] >= 4) / 2000.0;
        assert_near(drawn_on_new_nodes, percent / 300.0, 0.04);

        assert_int_equal(placement_fingerprint(placement) == placement_fingerprint(old), percent == 0);
        assert_int_equal(placement_fingerprint(placement) == placement_fingerprint(new), percent == 100);
        placement_release(placement);
    }
    placement_release(old);
    placement_release(new);
}

static void a_scope_confines_a_rollout(void **state)
{
    (void)state;
    struct placement *old = place("nodes: [" FOUR "]");
    struct placement *new = place("nodes: [" SIX "]");
    struct placement *by_label =
        place("nodes: [" FOUR "], rollout: {percent: 100%%, labels: [eu], nodes: [" SIX "]}");
    struct placement *by_prefix =
        place("nodes: [" FOUR "], rollout: {percent: 100%%, prefixes: ['in:'], nodes: [" SIX "]}");
    for (unsigned i = 0; i < KEYS; i++) {
        struct span key = numbered_key(i % 2 ? "in:" : "out:", i);
        char from = owner_of(old, key);
        char to = owner_of(new, key);
        assert_int_equal(owner_of(by_label, key), strchr("ab", from) && to == 'e' ? to : from);
        assert_int_equal(owner_of(by_prefix, key), i % 2 ? to : from);
    }
    double shares[6];
    placement_shares(by_label, shares);
    assert_near(shares[4], 1 / 12.0, 0.005);
    assert_near(shares[5], 0, 0);
    assert_false(together(by_prefix, "in:{x}", "out:{x}"));
    assert_true(together(by_prefix, "out:{x}", "{x}"));
    assert_int_not_equal(placement_fingerprint(by_label), fingerprint_of(new));
    assert_int_not_equal(fingerprint_of(by_label), fingerprint_of(by_prefix));
    placement_release(old);
}

static void fingerprints_ignore_what_moves_no_key(void **state)
{
    (void)state;
    const char *eu = "{prefix: 'eu:', labels: [eu]}";
    const char *bull = "{prefix: 'bull:', together: true}";
    uint64_t plain = fingerprint_of(place("nodes: [" SIX "], routes: [%s, %s]", eu, bull));
    assert_int_equal(
        plain, fingerprint_of(
                   place("nodes: [" NODE("f", 9, "") NODE("e", 5, EU) FOUR "], routes: [%s, %s]", bull, eu)));
    assert_int_equal(plain, fingerprint_of(place(
                                "nodes: [" SIX "], routes: [%s, %s], rollout: {percent: 5%%}", eu, bull)));
    assert_int_not_equal(plain, fingerprint_of(place("nodes: [" SIX "], routes: [%s]", eu)));
    assert_int_not_equal(
        plain, fingerprint_of(
                   place("nodes: [" FOUR NODE("e", 5, "") NODE("f", 6, "") "], routes: [%s, %s]", eu, bull)));
}

static void fingerprints_tell_near_routes_apart(void **state)
{
    (void)state;
    uint64_t seen[128];
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        seen[i] = fingerprint_of(place("ring: {arcs: 16}, nodes: [" FOUR
                                       "], routes: [{prefix: \"q:\\x%zx\", together: %s}]",
                                       0x40 + i / 2, i % 2 ? "true" : "false"));
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(seen[i], seen[j]);
    }
}

static void a_rebuild_shares_the_rings_that_stay(void **state)
{
    (void)state;
#define REST NODE("b", 2, EU) NODE("c", 3, "")
    static const struct {
        const char *nodes;
        bool whole_shared, subset_shared;
    } changes[] = {
        {NODE("a", 9, EU) REST, true, true},
        {NODE("a", 1, EU) REST NODE("d", 4, ""), false, true},
        {NODE("a", 1, EU ", weight: 2") REST, false, false},
        {REST NODE("a", 1, EU), false, false},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct placement *old = place("nodes: [" NODE("a", 1, EU) REST "], routes: [{prefix: 'eu:'" EU "}]");
        struct placement *fresh = place("nodes: [%s], routes: [{prefix: 'eu:'" EU "}]", changes[i].nodes);
        struct placement *rebuilt = placement_rebuild(old, placement_layout(fresh));
        assert_int_equal(rebuilt->current.rings[0] == old->current.rings[0], changes[i].whole_shared);
        assert_int_equal(rebuilt->current.rings[1] == old->current.rings[1], changes[i].subset_shared);
        placement_release(old);
        for (unsigned j = 0; j < 200; j++)
            assert_string_equal(owners_of(rebuilt, tricky_key(j)).letters,
                                owners_of(fresh, tricky_key(j)).letters);
        assert_int_equal(fingerprint_of(rebuilt), fingerprint_of(fresh));
    }
}

/* These may never change: proxies of different versions compare them, and must agree on each key's side. */
static void routes_and_rollouts_are_pinned(void **state)
{
    (void)state;
    struct placement *placement =
        place("nodes: [" FOUR "], " ROUTES ", rollout: {percent: 50%%, nodes: [" SIX "]}");
    char owners[61] = {0};
    for (unsigned i = 0; i < 60; i++)
        owners[i] = owner_of(placement, i < 30 ? tricky_key(i) : numbered_key("user:", i));
    assert_string_equal(owners, "dbabbbfbccaaababfbcceeabebdbccaabcccdbbdaddacadacfcdcbdecbba");
    assert_int_equal(placement->current.fingerprint, 0x9C20C31F3EA5DD72);
    assert_int_equal(fingerprint_of(placement), 0xC4660E62F6069AF7);
}

static void a_thousand_routes_share_their_rings(void **state)
{
    (void)state;
    struct text routes = {0};
    for (int i = 0; i < 1000; i++)
        text_printf(&routes, "{prefix: 'tenant%d:', labels: [%s]},", i, i % 2 ? "eu" : "us");
    struct placement *placement = place("nodes: [" SIX "], routes: [%s]", text_string(&routes));
    assert_subset(placement, "tenant99:", "abe");
    assert_subset(placement, "tenant998:", "cdf");
    assert_subset(placement, "tenant1000:", "abcdef");
    assert_in_range(placement_memory(placement), 3 * 64 * KIB, 6 * 64 * KIB);
    placement_release(placement);
    text_free(&routes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_stay_in_their_subset_on_failover_too),
        cmocka_unit_test(together_goes_by_rule),
        cmocka_unit_test(keys_called_together_are_never_apart),
        cmocka_unit_test(a_rollout_keeps_groups_whole),
        cmocka_unit_test(raising_the_percentage_moves_only_further_keys),
        cmocka_unit_test(a_scope_confines_a_rollout),
        cmocka_unit_test(fingerprints_ignore_what_moves_no_key),
        cmocka_unit_test(fingerprints_tell_near_routes_apart),
        cmocka_unit_test(a_rebuild_shares_the_rings_that_stay),
        cmocka_unit_test(routes_and_rollouts_are_pinned),
        cmocka_unit_test(a_thousand_routes_share_their_rings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
