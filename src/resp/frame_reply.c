/* Depth needs no stack: an aggregate only adds to the count of values still to come. */
#include "resp/frame.h"

#include "resp/header.h"

/* More values than any memory holds, and far from overflow. */
#define VALUES_LIMIT ((uint64_t)1 << 62)

/* One scalar, or the header of one aggregate. */
struct step {
    enum frame_status status;
    size_t length;     /* a lower bound when partial */
    uint64_t children; /* values that it announces */
};

HOT_INLINE struct step step_bulk(const char *at, const char *end)
{
    struct header header = header_read(at, end);
    if (UNLIKELY(header.status != FRAME_COMPLETE))
        return (struct step){header.status, (size_t)(end - at) + 1, 0};
    size_t length = (size_t)(header.after - at);
    if (header.number < 0)
        return (struct step){header.number == -1 && *at == '$' ? FRAME_COMPLETE : FRAME_INVALID, length, 0};
    length += (size_t)header.number + 2;
    if (UNLIKELY(length > (size_t)(end - at)))
        return (struct step){FRAME_PARTIAL, length, 0};
    return (struct step){is_crlf(at + length - 2) ? FRAME_COMPLETE : FRAME_INVALID, length, 0};
}

HOT_INLINE struct step step_aggregate(const char *at, const char *end)
{
    struct header header = header_read(at, end);
    if (UNLIKELY(header.status != FRAME_COMPLETE))
        return (struct step){header.status, (size_t)(end - at) + 1, 0};
    size_t length = (size_t)(header.after - at);
    if (header.number < 0)
        return (struct step){header.number == -1 && *at == '*' ? FRAME_COMPLETE : FRAME_INVALID, length, 0};
    uint64_t children = (uint64_t)header.number;
    if (*at == '%')
        children *= 2;
    else if (*at == '|')
        children = children * 2 + 1; /* the value that the attribute describes */
    return (struct step){FRAME_COMPLETE, length, children};
}

HOT_INLINE struct step step_line(const char *at, const char *end, size_t searched)
{
    /* "+OK", ":1" and "_" end before a call to memchr would pay. */
    if (LIKELY(end - at >= 5)) {
        for (size_t length = 3; length <= 5; length++)
            if (is_crlf(at + length - 2))
                return (struct step){FRAME_COMPLETE, length, 0};
    }
    const char *after = line_end_find(at + searched, end);
    if (!after)
        return (struct step){FRAME_PARTIAL, (size_t)(end - at) + 1, 0};
    return (struct step){FRAME_COMPLETE, (size_t)(after - at), 0};
}

HOT_INLINE struct step step_any(const char *at, const char *end, size_t searched)
{
    if (UNLIKELY(at == end))
        return (struct step){FRAME_PARTIAL, 1, 0};
    if (*at == '$')
        return step_bulk(at, end);
    switch (*at) {
    case '+':
    case ':':
    case '-':
    case '_':
    case ',':
    case '#':
    case '(':
        return step_line(at, end, searched);
    case '*':
    case '%':
    case '~':
    case '>':
    case '|':
        return step_aggregate(at, end);
    case '=':
    case '!':
        return step_bulk(at, end);
    default:
        return (struct step){FRAME_INVALID, 0, 0};
    }
}

static OUT_OF_LINE enum frame_status frame_in_steps(struct reply_framer *framer, struct span input,
                                                    size_t *length)
{
    if (UNLIKELY(input.length == 0)) {
        *length = 1;
        return FRAME_PARTIAL;
    }
    const char *at = input.data;
    const char *end = at + input.length;
    uint64_t left = 1;
    size_t searched = 0;
    if (UNLIKELY(framer->values_left)) {
        at += framer->offset;
        left = framer->values_left;
        searched = framer->searched;
        *framer = (struct reply_framer){0};
    }
    do {
        struct step step = step_any(at, end, searched);
        if (UNLIKELY(step.status == FRAME_PARTIAL)) {
            /* The last byte may be the CR of the line end. */
            *framer =
                (struct reply_framer){(size_t)(at - input.data), left, at < end ? (size_t)(end - at) - 1 : 0};
            *length = framer->offset + step.length;
            return FRAME_PARTIAL;
        }
        left += step.children - 1;
        if (UNLIKELY(step.status == FRAME_INVALID || left > VALUES_LIMIT))
            return FRAME_INVALID;
        at += step.length;
        searched = 0;
    } while (left);
    *length = (size_t)(at - input.data);
    return FRAME_COMPLETE;
}

/* Most replies, and the elements of most others, are one whole string. */
enum frame_status frame_reply(struct reply_framer *framer, struct span input, size_t *length)
{
    if (LIKELY(input.length && !framer->values_left && (input.data[0] == '$' || input.data[0] == '+'))) {
        struct step step = step_any(input.data, input.data + input.length, 0);
        *length = step.length;
        if (LIKELY(step.status == FRAME_COMPLETE))
            return FRAME_COMPLETE;
    }
    return frame_in_steps(framer, input, length);
}
