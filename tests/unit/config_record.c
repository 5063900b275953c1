#include "routing/placement.h"
#include "support/fleet_text.h"

#include <setjmp.h>

#include <cmocka.h>

static const char fleet[] = POOL_WITHOUT_NODES
    "ring: {arcs: 1024}\n"
    "    node_password: hunter2\n"
    "    nodes:\n"
    "    - &a {name: \"a\\\"\\\\\", address: a.sock/s, weight: 0.25, labels: [eu, 'null'], zone: z,\n"
    "          replicas: ['[::1]:1', {address: h:2, zone: y}]}\n"
    "    - {name: \u00e9, sentinel: {group: g, addresses: [s:1, s:2], user: u, password: hunter2}}\n"
    "    routes: [{prefix: \"\\0\\n\\U0001F600\\L\", together: true, labels: eu}, {prefix: t, node: "
    "\u00e9}]\n"
    "    rollout: {percent: 2.5%, labels: eu, prefixes: 'p:', ring: twemproxy, routes: [],\n"
    "              nodes: [{<<: *a, weight: 3}]}\n";

/* Nodes keep these bytes for ever. To change them, add a format and keep reading this one. */
static const char record[] =
    "{format: 1,\n"
    " ring: {algorithm: arcs, arcs: 1024, hash_tag: \"{}\"},\n"
    " nodes: [\n"
    "  {name: \"a\\\"\\\\\", address: \"/etc/a.sock/s\", weight: 0.250, labels: [\"eu\", \"null\"], zone: "
    "\"z\", "
    "replicas: [{address: \"[::1]:1\"}, {address: \"h:2\", zone: \"y\"}]},\n"
    "  {name: \"\\u00e9\", sentinel: {group: \"g\", addresses: [\"s:1\", \"s:2\"]}, weight: 1}],\n"
    " routes: [\n"
    "  {prefix: \"\\u0000\\u000a\\U0001f600\\u2028\", together: true, labels: [\"eu\"]},\n"
    "  {prefix: \"t\", node: \"\\u00e9\"}],\n"
    " rollout: {percent: 2.50, labels: [\"eu\"], prefixes: [\"p:\"],\n"
    " ring: {algorithm: twemproxy, distribution: ketama, hash: fnv1a_64, unsigned_bytes: false, hash_tag: "
    "\"\"},\n"
    " nodes: [\n"
    "  {name: \"a\\\"\\\\\", address: \"/etc/a.sock/s\", weight: 3, labels: [\"eu\", \"null\"], zone: \"z\", "
    "replicas: [{address: \"[::1]:1\"}, {address: \"h:2\", zone: \"y\"}]}],\n"
    " routes: []}}\n";

static uint64_t fingerprint_of(struct config_layout *layout)
{
    struct placement *placement = placement_build(layout);
    uint64_t fingerprint = placement_fingerprint(placement);
    placement_release(placement);
    return fingerprint;
}

/* Returns the layout's copy, which the caller releases. */
static struct config_layout *expect_round_trip(const struct config_layout *layout)
{
    struct text first = {0};
    struct text second = {0};
    struct text error = {0};
    config_layout_format(layout, &first);
    struct config_layout *copy = config_layout_parse(text_span(&first), &error);
    assert_string_equal(text_string(&error), "");
    config_layout_format(copy, &second);
    assert_true(span_equals(text_span(&first), text_span(&second)));
    text_free(&first);
    text_free(&second);
    return copy;
}

static void the_format_is_pinned(void **state)
{
    (void)state;
    struct config *config = fleet_text_load(fleet);
    struct config_layout *layout = config_layout_retain(config->pools->layout);
    config_release(config);
    struct text written = {0};
    config_layout_format(layout, &written);
    assert_string_equal(written.data, record);
    config_layout_release(expect_round_trip(layout));
    config_layout_release(layout);
    text_free(&written);
}

static void expect_refusal(struct span written, const char *expected)
{
    struct text error = {0};
    assert_null(config_layout_parse(written, &error));
    assert_true(error.length > 0 && strstr(error.data, expected));
    text_free(&error);
}

static void a_record_is_input_like_any_other(void **state)
{
    (void)state;
    for (size_t length = 0; length < strlen(record) - 1; length++)
        expect_refusal((struct span){record, length}, "layout:");
    expect_refusal(SPAN("{format: 2, novelty: 1}"), "a later version");
    expect_refusal(SPAN("{nodes: {name: a, address: h:1}}"), "\"format\" is missing");
    expect_refusal(SPAN("{format: 1, nodes: {name: a, address: h:1, weight: 0}}"), "every weight is 0");
    expect_refusal(SPAN("{format: 1, nodes: {name: a, address: ./s}}"), "must be absolute");
    expect_refusal(
        SPAN("{format: 1, nodes: {name: a, sentinel: {group: g, addresses: h:1, password: {env: PATH}}}}"),
        "no secrets");
}

static void whatever_loads_can_be_built_and_recorded(void **state)
{
    (void)state;
    static const char noise[] = "0123456789 \n:,{}[]&*-.\"#ae";
    unsigned short seed[3] = {1, 2, 3};
    size_t loaded = 0;
    for (int round = 0; round < 4000; round++) {
        char changed[sizeof(fleet)];
        memcpy(changed, fleet, sizeof(fleet));
        for (long edits = 1 + nrand48(seed) % 2; edits > 0; edits--) {
            size_t at = (size_t)nrand48(seed) % strlen(fleet);
            changed[at] = noise[(size_t)nrand48(seed) % strlen(noise)];
        }
        struct text error = {0};
        struct config *config = config_parse("/f", span_of(changed), &error);
        assert_int_equal(config == NULL, error.length > 0);
        if (config) {
            struct config_layout *copy = expect_round_trip(config->pools->layout);
            assert_int_equal(fingerprint_of(copy), fingerprint_of(config->pools->layout));
            config_layout_release(copy);
            loaded++;
        }
        config_release(config);
        text_free(&error);
    }
    assert_in_range(loaded, 50, 3000);
}

static void a_fleet_ten_times_the_usual_largest_loads(void **state)
{
    (void)state;
    struct text file = {0};
    text_printf(&file, POOL_WITHOUT_NODES "nodes:\n");
    for (int i = 0; i < 20480; i++)
        text_printf(&file, "    - {name: n%d, address: h:%d, labels: [a%d, b%d]}\n", i, i + 1, i % 32, i % 7);
    text_printf(&file, "    routes:\n");
    for (int i = 0; i < 10000; i++)
        text_printf(&file, "    - {prefix: p%d, labels: [a%d, b%d]}\n", i, i % 32, i % 7);
    struct config *config = fleet_text_load(file.data);
    struct config_layout *copy = expect_round_trip(config->pools->layout);
    assert_true(copy->node_count == 20480 && copy->route_count == 10000);
    config_layout_release(copy);
    config_release(config);
    text_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_is_pinned),
        cmocka_unit_test(a_record_is_input_like_any_other),
        cmocka_unit_test(whatever_loads_can_be_built_and_recorded),
        cmocka_unit_test(a_fleet_ten_times_the_usual_largest_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
