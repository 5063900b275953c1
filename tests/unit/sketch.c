#include "proxy/sketch.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define SECOND 1000000000ULL
#define KEY_COUNT 1000000
/* What a worker samples of a million requests a second. */
#define SAMPLES_A_SECOND 16000

struct stream {
    double *cumulative;
    unsigned short seed[3];
    uint64_t now;
    struct sketch *sketch;
};

static struct stream stream_open(double exponent)
{
    struct stream stream = {.cumulative = allocate_zeroed(KEY_COUNT, sizeof(double)), .seed = {1, 2, 3}};
    double sum = 0;
    for (size_t rank = 0; rank < KEY_COUNT; rank++)
        stream.cumulative[rank] = sum += pow((double)rank + 1, -exponent);
    stream.sketch = sketch_new(0);
    return stream;
}

static void stream_close(struct stream *stream)
{
    free(stream->cumulative);
    sketch_free(stream->sketch);
}

static size_t draw_rank(struct stream *stream)
{
    double point = erand48(stream->seed) * stream->cumulative[KEY_COUNT - 1];
    size_t low = 0;
    for (size_t high = KEY_COUNT - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (stream->cumulative[middle] < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct span name_key(const char *prefix, size_t number)
{
    static char name[32];
    return (struct span){name, (size_t)snprintf(name, sizeof name, "%s%zu", prefix, number)};
}

static void play(struct stream *stream, const char *prefix, int seconds)
{
    for (int i = 0; i < seconds * SAMPLES_A_SECOND; i++) {
        stream->now += SECOND / SAMPLES_A_SECOND;
        sketch_fade(stream->sketch, stream->now);
        sketch_count(stream->sketch, name_key(prefix, draw_rank(stream)), 1);
    }
}

/* Sampling alone can swap the tenth key with its close neighbours. */
static void assert_top_ten(const struct stream *stream, const char *prefix, size_t places)
{
    const struct sketch_key *top[SKETCH_SLOTS];
    assert_true(sketch_rank(stream->sketch, top) >= places);
    for (size_t rank = 0; rank < 10; rank++) {
        size_t place = 0;
        while (place < places && !span_equals(sketch_name(top[place]), name_key(prefix, rank)))
            place++;
        assert_true(place < places);
    }
}

static void names_the_top_ten_of_a_million_keys_with_their_rates(void **state)
{
    (void)state;
    static const double exponents[] = {0.8, 0.99, 1.2};
    for (size_t i = 0; i < COUNT_OF(exponents); i++) {
        struct stream stream = stream_open(exponents[i]);
        play(&stream, "key:", 3);
        assert_top_ten(&stream, "key:", 12);
        const struct sketch_key *top[SKETCH_SLOTS];
        sketch_rank(stream.sketch, top);
        for (size_t rank = 0; rank < 10; rank++) {
            double rate =
                SAMPLES_A_SECOND * pow((double)rank + 1, -exponents[i]) / stream.cumulative[KEY_COUNT - 1];
            assert_true(fabs(sketch_rate(stream.sketch, top[rank], stream.now) / rate - 1) < 0.2);
        }
        stream_close(&stream);
    }
}

static void follows_the_traffic_to_other_keys(void **state)
{
    (void)state;
    struct stream stream = stream_open(1.2);
    play(&stream, "old:", 10);
    play(&stream, "new:", 6);
    assert_top_ten(&stream, "new:", 20);

    const struct sketch_key *top[SKETCH_SLOTS];
    sketch_fade(stream.sketch, stream.now + 60 * SECOND);
    assert_int_equal(sketch_rank(stream.sketch, top), 0);
    stream_close(&stream);
}

static void finds_nothing_hot_in_even_traffic(void **state)
{
    (void)state;
    struct stream stream = stream_open(0);
    play(&stream, "key:", 5);
    const struct sketch_key *top[SKETCH_SLOTS];
    assert_true(sketch_rank(stream.sketch, top) == 0 || top[0]->count < 4);
    stream_close(&stream);
}

static void keeps_the_largest_values_for_a_minute(void **state)
{
    (void)state;
    struct sketch *sketch = sketch_new(0);
    for (size_t i = 0; i < 3000; i++)
        sketch_weigh(sketch, name_key("key:", i % 1000), 1 + i * 7 % 1000, 0);
    size_t total = 0;
    for (size_t i = 0; i < SKETCH_LARGE_SLOTS; i++)
        total += 1000 - sketch->large[i].size;
    assert_int_equal(total, SKETCH_LARGE_SLOTS * (SKETCH_LARGE_SLOTS - 1) / 2);

    assert_null(sketch_weigh(sketch, SPAN("small"), 5, 0));
    sketch_fade(sketch, 61 * SECOND);
    assert_non_null(sketch_weigh(sketch, SPAN("small"), 5, 61 * SECOND));
    sketch_free(sketch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_top_ten_of_a_million_keys_with_their_rates),
        cmocka_unit_test(follows_the_traffic_to_other_keys),
        cmocka_unit_test(finds_nothing_hot_in_even_traffic),
        cmocka_unit_test(keeps_the_largest_values_for_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
