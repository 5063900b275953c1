/* Finds where requests and replies end, without copying or building a tree. Pure: no I/O, no globals.
 *
 * A framer remembers how far it got, as offsets. After FRAME_PARTIAL, call again with the same bytes plus
 * more (they may have moved in memory): the total work is linear. Any other result resets it. Zero is a fresh
 * framer. */
#pragma once

#include "base/text.h"

enum frame_status {
    FRAME_COMPLETE,
    FRAME_PARTIAL,
    FRAME_EMPTY,   /* a request that Redis ignores: skip `length` bytes and send no reply */
    FRAME_INVALID, /* answer with `error` and close */
};

struct request_limits {
    size_t arguments;
    size_t bulk;      /* one argument */
    size_t size;      /* the whole request */
    bool before_auth; /* these are the limits for a client that has not logged in, and errors say so */
};

struct request_framer {
    size_t offset;
    size_t arguments_left;
};

/* The result of framing, reused from call to call: one for each thread. Zero to start; free when done. */
struct framed_request {
    size_t length;     /* complete or empty: input consumed. Partial: a lower bound on the whole length */
    struct span frame; /* what to forward: a prefix of the input, or `reencoded` for an inline command */
    size_t argc;
    struct span *argv; /* points into `frame` */
    char error[96];    /* without the leading '-', such as "ERR Protocol error: invalid bulk length" */
    size_t argv_capacity;
    struct text reencoded;
};

enum frame_status frame_request(struct request_framer *framer, struct span input,
                                const struct request_limits *limits, struct framed_request *request);
void framed_request_free(struct framed_request *request);

struct reply_framer {
    size_t offset;
    uint64_t values_left;
    size_t searched; /* bytes of an unfinished line that hold no line end */
};

/* One RESP2 or RESP3 value of any depth, with the attributes before it. Never FRAME_EMPTY.
 * Values of unstated length ("$?", "*?"), which no server sends, are invalid.
 * `length` is the value's when complete, and a lower bound on it when partial. */
enum frame_status frame_reply(struct reply_framer *framer, struct span input, size_t *length);
