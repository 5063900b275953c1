/* A request that is whole in the input takes one pass, which checks it and lists its arguments. One that
 * arrives in pieces is checked piece by piece and listed at the end, since argv serves many clients. */
#include "resp/frame.h"

#include "resp/header.h"
#include "resp/inline.h"

#include <stdio.h>

#define REDIS_BULK_LIMIT (512 * MIB)
#define REDIS_ARGUMENTS_LIMIT INT32_MAX

#define ARGV_LEAST 256
#define ARGV_KEPT (16 * KIB) /* room for more than this is given back at the next request */

#define COLD static __attribute__((noinline, cold))

PRINTF_LIKE(2) COLD enum frame_status refuse(struct framed_request *request, const char *format, ...)
{
    int prefix = snprintf(request->error, sizeof request->error, "ERR Protocol error: ");
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(request->error + prefix, sizeof request->error - (size_t)prefix, format, arguments);
    va_end(arguments);
    return FRAME_INVALID;
}

COLD enum frame_status refuse_count(const struct request_limits *limits, struct framed_request *request)
{
    if (limits->before_auth)
        return refuse(request, "unauthenticated multibulk length");
    return refuse(request, "more arguments than limits.arguments (%zu)", limits->arguments);
}

COLD enum frame_status refuse_size(const struct request_limits *limits, struct framed_request *request)
{
    if (limits->before_auth)
        return refuse(request, "unauthenticated bulk length");
    return refuse(request, "request larger than limits.request_size (%zu bytes)", limits->size);
}

static enum frame_status await_bytes(struct framed_request *request, size_t least)
{
    request->length = least;
    return FRAME_PARTIAL;
}

/* Passes over whole, valid arguments, listing them unless `argv` is NULL. Returns where it stopped. */
HOT_INLINE const char *take_arguments(const char *at, const char *end, size_t bulk_limit, size_t *left,
                                      struct span *argv)
{
    size_t count = *left;
    for (; count && LIKELY(at < end && *at == '$'); count--) {
        struct header header = header_read(at, end);
        size_t length = (size_t)header.number;
        if (UNLIKELY(header.status != FRAME_COMPLETE || header.number < 0 || length > bulk_limit ||
                     length + 2 > (size_t)(end - header.after) || !is_crlf(header.after + length)))
            break;
        if (argv)
            *argv++ = (struct span){header.after, length};
        at = header.after + length + 2;
    }
    *left = count;
    return at;
}

/* Says why take_arguments stopped at `offset`. */
static enum frame_status explain_stop(struct span input, size_t offset, const struct request_limits *limits,
                                      struct framed_request *request)
{
    if (offset == input.length)
        return await_bytes(request, offset + 1);
    unsigned char type = (unsigned char)input.data[offset];
    if (type != '$')
        return refuse(request, "expected '$', got '%c'", type >= ' ' && type <= '~' ? type : ' ');

    struct header header = header_read(input.data + offset, input.data + input.length);
    if (header.status == FRAME_PARTIAL)
        return await_bytes(request, input.length + 1);
    size_t length = (size_t)header.number;
    if (header.status == FRAME_INVALID || header.number < 0 ||
        length > GREATER(limits->bulk, REDIS_BULK_LIMIT))
        return refuse(request, "invalid bulk length");

    size_t needed = (size_t)(header.after - input.data) + length + 2;
    if (needed > limits->size || (length > limits->bulk && limits->before_auth))
        return refuse_size(limits, request);
    if (length > limits->bulk)
        return refuse(request, "invalid bulk length");
    if (needed > input.length)
        return await_bytes(request, needed);
    return refuse(request, "expected CRLF after bulk data");
}

/* For a frame that is whole and already checked, so that its count is no mere claim. */
static enum frame_status list_arguments(struct span frame, struct framed_request *request)
{
    const char *end = frame.data + frame.length;
    struct header header = header_read(frame.data, end);
    size_t count = (size_t)header.number;
    if (count > request->argv_capacity || request->argv_capacity > ARGV_KEPT) {
        request->argv_capacity = GREATER(count, ARGV_LEAST);
        request->argv = reallocate(request->argv, request->argv_capacity, sizeof *request->argv);
    }
    request->frame = frame;
    request->argc = count;
    take_arguments(header.after, end, SIZE_MAX, &count, request->argv);
    return FRAME_COMPLETE;
}

static enum frame_status frame_inline(struct request_framer *framer, struct request_framer progress,
                                      struct span input, const struct request_limits *limits,
                                      struct framed_request *request)
{
    size_t longest = LESSER(INLINE_LINE_LIMIT, limits->size);
    size_t searchable = LESSER(input.length, longest);
    size_t searched = LESSER(progress.offset, searchable);
    const char *line_end = memchr(input.data + searched, '\n', searchable - searched);
    if (!line_end) {
        if (input.length >= longest)
            return longest < INLINE_LINE_LIMIT ? refuse_size(limits, request)
                                               : refuse(request, "too big inline request");
        framer->offset = input.length;
        return await_bytes(request, input.length + 1);
    }

    struct span line = {input.data, (size_t)(line_end - input.data)};
    request->length = line.length + 1;
    size_t argc;
    const char *fault = inline_encode(line, &request->reencoded, &argc);
    if (fault)
        return refuse(request, "%s", fault);
    if (argc == 0)
        return FRAME_EMPTY;
    if (argc > limits->arguments)
        return refuse_count(limits, request);
    return list_arguments(text_span(&request->reencoded), request);
}

/* Handles every case. Not inlined, so that the one-pass case stays small. */
static OUT_OF_LINE enum frame_status frame_in_steps(struct request_framer *framer, struct span input,
                                                    const struct request_limits *limits,
                                                    struct framed_request *request)
{
    struct request_framer progress = *framer;
    *framer = (struct request_framer){0};
    if (input.length == 0)
        return await_bytes(request, 1);
    if (input.data[0] != '*')
        return frame_inline(framer, progress, input, limits, request);

    if (progress.offset == 0) {
        struct header header = header_read(input.data, input.data + input.length);
        if (header.status == FRAME_PARTIAL)
            return await_bytes(request, input.length + 1);
        if (header.status == FRAME_INVALID || header.number > REDIS_ARGUMENTS_LIMIT)
            return refuse(request, "invalid multibulk length");
        progress.offset = (size_t)(header.after - input.data);
        if (header.number <= 0) {
            request->length = progress.offset;
            return FRAME_EMPTY;
        }
        progress.arguments_left = (size_t)header.number;
        if (progress.arguments_left > limits->arguments)
            return refuse_count(limits, request);
    }

    const char *stop =
        take_arguments(input.data + progress.offset, input.data + LESSER(input.length, limits->size),
                       limits->bulk, &progress.arguments_left, NULL);
    progress.offset = (size_t)(stop - input.data);
    if (progress.arguments_left == 0) {
        request->length = progress.offset;
        return list_arguments((struct span){input.data, progress.offset}, request);
    }
    enum frame_status status = explain_stop(input, progress.offset, limits, request);
    if (status == FRAME_PARTIAL)
        *framer = progress;
    return status;
}

enum frame_status frame_request(struct request_framer *framer, struct span input,
                                const struct request_limits *limits, struct framed_request *request)
{
    if (UNLIKELY(framer->offset || input.length == 0 || input.data[0] != '*' ||
                 request->argv_capacity > ARGV_KEPT))
        return frame_in_steps(framer, input, limits, request);

    const char *end = input.data + LESSER(input.length, limits->size);
    struct header header = header_read(input.data, end);
    size_t count = (size_t)header.number;
    /* Zero and negative counts wrap around, and fail the comparison too. */
    if (UNLIKELY(header.status != FRAME_COMPLETE ||
                 count - 1 >= LESSER(request->argv_capacity, limits->arguments)))
        return frame_in_steps(framer, input, limits, request);

    size_t left = count;
    size_t length =
        (size_t)(take_arguments(header.after, end, limits->bulk, &left, request->argv) - input.data);
    if (UNLIKELY(left)) {
        *framer = (struct request_framer){length, left};
        return frame_in_steps(framer, input, limits, request);
    }
    request->length = length;
    request->frame = (struct span){input.data, length};
    request->argc = count;
    return FRAME_COMPLETE;
}

void framed_request_free(struct framed_request *request)
{
    free(request->argv);
    text_free(&request->reencoded);
    *request = (struct framed_request){0};
}
