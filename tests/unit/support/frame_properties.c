#include "frame_properties.h"

#include "resp/command.h"
#include "resp/value.h"

/* A new block of exactly this size, so that a sanitizer sees any read past the input or of an older copy. */
static struct span moved_prefix(struct span input, size_t length, char **block)
{
    char *copy = allocate(GREATER(length, 1));
    memcpy(copy, input.data, length);
    free(*block);
    *block = copy;
    return (struct span){copy, length};
}

static void check_keys(const struct framed_request *request)
{
    const struct command *command = command_find(request->argc, request->argv);
    if (!command) {
        struct text error = {0};
        command_put_unknown_error(&error, request->argc, request->argv);
        REQUIRE(memchr(error.data, '\n', error.length) == error.data + error.length - 1);
        text_free(&error);
        return;
    }
    const struct command *container = command_container(command);
    REQUIRE(span_is_word(request->argv[0], (container ? container : command)->name));
    if (!command_arity_fits(command, request->argc))
        return;
    struct key_list keys = {0};
    if (!command_keys(command, request->argc, request->argv, &keys)) {
        for (size_t i = 0; i < keys.count; i++)
            REQUIRE(keys.positions[i] > (i ? keys.positions[i - 1] : 0) && keys.positions[i] < request->argc);
        for (size_t i = 0; i < keys.pattern_count; i++)
            REQUIRE(keys.patterns[i] > 1 && keys.patterns[i] < request->argc);
    }
    free(keys.positions);
}

/* What is forwarded must be the one spelling of its arguments, so that a node reads it the same way. */
static void check_complete(const struct framed_request *request, const struct request_limits *limits)
{
    REQUIRE(request->argc > 0 && request->argc <= limits->arguments && request->length <= limits->size);
    struct text spelled = {0};
    resp_put_command(&spelled, request->argc, request->argv);
    REQUIRE(span_equals(text_span(&spelled), request->frame));

    text_clear(&spelled);
    resp_put_header(&spelled, '*', (int64_t)request->argc);
    for (size_t i = 0; i < request->argc; i++)
        text_append(&spelled, resp_argument_frame(request->argv, i));
    REQUIRE(span_equals(text_span(&spelled), request->frame));
    text_free(&spelled);
    check_keys(request);
}

enum frame_status check_request_framing(struct span input, const struct request_limits *limits, size_t step)
{
    /* A first request gives argv its room, which the one-pass case needs. */
    struct framed_request whole = {0};
    struct request_framer framer = {0};
    frame_request(&framer, SPAN("*1\r\n$0\r\n\r\n"), limits, &whole);
    enum frame_status verdict = frame_request(&framer, input, limits, &whole);
    if (verdict == FRAME_COMPLETE)
        check_complete(&whole, limits);

    struct framed_request pieced = {0};
    framer = (struct request_framer){0};
    char *block = NULL;
    enum frame_status status;
    size_t fed = 0;
    do {
        fed = LESSER(fed + step, input.length);
        status = frame_request(&framer, moved_prefix(input, fed, &block), limits, &pieced);
        if (status == FRAME_PARTIAL)
            REQUIRE(pieced.length > fed && (verdict != FRAME_COMPLETE || pieced.length <= whole.length));
    } while (status == FRAME_PARTIAL && fed < input.length);

    REQUIRE(status == verdict);
    REQUIRE(status == FRAME_PARTIAL || (framer.offset == 0 && framer.arguments_left == 0));
    REQUIRE(status == FRAME_INVALID ? strcmp(pieced.error, whole.error) == 0 : pieced.length == whole.length);
    REQUIRE(status != FRAME_COMPLETE || span_equals(pieced.frame, whole.frame));
    free(block);
    framed_request_free(&pieced);
    framed_request_free(&whole);
    return verdict;
}

/* The value reader must agree with the framer on where a reply ends. */
static void check_walk(struct span reply)
{
    for (int64_t left = 1; left > 0; left--) {
        struct value value = value_next(&reply);
        REQUIRE(value.type != 0);
        if (strchr("*%~>", value.type))
            left += value.number;
    }
    REQUIRE(reply.length == 0);
}

enum frame_status check_reply_framing(struct span input, size_t step)
{
    struct reply_framer framer = {0};
    size_t whole = 0;
    enum frame_status verdict = frame_reply(&framer, input, &whole);
    if (verdict == FRAME_COMPLETE)
        check_walk((struct span){input.data, whole});

    framer = (struct reply_framer){0};
    char *block = NULL;
    enum frame_status status;
    size_t fed = 0;
    size_t length = 0;
    do {
        fed = LESSER(fed + step, input.length);
        status = frame_reply(&framer, moved_prefix(input, fed, &block), &length);
        if (status == FRAME_PARTIAL)
            REQUIRE(length > fed && (verdict != FRAME_COMPLETE || length <= whole));
    } while (status == FRAME_PARTIAL && fed < input.length);

    REQUIRE(status == verdict && (status == FRAME_INVALID || length == whole));
    REQUIRE(status == FRAME_PARTIAL || (framer.offset == 0 && framer.values_left == 0));
    free(block);
    return verdict;
}
