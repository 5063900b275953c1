#include "resp/value.h"
#include "support/frame_properties.h"
#include "support/resp_fixture.h"

static const char *const scalars[] = {
    "+OK\r\n",
    "+\r\n",
    "-E1\r\n",
    "-ERR lone \r and \n\r\r\n",
    ":-12\r\n",
    "_\r\n",
    "#t\r\n",
    ",-inf\r\n",
    "(123456789012345678901234567890\r\n",
    "$-1\r\n",
    "*-1\r\n",
    "$0\r\n\r\n",
    "$12\r\n\r\n$1\r\n*2\r\n\r\n\r\n",
    "=6\r\ntxt:hi\r\n",
    "!3\r\nERR\r\n",
};

static void append_random_value(struct text *out, unsigned *seed, int depth)
{
    if (depth == 0 || seeded_below(seed, 3) == 0) {
        text_append(out, span_of(scalars[seeded_below(seed, COUNT_OF(scalars))]));
        return;
    }
    char type = "*~>%|"[seeded_below(seed, 5)];
    size_t count = seeded_below(seed, 4);
    resp_put_header(out, type, (int64_t)count);
    for (count = count * (type == '%' || type == '|' ? 2 : 1) + (type == '|'); count; count--)
        append_random_value(out, seed, depth - 1);
}

static void random_replies_frame_alike_however_cut_or_damaged(void **state)
{
    (void)state;
    unsigned seed = 1;
    struct text input = {0};
    size_t refused = 0;
    for (int round = 0; round < 2000; round++) {
        text_clear(&input);
        append_random_value(&input, &seed, 3);
        size_t length = input.length;
        assert_int_equal(check_reply_framing(text_span(&input), 1), FRAME_COMPLETE);
        append_random_value(&input, &seed, 1);
        struct span rest = text_span(&input);
        assert_int_equal(value_skip(&rest).length, length);

        damage_one_byte(&input, &seed);
        refused += check_reply_framing(text_span(&input), 1 + seeded_below(&seed, 9)) == FRAME_INVALID;
    }
    assert_in_range(refused, 200, 1800);
    text_free(&input);
}

static void refuses_what_no_server_sends(void **state)
{
    (void)state;
    const char *cases[] = {"HTTP/1.1",
                           "\r\n",
                           "$?\r\n",
                           "*?\r\n",
                           "$-2\r\n",
                           "%-1\r\n",
                           "=-1\r\n",
                           "$1\r\nabc",
                           "$01\r\n",
                           "*9223372036854775807\r\n",
                           "%999999999999999999\r\n%999999999999999999\r\n%999999999999999999\r\n"};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(check_reply_framing(span_of(cases[i]), 1), FRAME_INVALID);
}

/* Starting over at each byte would take hours, and recursion would overflow the stack. */
static void deep_and_long_replies_take_linear_time(void **state)
{
    (void)state;
    struct text input = {0};
    for (int depth = 0; depth < 500000; depth++)
        text_append(&input, SPAN("*1\r\n"));
    text_append(&input, SPAN("+"));
    memset(text_reserve(&input, MIB), '\r', MIB);
    text_commit(&input, MIB);
    text_append(&input, SPAN("\n"));

    struct reply_framer framer = {0};
    size_t length = 0;
    size_t fed = 0;
    while (frame_reply(&framer, (struct span){input.data, fed}, &length) == FRAME_PARTIAL)
        fed++;
    assert_int_equal(fed, input.length);
    assert_int_equal(length, input.length);
    text_free(&input);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_replies_frame_alike_however_cut_or_damaged),
        cmocka_unit_test(refuses_what_no_server_sends),
        cmocka_unit_test(deep_and_long_replies_take_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
