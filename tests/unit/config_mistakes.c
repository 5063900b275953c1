#include "support/fleet_text.h"

#include <setjmp.h>

#include <cmocka.h>

#define NODES(list) POOL_WITHOUT_NODES "nodes: [" list "]\n    "
#define WEIGHT(weight) NODES("{name: a, address: h:1, weight: " weight "}")

/* clang-format off */
static const char *const mistakes[][2] = {
    {"", "/etc/fleet.yaml:1:1: the file is empty"},
    {"- a", "1:1: the file: expected a mapping"},
    {"workers: 1", "\"pools\" is missing"},
    {"pools: {}", "expected each pool's name"},
    {"pools: {listen: a:1, nodes: []}", "expected each pool's name"},
    {"pools: {main: }", "\"listen\" is missing"},
    {"alpha: {servers: [a:1:1]}", "`ringway import`"},
    {POOL_WITHOUT_NODES, "3:5: \"nodes\" is missing"},
    {POOL "\n---\npools: {}", "7:1: a second document"},
    {POOL "\n\tmode: cache", "6:1: YAML allows no tab"},
    {POOL "mode: caf\xe9\n  ", "save the file as UTF-8"},
    {POOL "routes: [{prefix: \u201ceu\u201d}]", "5:23: this text holds a curly quote"},
    {POOL "mode: {{ mode }}", "template"},
    {POOL "routes: [a", "that starts on line 5"},
    {POOL "routes: [{prefix: eu:, labels: eu}]", "text that ends with ':' needs quotes"},
    {POOL "routes:\n    - prefix: eu:", "or ends with ':'"},
    {POOL "<<: text", "merges a mapping"},
    {"x-a: &a [*a]", "1:10: this alias names no anchor"},

    {POOL "timeuots: {}", "5:5: unknown key \"timeuots\" in a pool; the nearest known one is \"timeouts\""},
    {POOL "interval: 1s", "it belongs in health"},
    {POOL "\nmode: cache", "it belongs in a pool"},
    {POOL "listen: a:1", "5:5: duplicate key \"listen\""},
    {POOL "Listen: a:1", "5:5: duplicate key \"listen\""},
    {POOL "mode: cash", "5:11: mode: expected store or cache, not \"cash\""},
    {POOL "mode: \uff43ache", "in ASCII characters"},
    {"```yaml\n" POOL, "1:1: remove the Markdown code fence"},
    {POOL "mode:", "mode has no value"},
    {POOL "mode: [cache]", "not a list"},
    {POOL "resharding: maybe", "true or false"},
    {POOL "timeouts: {request: 500}", "5:25: request: expected a duration"},
    {POOL "timeouts: {request: 1.5ms}", "whole milliseconds"},
    {POOL "timeouts: {request: 0s}", "from 1ms to 24h"},
    {POOL "timeouts: {idle: -1s}", "from 0s to 30d"},
    {POOL "timeouts: {request: 18446744073709551617ms}", "from 1ms to 24h"},
    {POOL "limits: {client_input: 64MB}", "MiB"},
    {POOL "limits: {arguments: 50.000}", "whole number"},
    {POOL "database: 010", "whole number"},
    {POOL "\nworkers: 0", "from 1 to 256, or auto"},
    {POOL "hot_keys: {bounded_loads: true}", "needs \"mode: cache\""},

    {"pools: {a: {listen: 0.0.0.0:1}}", "allow_unauthenticated"},
    {"pools: {a: {listen: 0.0.0.0:1, tls: {certificate: c, key: k}}}", "allow_unauthenticated"},
    {"pools: {a: {listen: [localhost:1, 127.0.0.1:1]}}", "1:35: duplicate address"},
    {"pools: {a: {listen: 127.0.0.1:1}, b: {listen: 0.0.0.0:1, password: p}}", "duplicate address"},
    {POOL "\nadmin: 127.0.0.1:6380", "duplicate address: line 6"},
    {NODES("{name: a, address: localhost:6380}"), "own listener"},
    {POOL "\n  other: {listen: 0.0.0.0:7001, password: p}", "own listener, from line 6"},
    {POOL "tls:", "tls has no value"},
    {POOL "tls: {certificate: c}", "\"key\" is missing"},
    {POOL "tls: {certificate: c, key: k, verify: true}", "needs \"ca\""},
    {POOL "node_tls: {key: k}", "go together"},
    {POOL "node_user: u", "needs node_password"},

    {NODES(""), "nodes: the list is empty"},
    {NODES("{name: a}"), "\"address\" is missing"},
    {NODES("{name: a b, address: h:1}"), "cannot hold a space"},
    {NODES("{name: \"a\\0\", address: h:1}"), "control character"},
    {NODES("{name: a, address: h:1, labels: \"eu,us\"}"), "[a, b]"},
    {NODES("{name: a, address: h:1}, {name: a, address: h:2}"), "4:45: duplicate node name \"a\""},
    {NODES("{name: a, address: h:1}, {name: b, address: H:1}"), "h:1 already belongs to node \"a\""},
    {NODES("{name: a, address: h:1, replicas: [h:1]}"), "duplicate address"},
    {NODES("{name: a, address: h:1, sentinel: {group: g, addresses: s:1}}"), "not both"},
    {NODES("{name: a, sentinel: &s {group: g, addresses: s:1}}, {name: b, sentinel: *s}"), "g at s:1 already"},
    {NODES("{name: a, sentinel: {group: g, addresses: s:1}}") "ring: nginx", "needs a fixed one"},
    {WEIGHT("0"), "every weight is 0"},
    {WEIGHT("0.0001"), "three decimals"},
    {WEIGHT("2") "ring: jump", "cannot honour weights"},
    {WEIGHT("2") "ring: modulo", "cannot honour weights"},
    {WEIGHT("1.5") "ring: twemproxy", "whole weights"},
    {WEIGHT("1000000") "ring: vnodes", "160000000 points"},
    {POOL "ring: {points: 10}", "\"arcs\" has no such setting"},
    {POOL "ring: {algorithm: vnodes, hash: md5}", "no such setting"},
    {POOL "ring: {arcs: 1000}", "power of two"},
    {POOL "ring: {hash_tag: \"{\"}", "two characters"},

    {POOL "routes: [{prefix: a}, {prefix: a}]", "duplicate prefix \"a\""},
    {POOL "routes: [{prefix: \"a:*\"}]", "not a pattern"},
    {POOL "routes: [{prefix: \"ringway:x\"}]", "reserved"},
    {POOL "routes: [{prefix: a, node: \"\u00e9\"}]", "unknown node \"\\xc3\\xa9\""},
    {POOL "routes: [{prefix: a, node: a, labels: eu}]", "not both"},
    {POOL "routes: [{prefix: a, labels: []}]", "the list is empty"},
    {POOL "routes: [{prefix: a, labels: us}]", "has the label \"us\""},
    {NODES("{name: a, address: h:1, labels: x}, {name: b, address: h:2, labels: y}, "
           "{name: c, address: h:3, labels: [x, y], weight: 0}") "routes: [{prefix: a, labels: [x, y]}]",
     "all of these labels"},
    {POOL "rollout: {ring: vnodes}", "\"percent\" is missing"},
    {POOL "rollout: {percent: 101}", "from 0% to 100%"},
    {POOL "rollout: {percent: 1, labels: us}", "no node has all"},
    {POOL "rollout: {percent: 1, nodes: {name: a, address: h:1}}", "another address"},
    {POOL "rollout: {percent: 1, nodes: {name: b, address: 127.0.0.1:7001}}", "belongs to node \"a\""},
    {POOL "routes: {prefix: a, node: a}\n    rollout: {percent: 1, nodes: {name: b, address: h:1}}",
     "unknown node \"a\" (in the rollout)"},

    {POOL "password: \"\"", "is empty"},
    {POOL "users: []", "the list is empty"},
    {POOL "password: p\n    users: {name: default, passwords: q}", "duplicate user"},
    {POOL "users: {name: u}", "\"passwords\" is missing"},
    {POOL "users: {name: u, passwords: p, keys: []}", "the list is empty"},
    {POOL "users: {name: u, passwords: p, commands: [@read]}", "needs quotes"},
    {POOL "users: {name: u, passwords: p, commands: \"@reed\"}", "unknown command category"},
    {POOL "commands: {deny: [KYES]}", "unknown command \"KYES\""},
    {POOL "commands: {allow: [SYNC]}", "\"sync\" cannot work through a proxy: "},
    {POOL "commands: {declare: [GET]}", "Redis itself"},
    {POOL "commands: {declare: [POST]}", "Redis itself"},
    {POOL "commands: {declare: [\"P*\"]}", "a family such as"},
    {POOL "commands: {declare: [a.b, A.B]}", "duplicate name"},
    {POOL "commands: {declare: {name: a.b, first_key: 2, last_key: 1}}", "before first_key"},
    {POOL "commands: {declare: a.b, deny: a.b}", "remove its declaration"},
};
/* clang-format on */

static void each_mistake_is_named(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        fleet_text_expect_error(mistakes[i][0], mistakes[i][1]);
}

static void no_message_quotes_a_secret(void **state)
{
    (void)state;
    static const char *const slips[] = {
        POOL "password: *hunter2",
        POOL "password: &hunter2",
        POOL "password: !hunter2",
        POOL "password: #hunter2",
        POOL "password: @hunter2",
        POOL "password: {hunter2}",
        POOL "password: {hunter2, hunter2}",
        POOL "password: [hunter2]",
        POOL "password: a: hunter2",
        POOL "password: \"hunter2",
        POOL "pasword: hunter2",
        POOL "mode: cache\n      password:hunter2",
        POOL "users: [{name: u, passwords:hunter2}]",
        POOL "users: [{name: u, passwords: a,hunter2}]",
        NODES("{name: a, address: \"redis://:hunter2@h:1\"}"),
        NODES("{name: a, address: \"hunter2@h:1\"}"),
    };
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        struct text error = {0};
        assert_null(config_parse("f", span_of(slips[i]), &error));
        assert_true(error.length > 0 && !strstr(error.data, "hunter"));
        text_free(&error);
    }
}

static void outsized_files_are_refused(void **state)
{
    (void)state;
    struct text file = {0};
    for (int i = 0; i < 100000; i++)
        text_printf(&file, "[");
    fleet_text_expect_error(file.data, "1:33: nested more than 32 levels");

    text_clear(&file);
    text_printf(&file, "x-0: &a0 [a, b]\n");
    for (int i = 1; i < 80; i++)
        text_printf(&file, "x-%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    fleet_text_expect_error(file.data, "more than 1000000 values");

    text_clear(&file);
    text_printf(&file, "x-a: &a %01000000d\nx-b:\n", 0);
    for (int i = 0; i < 100; i++)
        text_printf(&file, "- *a\n");
    fleet_text_expect_error(file.data, "more than 1000000 values");

    text_clear(&file);
    memset(text_reserve(&file, 17 * MIB), '#', 17 * MIB);
    text_commit(&file, 17 * MIB);
    fleet_text_expect_error(file.data, "larger than 16 MiB");
    text_free(&file);
}

static void only_distinct_subsets_count_towards_ring_memory(void **state)
{
    (void)state;
    for (int subsets = 2; subsets <= 100; subsets += 98) {
        struct text file = {0};
        text_printf(&file, POOL_WITHOUT_NODES "ring: {arcs: 16777216}\n    nodes:\n");
        for (int i = 0; i < 200; i++)
            text_printf(&file, "    - {name: n%d, address: h:%d, labels: l%d}\n", i, i + 1, i % subsets);
        text_printf(&file, "    routes:\n");
        for (int i = 0; i < 200; i++)
            text_printf(&file, "    - {prefix: p%d, labels: l%d}\n", i, i % subsets);
        if (subsets == 2)
            config_release(fleet_text_load(file.data));
        else
            fleet_text_expect_error(file.data, "more than 1024 MiB");
        text_free(&file);
    }
}

static void no_pool_may_flush_or_move_the_keys_of_a_store(void **state)
{
    (void)state;
#define ON(address) "nodes: [{name: n, address: '" address "'}]"
#define WATCHED(group) "nodes: [{name: n, sentinel: {group: " group ", addresses: 'h:1'}}]"
#define CACHE "mode: cache, "
#define FIXED "resharding: false, "
    static const char *const cases[][3] = {
        {ON("h:1"), CACHE ON("H:1"),
         "3:54: node \"n\" also holds the keys of the store \"a\", which pool \"b\" would flush"},
        {CACHE ON("localhost:1"), ON("127.0.0.1:1"), "pool \"a\" would flush"},
        {"database: 1, " ON("h:1"), CACHE FIXED ON("h:1"), "would flush"},
        {"database: 1, " ON("h:1"), CACHE "database: 1, " ON("h:1"), "would flush"},
        {ON("h:1"), CACHE ON("h:2") ", rollout: {percent: 0, nodes: [{name: m, address: 'h:1'}]}",
         "node \"m\""},
        {WATCHED("g"), CACHE WATCHED("g"), "would flush"},
        {ON("h:1"), CACHE "nodes: [{name: n, address: 'h:2', replicas: 'h:1'}]", "would flush"},
        {FIXED ON("h:1"), ON("h:1"), "pool \"b\" would carry off"},
        {ON("h:1"), "database: 1, " ON("h:1"), "pool \"a\" would carry off"},
        {ON("h:1"), CACHE "database: 1, " ON("h:1"), NULL},
        {"database: 2, " ON("h:1"), "database: 1, " ON("h:1"), NULL},
        {FIXED ON("h:1"), FIXED ON("h:1"), NULL},
        {CACHE ON("h:1"), CACHE ON("h:1"), NULL},
        {WATCHED("g"), CACHE WATCHED("other"), NULL},
        {ON("h:1"), CACHE ON("h:2"), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text file = {0};
        text_printf(&file,
                    "pools:\n  a: {listen: '127.0.0.1:6380', %s}\n  b: {listen: '127.0.0.1:6381', %s}\n",
                    cases[i][0], cases[i][1]);
        if (cases[i][2])
            fleet_text_expect_error(file.data, cases[i][2]);
        else
            config_release(fleet_text_load(file.data));
        text_free(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(no_message_quotes_a_secret),
        cmocka_unit_test(no_pool_may_flush_or_move_the_keys_of_a_store),
        cmocka_unit_test(outsized_files_are_refused),
        cmocka_unit_test(only_distinct_subsets_count_towards_ring_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
