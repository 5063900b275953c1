/* A borrowed run of bytes. It owns nothing and has no terminator. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t length;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})

static inline struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

static inline struct span span_after(struct span span, size_t skipped)
{
    return (struct span){span.data + skipped, span.length - skipped};
}

static inline bool span_starts_with(struct span span, struct span prefix)
{
    return span.length >= prefix.length &&
           (prefix.length == 0 || memcmp(span.data, prefix.data, prefix.length) == 0);
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.length == b.length && span_starts_with(a, b);
}

/* Compares with an ASCII word, ignoring letter case. */
bool span_is_word(struct span span, const char *word);

/* Likewise, for a command's option. Redis compares those as C strings, so it takes "store\0x" for STORE. */
bool span_is_option(struct span span, const char *option);

/* Reads a decimal integer as strictly as Redis does: no spaces, plus sign or leading zeros. */
bool span_to_integer(struct span span, int64_t *value);

/* Reads 1 to 16 lower-case hexadecimal digits. */
bool span_to_hex(struct span span, uint64_t *value);

/* Takes the bytes before the first `separator`, or all, off the front of `rest`, and drops the separator. */
struct span span_take_field(struct span *rest, char separator);
