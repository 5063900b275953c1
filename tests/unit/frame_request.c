#include "resp/value.h"
#include "support/frame_properties.h"
#include "support/resp_fixture.h"

static const struct request_limits roomy = {.arguments = 4 * MIB, .bulk = 512 * MIB, .size = GIB};
static struct framed_request request;

static enum frame_status frame_within(struct span input, const struct request_limits *limits)
{
    check_request_framing(input, limits, 1 + input.length / 500);
    return frame_request(&(struct request_framer){0}, input, limits, &request);
}

static void assert_refused(struct span input, const struct request_limits *limits, const char *cause)
{
    assert_int_equal(frame_within(input, limits), FRAME_INVALID);
    assert_true(span_starts_with(span_of(request.error), SPAN("ERR Protocol error: ")));
    assert_string_equal(request.error + strlen("ERR Protocol error: "), cause);
}

static int free_request(void **state)
{
    (void)state;
    framed_request_free(&request);
    return 0;
}

static void takes_one_request_in_place(void **state)
{
    (void)state;
    struct span input = SPAN("*3\r\n$3\r\nSET\r\n$3\r\n\r\n\0\r\n$0\r\n\r\n*1\r\n");
    assert_int_equal(frame_within(input, &roomy), FRAME_COMPLETE);
    assert_int_equal(request.length, input.length - 4);
    assert_ptr_equal(request.frame.data, input.data);
    assert_int_equal(request.argc, 3);
    assert_span(request.argv[1], SPAN("\r\n\0"));
    assert_span(request.argv[2], SPAN(""));
}

static void skips_what_redis_ignores(void **state)
{
    (void)state;
    const char *ignored[] = {"*0\r\n", "*-1\r\n", "*-10\r\n", "\r\n", "\n", " \t \r\n"};
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        assert_int_equal(frame_within(span_of(ignored[i]), &roomy), FRAME_EMPTY);
        assert_int_equal(request.length, strlen(ignored[i]));
    }
}

static void names_each_malformation(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"*01\r\n", "invalid multibulk length"},
        {"*-0\r\n", "invalid multibulk length"},
        {"*\r\n", "invalid multibulk length"},
        {"*1\rx", "invalid multibulk length"},
        {"*2147483648\r\n", "invalid multibulk length"},
        {"*1111111111111111111", "invalid multibulk length"},
        {"*1\r\n$04\r\n", "invalid bulk length"},
        {"*1\r\n$+4\r\n", "invalid bulk length"},
        {"*1\r\n$-1\r\n", "invalid bulk length"},
        {"*1\r\n$4\nPING\r\n", "invalid bulk length"},
        {"*1\r\n$536870913\r\n", "invalid bulk length"},
        {"*1\r\n$18446744073709551617\r\nx\r\n", "invalid bulk length"},
        {"*1\r\n:1\r\n", "expected '$', got ':'"},
        {"*1\r\n\r\n", "expected '$', got ' '"},
        {"*1\r\n$1\r\nabc\r\n", "expected CRLF after bulk data"},
        {"get \"a\n", "unbalanced quotes in request"},
        {"get 'a'b\n", "unbalanced quotes in request"},
        {"POST / HTTP/1.1\r\n", "this port speaks the Redis protocol, not HTTP"},
        {"Host: localhost\r\n", "this port speaks the Redis protocol, not HTTP"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(span_of(cases[i][0]), &roomy, cases[i][1]);
    assert_refused(SPAN("get a\0b\n"), &roomy, "NUL byte in inline request");
}

static void refuses_past_a_limit_before_the_data_comes(void **state)
{
    (void)state;
    struct request_limits limits = {.arguments = 2, .bulk = 5, .size = 24};
    assert_int_equal(frame_within(SPAN("*2\r\n$3\r\nGET\r\n$5\r\nabcde\r\n"), &limits), FRAME_COMPLETE);
    assert_refused(SPAN("*3\r\n"), &limits, "more arguments than limits.arguments (2)");
    assert_refused(SPAN("a b c\n"), &limits, "more arguments than limits.arguments (2)");
    assert_refused(SPAN("*1\r\n$6\r\n"), &limits, "invalid bulk length");
    const char *too_large = "request larger than limits.request_size (24 bytes)";
    assert_refused(SPAN("*2\r\n$4\r\nECHO\r\n$5\r\n"), &limits, too_large);
    assert_refused(SPAN("echo 12345678901234567890"), &limits, too_large);

    limits.before_auth = true;
    assert_refused(SPAN("*3\r\n"), &limits, "unauthenticated multibulk length");
    assert_refused(SPAN("*1\r\n$6\r\n"), &limits, "unauthenticated bulk length");
}

static void bounds_an_inline_line(void **state)
{
    (void)state;
    static char line[64 * KIB];
    memset(line, 'a', sizeof line);
    assert_refused((struct span){line, sizeof line}, &roomy, "too big inline request");
    line[sizeof line - 1] = '\n';
    assert_int_equal(frame_within((struct span){line, sizeof line}, &roomy), FRAME_COMPLETE);
    assert_int_equal(request.argv[0].length, sizeof line - 1);
}

static void reencodes_inline_commands(void **state)
{
    (void)state;
    assert_int_equal(frame_within(SPAN(" set\t\"a \\x00\\n\\\"\"  'it\\'s\\n' \"\"\r\nmore"), &roomy),
                     FRAME_COMPLETE);
    assert_span(request.frame, SPAN("*4\r\n$3\r\nset\r\n$5\r\na \0\n\"\r\n$6\r\nit's\\n\r\n$0\r\n\r\n"));
}

static void allocates_nothing_on_a_claim(void **state)
{
    (void)state;
    framed_request_free(&request);
    assert_int_equal(frame_within(SPAN("*4000000\r\n$500000000\r\n"), &roomy), FRAME_PARTIAL);
    assert_int_equal(request.argv_capacity, 0);
    assert_int_equal(request.length, 22 + 500000000 + 2);
}

/* Starting over at each byte would take hours. */
static void resumes_in_linear_time_and_gives_memory_back(void **state)
{
    (void)state;
    enum {
        COUNT = 300000
    };
    struct text input = {0};
    resp_put_header(&input, '*', COUNT);
    for (int i = 0; i < COUNT; i++)
        resp_put_bulk_integer(&input, i);
    struct request_framer framer = {0};
    size_t fed = 1;
    while (frame_request(&framer, (struct span){input.data, fed}, &roomy, &request) == FRAME_PARTIAL)
        fed++;
    assert_int_equal(fed, input.length);
    assert_int_equal(request.argc, COUNT);
    assert_span(request.argv[COUNT - 1], SPAN("299999"));
    text_free(&input);

    assert_int_equal(frame_within(SPAN("*1\r\n$4\r\nPING\r\n"), &roomy), FRAME_COMPLETE);
    assert_in_range(request.argv_capacity, 1, 1000);
}

static void serves_another_client_between_pieces(void **state)
{
    (void)state;
    struct span slow = SPAN("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n");
    struct request_framer framer = {0};
    assert_int_equal(frame_request(&framer, (struct span){slow.data, 15}, &roomy, &request), FRAME_PARTIAL);
    assert_int_equal(frame_within(SPAN("*2\r\n$4\r\nECHO\r\n$1\r\nx\r\n"), &roomy), FRAME_COMPLETE);
    assert_int_equal(frame_request(&framer, slow, &roomy, &request), FRAME_COMPLETE);
    assert_span(request.argv[0], SPAN("GET"));
}

static void random_requests_frame_alike_however_cut_or_damaged(void **state)
{
    (void)state;
    unsigned seed = 1;
    struct text input = {0};
    size_t refused = 0;
    for (int round = 0; round < 2000; round++) {
        size_t argc = 1 + seeded_below(&seed, 12);
        text_clear(&input);
        resp_put_header(&input, '*', (int64_t)argc);
        for (size_t i = 0; i < argc; i++) {
            size_t length = seeded_below(&seed, seeded_below(&seed, 8) ? 12 : 130);
            resp_put_header(&input, '$', (int64_t)length);
            append_seeded(&input, &seed, FRAMING_BYTES, length);
            text_append(&input, SPAN("\r\n"));
        }
        assert_int_equal(frame_within(text_span(&input), &roomy), FRAME_COMPLETE);
        assert_int_equal(request.argc, argc);
        assert_span(request.frame, text_span(&input));

        damage_one_byte(&input, &seed);
        struct request_limits limits = {.arguments = 11, .bulk = 120, .size = 20 + seeded_below(&seed, 900)};
        refused +=
            check_request_framing(text_span(&input), &limits, 1 + seeded_below(&seed, 9)) == FRAME_INVALID;
    }
    assert_in_range(refused, 200, 1800);
    text_free(&input);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_one_request_in_place),
        cmocka_unit_test(skips_what_redis_ignores),
        cmocka_unit_test(names_each_malformation),
        cmocka_unit_test(refuses_past_a_limit_before_the_data_comes),
        cmocka_unit_test(bounds_an_inline_line),
        cmocka_unit_test(reencodes_inline_commands),
        cmocka_unit_test(allocates_nothing_on_a_claim),
        cmocka_unit_test(resumes_in_linear_time_and_gives_memory_back),
        cmocka_unit_test(serves_another_client_between_pieces),
        cmocka_unit_test(random_requests_frame_alike_however_cut_or_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, free_request);
}
