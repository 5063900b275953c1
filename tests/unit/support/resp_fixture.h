/* Seeded input and assertions for the tests of src/resp. */
#pragma once

#include "base/text.h"

#include <setjmp.h>

#include <cmocka.h>

static inline size_t seeded_below(unsigned *seed, size_t bound)
{
    return (size_t)rand_r(seed) % bound;
}

static inline void append_seeded(struct text *out, unsigned *seed, struct span alphabet, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_append(out, (struct span){alphabet.data + seeded_below(seed, alphabet.length), 1});
}

/* The bytes most likely to confuse a framer. */
#define FRAMING_BYTES SPAN("\r\n\r\n$*%|+-:0019 a\"'\\\0\xff")

static inline void damage_one_byte(struct text *text, unsigned *seed)
{
    text->data[seeded_below(seed, text->length)] =
        FRAMING_BYTES.data[seeded_below(seed, FRAMING_BYTES.length)];
}

static inline void assert_span(struct span actual, struct span expected)
{
    if (!span_equals(actual, expected))
        fail_msg("\"%.*s\" is not \"%.*s\"", (int)actual.length, actual.data, (int)expected.length,
                 expected.data);
}
