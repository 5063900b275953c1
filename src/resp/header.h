/* Private to src/resp: reads the line that opens a bulk or an aggregate, such as "$12\r\n". */
#pragma once

#include "resp/frame.h"

#define HOT_INLINE static inline __attribute__((always_inline))

/* Few enough that no sum of a few lengths overflows. */
#define HEADER_DIGITS_LIMIT 18

HOT_INLINE bool is_crlf(const char *at)
{
    return memcmp(at, "\r\n", 2) == 0;
}

/* Above 9 for anything but a digit. */
HOT_INLINE unsigned digit_value(char byte)
{
    return (unsigned)(unsigned char)byte - '0';
}

struct header {
    enum frame_status status;
    int64_t number;
    const char *after;
};

HOT_INLINE struct header header_read_any(const char *line, const char *end)
{
    const char *at = line + 1;
    bool negative = at < end && *at == '-';
    at += negative;
    const char *digits = at;
    int64_t number = 0;
    for (; at < end && digit_value(*at) <= 9; at++) {
        if (at - digits == HEADER_DIGITS_LIMIT || (*digits == '0' && (negative || at > digits)))
            return (struct header){.status = FRAME_INVALID};
        number = number * 10 + digit_value(*at);
    }
    if (at < end && (at == digits || *at != '\r'))
        return (struct header){.status = FRAME_INVALID};
    if (end - at < 2)
        return (struct header){.status = FRAME_PARTIAL};
    return (struct header){at[1] == '\n' ? FRAME_COMPLETE : FRAME_INVALID, negative ? -number : number,
                           at + 2};
}

/* `line` is at the type byte, before `end`. Invalid as soon as no more bytes could make it valid. */
HOT_INLINE struct header header_read(const char *line, const char *end)
{
    if (LIKELY(end - line >= 5)) {
        unsigned first = digit_value(line[1]);
        if (first <= 9 && is_crlf(line + 2))
            return (struct header){FRAME_COMPLETE, first, line + 4};
        unsigned second = digit_value(line[2]);
        if (first - 1 <= 8 && second <= 9 && is_crlf(line + 3))
            return (struct header){FRAME_COMPLETE, first * 10 + second, line + 5};
    }
    return header_read_any(line, end);
}

/* The byte after the first CRLF in [from, end), or NULL. A lone CR or LF ends no line. */
HOT_INLINE const char *line_end_find(const char *from, const char *end)
{
    while (end - from >= 2) {
        from = memchr(from, '\r', (size_t)(end - from) - 1);
        if (!from)
            break;
        if (from[1] == '\n')
            return from + 2;
        from++;
    }
    return NULL;
}
