#include "base/log.h"
#include "base/text.h"

#include <jansson.h>
#include <setjmp.h>
#include <unistd.h>
#include <uv.h>

#include <cmocka.h>

/* Standard error goes to a pipe that nobody reads until the test says so. */
static int pipe_ends[2];
static int real_stderr;
static struct text output;

static void capture(enum log_format format)
{
    assert_int_equal(pipe(pipe_ends), 0);
    real_stderr = dup(STDERR_FILENO);
    dup2(pipe_ends[1], STDERR_FILENO);
    close(pipe_ends[1]);
    text_free(&output);
    log_configure(LOG_LEVEL_INFO, format);
    log_start();
}

static bool read_some(void)
{
    ssize_t got = read(pipe_ends[0], text_reserve(&output, 64 * KIB), 64 * KIB);
    text_commit(&output, got > 0 ? (size_t)got : 0);
    return got > 0;
}

static void read_all(void *unused)
{
    (void)unused;
    while (read_some())
        continue;
}

static void finish(void)
{
    uv_thread_t reader;
    assert_int_equal(uv_thread_create(&reader, read_all, NULL), 0);
    log_stop();
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    uv_thread_join(&reader);
    close(pipe_ends[0]);
}

/* Counts the lines that hold `marker`, and adds up what log_dropped owns up to. */
static void tally(const char *marker, long *written, long *dropped)
{
    char *rest = NULL;
    *written = *dropped = 0;
    for (char *line = strtok_r(output.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *report = strstr(line, " log_dropped ");
        if (report)
            *dropped += strtol(report + strlen(" log_dropped "), NULL, 10);
        else
            *written += strstr(line, marker) != NULL;
    }
}

static void a_line_is_prompt_and_stays_one_line(void **state)
{
    (void)state;
    capture(LOG_FORMAT_TEXT);
    log_debug("hidden", "below the level");
    log_warning("odd_key", "key %s", "a\nb\x1b[2J\\");
    bool arrived = read_some();
    finish();
    assert_true(arrived);
    assert_string_equal(output.data + strlen("2000-01-01T00:00:00.000"),
                        "Z warning odd_key key a\\x0ab\\x1b[2J\\\\\n");
}

static void json_is_valid_for_any_bytes_and_bounded(void **state)
{
    (void)state;
    capture(LOG_FORMAT_JSON);
    log_error("odd_key", "\"\xff\n%100000s", "");
    finish();
    json_t *line = json_loads(output.data, 0, NULL);
    const char *time = "";
    const char *level = "";
    const char *event = "";
    const char *message = "";
    assert_int_equal(
        json_unpack(line, "{ssssssss}", "time", &time, "level", &level, "event", &event, "message", &message),
        0);
    assert_string_equal(level, "error");
    assert_string_equal(event, "odd_key");
    assert_true(span_starts_with(span_of(message), SPAN("\"\\xff\\x0a ")));
    assert_in_range(output.length, 4000, 4300);
    json_decref(line);
}

static void flood(void *width)
{
    for (int i = 0; i < 5000; i++)
        log_info(*(int *)width ? "wide" : "narrow", "flood %*d", *(int *)width, i);
}

static void a_flood_is_counted_and_spares_other_events(void **state)
{
    (void)state;
    capture(LOG_FORMAT_TEXT);
    int width = 0;
    uv_thread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        uv_thread_create(&threads[i], flood, &width);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        uv_thread_join(&threads[i]);
    log_info("rare", "still heard");
    finish();
    assert_non_null(strstr(output.data, "still heard"));
    long written = 0;
    long dropped = 0;
    tally("flood", &written, &dropped);
    assert_in_range(written, LOG_BURST, 5000);
    assert_int_equal(written + dropped, 15000);
}

static void a_full_pipe_stops_no_caller(void **state)
{
    (void)state;
    capture(LOG_FORMAT_TEXT);
    flood(&(int){4000});
    finish();
    long written = 0;
    long dropped = 0;
    tally("flood", &written, &dropped);
    assert_in_range(written, 1, LOG_BURST - 1);
    assert_int_equal(written + dropped, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_prompt_and_stays_one_line),
        cmocka_unit_test(json_is_valid_for_any_bytes_and_bounded),
        cmocka_unit_test(a_flood_is_counted_and_spares_other_events),
        cmocka_unit_test(a_full_pipe_stops_no_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
