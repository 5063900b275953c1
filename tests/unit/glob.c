/* tests/e2e/test_command_table.py also compares random patterns with a real server. */
#include "resp/glob.h"
#include "support/resp_fixture.h"

static void matches_binary_text_and_letter_case(void **state)
{
    (void)state;
    assert_true(glob_matches(SPAN("a\0*[^x]?"), SPAN("a\0\0\0\xff")));
    assert_false(glob_matches(SPAN("a\0*"), SPAN("a")));
    assert_false(glob_matches(SPAN("X[A-C]*"), SPAN("xb")));
}

/* Backtracking over every star would never finish. */
static void many_stars_take_no_time(void **state)
{
    (void)state;
    unsigned seed = 1;
    struct text pattern = {0};
    struct text subject = {0};
    for (int i = 0; i < 50000; i++)
        text_append(&pattern, SPAN("a*"));
    append_seeded(&subject, &seed, SPAN("a"), 200000);
    assert_true(glob_matches(text_span(&pattern), text_span(&subject)));
    text_append(&pattern, SPAN("b"));
    assert_false(glob_matches(text_span(&pattern), text_span(&subject)));
    text_free(&pattern);
    text_free(&subject);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_binary_text_and_letter_case),
        cmocka_unit_test(many_stars_take_no_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
