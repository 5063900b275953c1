#include "support/fleet_text.h"

#include <setjmp.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

static void the_sample_file_has_the_defaults(void **state)
{
    (void)state;
    struct text error = {0};
    struct config *config = config_load("conf/fleet.yaml", &error);
    assert_non_null(config);
    const struct config_pool *pool = config->pools;
    assert_true(config->workers == 1 && !config->admin && config->drain_timeout == 10000);
    assert_true(config->log.level == LOG_LEVEL_INFO && config->limits.memory == 2 * GIB);
    assert_true(pool->mode == MODE_CACHE && pool->transactions == TRANSACTIONS_SPLIT);
    assert_true(pool->user_count == 0 && !pool->tls.enabled && !pool->node_tls.enabled);
    assert_true(pool->health.interval == 500 && pool->failover.max_ejected_percent == 50);
    assert_true(pool->hot_keys.load_factor_percent == 125 && pool->slowlog.slower_than == 10000);
    assert_true(pool->resharding.enabled && pool->limits.request_size == GIB);
    assert_true(pool->layout->node_count == 4 && pool->layout->nodes[3].weight == RING_WEIGHT_UNIT);
    assert_string_equal(pool->layout->ring.hash_tag, "{}");
    assert_int_equal(config->warnings.count, 0);
    config_release(config);
}

static void values_are_read_as_people_type_them(void **state)
{
    (void)state;
    struct config *config = fleet_text_load(
        "\ufeff---\r\nWorkers: AUTO\r\ndrain-timeout: 1.5 S\r\nwatch: Yes\r\ncontrol_socket: ./run/c\r\n" POOL
        "limits: {client_input: 1.5Gi, client_output: \"64 mib\"}\r\n    timeouts: {idle: 0}\r\n    "
        "health:\r\n"
        "    ring: {algorithm: TwemProxy, hash_tag: {}}\r\n    node_tls: true\r\n"
        "    tls: {certificate: c.pem, key: /k.pem, ca: ../ca.pem}\r\n---\r\n");
    const struct config_pool *pool = config->pools;
    assert_true(config->workers == 0 && config->drain_timeout == 1500 && config->watch);
    assert_true(pool->limits.client_input == 1536 * MIB && pool->limits.client_output == 64 * MIB);
    assert_true(pool->health.failures == 3 && pool->transactions == TRANSACTIONS_ATOMIC);
    assert_true(pool->node_tls.enabled && pool->node_tls.verify && pool->tls.enabled && pool->tls.verify);
    assert_string_equal(pool->layout->ring.hash_tag, "{}");
    assert_string_equal(config->control_socket, "/etc/run/c");
    assert_string_equal(pool->tls.certificate, "/etc/c.pem");
    assert_string_equal(pool->tls.key, "/k.pem");
    config_release(config);
}

static void own_keys_win_over_merged_ones_and_earlier_over_later(void **state)
{
    (void)state;
    struct config *config =
        fleet_text_load("x-a: &a {database: 1, mode: cache}\n"
                        "x-b: &b {<<: {node_password: p}, database: 2, timeouts: {idle: 1m}}\n" POOL
                        "<<: [*a, *b]\n    Mode: store");
    const struct config_pool *pool = config->pools;
    assert_true(pool->database == 1 && pool->mode == MODE_STORE && pool->timeouts.idle == 60000);
    assert_string_equal(pool->node_password, "p");
    config_release(config);
}

static bool is_refused(const struct config_pool *pool, const char *name)
{
    return pool->commands.refused[command_named(span_of(name))->index];
}

static void allow_and_deny_cover_subcommands(void **state)
{
    (void)state;
    struct config *config = fleet_text_load(POOL);
    assert_true(is_refused(config->pools, "config|get") && !is_refused(config->pools, "keys"));
    config_release(config);
    config = fleet_text_load(POOL "commands: {allow: CONFIG, deny: [config set, KEYS, Script]}");
    assert_true(!is_refused(config->pools, "config|get") && is_refused(config->pools, "config|set"));
    assert_true(is_refused(config->pools, "keys") && is_refused(config->pools, "script|load"));
    config_release(config);
    config = fleet_text_load(POOL "commands: {allow: CONFIG GET}");
    assert_true(!is_refused(config->pools, "config|get") && is_refused(config->pools, "config|set"));
    config_release(config);
}

static void the_longest_declaration_wins(void **state)
{
    (void)state;
    struct config *config =
        fleet_text_load(POOL "commands: {declare: [M.*, {name: m.x.*, writes: no}, "
                             "{name: M.X.Set, first_key: 2, last_key: -2, key_step: 2}]}");
    const struct config_pool *pool = config->pools;
    assert_int_equal(config_declared_command(pool, SPAN("m.Get"))->flags, COMMAND_WRITES | COMMAND_ONE_KEY);
    assert_int_equal(config_declared_command(pool, SPAN("M.X.GET"))->flags, COMMAND_READS | COMMAND_ONE_KEY);
    assert_null(config_declared_command(pool, SPAN("m.")));
    assert_null(config_declared_command(pool, SPAN("mx.get")));

    const struct command *set = config_declared_command(pool, SPAN("m.x.set"));
    struct span argv[7] = {0};
    struct key_list keys = {0};
    assert_true(set->index == command_count() && set->arity == -4);
    assert_null(command_keys(set, COUNT_OF(argv), argv, &keys));
    assert_true(keys.count == 2 && keys.positions[0] == 2 && keys.positions[1] == 4);
    free(keys.positions);
    config_release(config);
}

static void a_users_rules_apply_in_order(void **state)
{
    (void)state;
    struct config *config = fleet_text_load(
        POOL
        "commands: {declare: [m.*, {name: m.get, writes: no}]}\n    password: p\n    users:\n"
        "    - {name: a, passwords: [p, q], commands: ['@read', '-@dangerous', +incr, -strlen], keys: 'a:'}\n"
        "    - {name: b, passwords: p, commands: ['-@all', -select, -auth, script]}\n"
        "    - {name: c, passwords: p, commands: ['-@dangerous'], keys: 'a:', channels: 'b:'}");
    const struct config_pool *pool = config->pools;
    static const char *const rights[][2] = {
        {"get", "yyny"},    {"set", "ynny"},  {"keys", "ynnn"},           {"incr", "yyny"},
        {"strlen", "ynny"}, {"ping", "yyyy"}, {"client|setname", "yyyy"}, {"client|kill", "ynnn"},
        {"select", "yyny"}, {"auth", "yyyy"}, {"script|load", "ynyn"},    {"m.get", "yyny"},
        {"m.set", "ynny"},
    };
    for (size_t i = 0; i < COUNT_OF(rights); i++) {
        struct span name = span_of(rights[i][0]);
        const struct command *command =
            command_named(name) ? command_named(name) : config_declared_command(pool, name);
        char found[5] = "";
        for (size_t user = 0; user < 4; user++)
            found[user] = config_user_may_run(pool, &pool->users[user], command) ? 'y' : 'n';
        assert_string_equal(found, rights[i][1]);
    }
    assert_string_equal(pool->users[0].name, "default");
    assert_string_equal(pool->users[1].channel_prefixes.items[0], "a:");
    assert_string_equal(pool->users[3].channel_prefixes.items[0], "b:");
    config_release(config);
}

static void write_file(const char *path, const char *content)
{
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static void expect_unreadable(const char *path, const char *expected)
{
    struct text error = {0};
    assert_null(config_load(path, &error));
    assert_non_null(strstr(text_string(&error), expected));
    struct config *config = config_load_without_secrets(path, &error);
    assert_non_null(config);
    config_release(config);
    text_free(&error);
}

static void secrets_come_from_files_and_variables(void **state)
{
    (void)state;
    char directory[] = "/tmp/ringway-config-XXXXXX";
    struct text fleet = {0};
    struct text secret = {0};
    struct text error = {0};
    assert_non_null(mkdtemp(directory));
    text_printf(&fleet, "%s/fleet.yaml", directory);
    text_printf(&secret, "%s/secret", directory);
    write_file(fleet.data, POOL "password: {file: secret}\n    node_password: {env: RINGWAY_TEST_SECRET}");

    assert_int_equal(setenv("RINGWAY_TEST_SECRET", "from variable", 1), 0);
    expect_unreadable(fleet.data, "5:22: password: cannot read this file: No such file");
    write_file(secret.data, "\n");
    expect_unreadable(fleet.data, "the secret is empty");
    write_file(secret.data, "\ufefffrom file\r\n");
    struct config *config = config_load(fleet.data, &error);
    assert_non_null(config);
    assert_string_equal(config->pools->users->passwords.items[0], "from file");
    assert_string_equal(config->pools->node_password, "from variable");
    config_release(config);
    assert_int_equal(unsetenv("RINGWAY_TEST_SECRET"), 0);
    expect_unreadable(fleet.data, "variable is not set");
    write_file(fleet.data, POOL "node_tls: {ca: missing.pem}");
    expect_unreadable(fleet.data, "missing.pem: No such file");

    assert_true(unlink(fleet.data) == 0 && unlink(secret.data) == 0 && rmdir(directory) == 0);
    text_free(&fleet);
    text_free(&secret);
}

static void unwise_settings_load_with_a_warning(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {POOL "ring: {algorithm: twemproxy, hash: crc32}", "5:40: crc32 with ketama"},
        {POOL "failover: {depth: 1}", "no effect"},
        {POOL "commands: {declare: JSON.GET}", "built in"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = fleet_text_load(cases[i][0]);
        assert_int_equal(config->warnings.count, 1);
        assert_non_null(strstr(config->warnings.items[0], cases[i][1]));
        config_release(config);
    }
}

/* A failed probe is repeated at once, and the window stretches, so such a node still goes down. */
static void a_long_health_interval_needs_no_warning(void **state)
{
    (void)state;
    struct config *config = fleet_text_load(POOL "health: {interval: 6s, window: 1s}");
    assert_int_equal(config->warnings.count, 0);
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sample_file_has_the_defaults),
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(own_keys_win_over_merged_ones_and_earlier_over_later),
        cmocka_unit_test(allow_and_deny_cover_subcommands),
        cmocka_unit_test(the_longest_declaration_wins),
        cmocka_unit_test(a_users_rules_apply_in_order),
        cmocka_unit_test(secrets_come_from_files_and_variables),
        cmocka_unit_test(unwise_settings_load_with_a_warning),
        cmocka_unit_test(a_long_health_interval_needs_no_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
