/* tests/e2e/test_command_table.py compares the table with a real server. */
#include "resp/command.h"
#include "support/resp_fixture.h"

#include <ctype.h>

/* Every byte of every name takes every value. Only a change of case may find the same command. */
static void finds_exactly_the_names_in_the_table(void **state)
{
    (void)state;
    for (size_t index = 0; index < command_count(); index++) {
        const struct command *command = command_at(index);
        assert_int_equal(command->index, index);
        char *name = duplicate_string(command->name);
        struct span whole = span_of(name);
        for (size_t at = 0; at < whole.length; at++) {
            for (int byte = 0; byte < 256; byte++) {
                name[at] = (char)byte;
                const struct command *found = command_named(whole);
                assert_true((found == command) == (tolower(byte) == command->name[at]));
                assert_true(!found || span_is_word(whole, found->name));
            }
            name[at] = (char)toupper((unsigned char)command->name[at]);
        }
        free(name);
    }
    assert_null(command_named(SPAN("")));
    assert_null(command_named(SPAN("get|get")));
    assert_null(command_named(SPAN("geet")));
}

static void finds_subcommands_through_their_container(void **state)
{
    (void)state;
    const struct span argv[] = {SPAN("Config"), SPAN("GET"), SPAN("config|get")};
    const struct command *container = command_find(1, argv);
    assert_string_equal(command_find(2, argv)->name, "config|get");
    assert_ptr_equal(command_container(command_find(2, argv)), container);
    assert_true(command_has_subcommands(container));
    assert_null(command_container(container));
    assert_string_equal(command_find(2, argv + 1)->name, "get");
    assert_null(command_find(1, argv + 2));
}

static void rows_are_consistent(void **state)
{
    (void)state;
    for (size_t index = 0; index < command_count(); index++) {
        const struct command *command = command_at(index);
        if (command->kind == KIND_REFUSED)
            assert_non_null(command->note);
        if (command->kind == KIND_KEYED || command->kind == KIND_SPLIT || command->kind == KIND_BLOCKING) {
            assert_true(command->first_key > 0 || command->key_finder);
            assert_true(!(command->flags & COMMAND_READS) != !(command->flags & COMMAND_WRITES));
            assert_true(!(command->categories & command_category_named(SPAN("Blocking"))) ==
                        (command->kind != KIND_BLOCKING));
        }
        assert_true(command->first_key < abs(command->arity) && command->last_key < abs(command->arity));
    }
}

/* `keys` and `patterns` list positions, one digit each. */
static void assert_keys(struct span line, const char *keys, const char *patterns)
{
    struct span argv[16];
    size_t argc = 0;
    for (const char *space; (space = memchr(line.data, ' ', line.length));
         line = span_after(line, argv[argc++].length + 1))
        argv[argc] = (struct span){line.data, (size_t)(space - line.data)};
    argv[argc++] = line;

    struct key_list list = {0};
    assert_null(command_keys(command_find(argc, argv), argc, argv, &list));
    assert_int_equal(list.count, strlen(keys));
    for (size_t i = 0; i < list.count; i++)
        assert_int_equal(list.positions[i], keys[i] - '0');
    assert_int_equal(list.pattern_count, strlen(patterns));
    for (size_t i = 0; i < list.pattern_count; i++)
        assert_int_equal(list.patterns[i], patterns[i] - '0');
    free(list.positions);
}

static void lists_the_patterns_of_sort(void **state)
{
    (void)state;
    assert_keys(SPAN("sort k by w* get a* get b* get c*->f"), "1", "3579");
    assert_keys(SPAN("sort k by nosort get # get a* store d"), "19", "7");
    assert_keys(SPAN("sort k get store alpha"), "1", "");
}

static void an_option_with_a_nul_hides_no_key(void **state)
{
    (void)state;
    assert_keys(SPAN("sort k store\0x d get\0 p*"), "13", "5");
    assert_keys(SPAN("georadiusbymember k m 1 km store\0 d"), "16", "");
    assert_keys(SPAN("xread streams\0 a b streams 0 0 0"), "234", "");
}

static void lists_keys_of_commands_that_redis_7_lacks(void **state)
{
    (void)state;
    assert_keys(SPAN("msetex 2 a 1 b 2 ex 5"), "24", "");
    assert_keys(SPAN("sunioncard 2 a b approx"), "23", "");
    assert_keys(SPAN("xread maxcount 5 streams a 0"), "4", "");
    assert_keys(SPAN("json.mget a b $"), "12", "");
    assert_keys(SPAN("json.mset a $ 1 b $ 2"), "14", "");
    assert_keys(SPAN("tdigest.merge d 2 a b override"), "134", "");
}

static void a_declared_range_stops_at_the_last_argument(void **state)
{
    (void)state;
    struct command declared = {
        .index = (uint16_t)command_count(), .first_key = 1, .last_key = 5, .key_step = 1};
    const struct span argv[] = {SPAN("mine"), SPAN("a"), SPAN("b")};
    struct key_list list = {0};
    assert_null(command_keys(&declared, 3, argv, &list));
    assert_int_equal(list.count, 2);
    declared.last_key = -9;
    assert_null(command_keys(&declared, 3, argv, &list));
    assert_int_equal(list.count, 0);
    assert_null(command_container(&declared));
    free(list.positions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_exactly_the_names_in_the_table),
        cmocka_unit_test(finds_subcommands_through_their_container),
        cmocka_unit_test(rows_are_consistent),
        cmocka_unit_test(lists_the_patterns_of_sort),
        cmocka_unit_test(an_option_with_a_nul_hides_no_key),
        cmocka_unit_test(lists_keys_of_commands_that_redis_7_lacks),
        cmocka_unit_test(a_declared_range_stops_at_the_last_argument),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
