#include "base/address.h"
#include "base/text.h"

#include <setjmp.h>

#include <cmocka.h>

static struct address parsed(const char *written)
{
    struct address address;
    assert_null(address_parse(written, &address));
    return address;
}

static void addresses_keep_their_spelling(void **state)
{
    (void)state;
    static const struct {
        const char *written;
        bool local;
    } cases[] = {
        {"127.0.0.1:6379", true},
        {"127.9.9.9:1", true},
        {"[::1]:65535", true},
        {"LocalHost:1", true},
        {"/run/a:1.sock", true},
        {"./a.sock", true},
        {"[::ffff:127.0.0.1]:1", true},
        {"0.0.0.0:1", false},
        {"[::]:1", false},
        {"127.example:1", false},
        {"Redis_2.internal:6379", false},
        {"[::7f00:1]:1", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = parsed(cases[i].written);
        assert_string_equal(address_format(&address).string, cases[i].written);
        assert_int_equal(address_is_local(&address), cases[i].local);
    }
}

static void mistakes_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "host:port"},
        {"6379", "host:port"},
        {"[::1]", "host:port"},
        {":6379", "host is missing"},
        {"a:0", "port"},
        {"a:65536", "port"},
        {"a:", "port"},
        {"::1:6379", "brackets"},
        {"[a]:1", "no IPv6"},
        {"a b:1", "host name"},
        {"10.1:1", "four numbers"},
        {"010.0.0.1:1", "four numbers"},
        {"redis://a:1", "URL"},
        {"unix:/a.sock", "URL"},
        {"/a\n", "control"},
    };
    struct address address;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *problem = address_parse(cases[i][0], &address);
        assert_true(problem && strstr(problem, cases[i][1]));
    }
    struct text written = {0};
    text_printf(&written, "/%0106d", 0);
    assert_null(address_parse(written.data, &address));
    text_printf(&written, "0");
    assert_non_null(address_parse(written.data, &address));
    text_clear(&written);
    text_printf(&written, "a%0255d:1", 0);
    assert_non_null(address_parse(written.data, &address));
    text_free(&written);
}

static void spellings_of_one_address_are_equal(void **state)
{
    (void)state;
    static const struct {
        const char *a, *b;
        bool equal;
    } cases[] = {
        {"[::1]:1", "[0:0::0001]:1", true},
        {"[::ffff:10.0.0.1]:1", "10.0.0.1:1", true},
        {"A.b:1", "a.B:1", true},
        {"a:1", "a:2", false},
        {"/A", "/a", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address a = parsed(cases[i].a);
        struct address b = parsed(cases[i].b);
        assert_int_equal(address_equals(&a, &b), cases[i].equal);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_keep_their_spelling),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(spellings_of_one_address_are_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
