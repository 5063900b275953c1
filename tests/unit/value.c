#include "resp/value.h"
#include "support/resp_fixture.h"

#include <inttypes.h>
#include <stdio.h>

static void assert_next(struct span *rest, char type, int64_t number, const char *string)
{
    struct value value = value_next(rest);
    assert_int_equal(value.type, type);
    assert_int_equal(value.number, number);
    assert_span(value.string, span_of(string));
}

static void reads_every_type(void **state)
{
    (void)state;
    struct span rest = SPAN("%2\r\n+a\r\n:-7\r\n|1\r\n+k\r\n*1\r\n:1\r\n$2\r\nhi\r\n=6\r\ntxt:yo\r\n"
                            "$-1\r\n*-1\r\n_\r\n#t\r\n,1.5\r\n!1\r\nE\r\n>3\r\n");
    assert_next(&rest, '%', 4, "");
    assert_next(&rest, '+', 0, "a");
    assert_next(&rest, ':', -7, "-7");
    assert_next(&rest, '$', 0, "hi");
    assert_next(&rest, '=', 0, "yo");
    for (int i = 0; i < 3; i++)
        assert_next(&rest, '_', 0, "");
    assert_next(&rest, '#', 1, "t");
    assert_next(&rest, ',', 0, "1.5");
    assert_next(&rest, '!', 0, "E");
    assert_next(&rest, '>', 3, "");
    assert_next(&rest, 0, 0, "");
    assert_int_equal(value_skip(&rest).length, 0);
}

static void tells_errors_and_nulls(void **state)
{
    (void)state;
    assert_true(value_is_error_code(SPAN("-BUSY script\r\n"), "BUSY"));
    assert_true(value_is_error_code(SPAN("-BUSY\r\n"), "BUSY"));
    assert_true(value_is_error_code(SPAN("!6\r\nBUSY x\r\n"), "BUSY"));
    assert_false(value_is_error_code(SPAN("-BUSYKEY exists\r\n"), "BUSY"));
    assert_false(value_is_error_code(SPAN("+BUSY\r\n"), "BUSY"));
    assert_true(value_is_null(SPAN("$-1\r\n")) && value_is_null(SPAN("*-1\r\n")) &&
                value_is_null(SPAN("_\r\n")));
    assert_false(value_is_null(SPAN(":-1\r\n")) || value_is_null(SPAN("*0\r\n")));
}

static void assert_formats(int64_t number)
{
    char actual[RESP_HEADER_SIZE];
    char expected[RESP_HEADER_SIZE];
    (void)snprintf(expected, sizeof expected, ":%" PRId64 "\r\n", number);
    assert_span((struct span){actual, resp_format_header(actual, ':', number)}, span_of(expected));
}

static void formats_numbers_of_every_length(void **state)
{
    (void)state;
    assert_formats(INT64_MIN);
    assert_formats(INT64_MAX);
    for (int64_t power = 1000000000000000000; power; power /= 10) {
        assert_formats(power);
        assert_formats(power - 1);
        assert_formats(-power);
    }
}

static void writes_each_protocol(void **state)
{
    (void)state;
    const struct span expected[] = {
        [RESP2] = SPAN("$-1\r\n*-1\r\n*4\r\n*3\r\n$2\r\nhi\r\n$3\r\n-15\r\n"),
        [RESP3] = SPAN("_\r\n_\r\n%2\r\n>3\r\n=6\r\ntxt:hi\r\n$3\r\n-15\r\n"),
    };
    for (enum protocol protocol = RESP2; protocol < PROTOCOL_COUNT; protocol++) {
        struct text out = {0};
        resp_put_null(&out, protocol);
        resp_put_null_array(&out, protocol);
        resp_put_map_header(&out, protocol, 2);
        resp_put_push_header(&out, protocol, 3);
        resp_put_verbatim(&out, protocol, SPAN("hi"));
        resp_put_bulk_integer(&out, -15);
        assert_span(text_span(&out), expected[protocol]);
        text_free(&out);
    }
}

static void an_error_stays_one_line(void **state)
{
    (void)state;
    struct text out = {0};
    resp_put_error(&out, "ERR %s", "a\r\n+OK");
    resp_put_error_message(&out, SPAN("ERR b\n"));
    assert_span(text_span(&out), SPAN("-ERR a  +OK\r\n-ERR b \r\n"));
    text_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_type),
        cmocka_unit_test(tells_errors_and_nulls),
        cmocka_unit_test(formats_numbers_of_every_length),
        cmocka_unit_test(writes_each_protocol),
        cmocka_unit_test(an_error_stays_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
