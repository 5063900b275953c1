/* Reads values that frame_reply accepted, and writes new ones. Pure. Spans point into the input. */
#pragma once

#include "base/text.h"

enum protocol {
    RESP2,
    RESP3,
    PROTOCOL_COUNT
};

struct value {
    char type; /* the RESP type byte; '_' for the nulls of both protocols */
    /* An integer's or a boolean's value, or how many values follow in an aggregate (a map: twice its pairs).
     */
    int64_t number;
    struct span string; /* a scalar's content; a verbatim string's comes without its "txt:" */
};

/* Takes a scalar, or only the header of an aggregate, off the front of `rest`, passing over attributes.
 * Past the end: type 0. */
struct value value_next(struct span *rest);

/* Takes one whole value off the front of `rest`, and returns its bytes. Past the end: no bytes. */
struct span value_skip(struct span *rest);

static inline bool value_is_error(struct span value)
{
    return value.data[0] == '-' || value.data[0] == '!';
}

/* True for an error whose first word is `code`. */
bool value_is_error_code(struct span value, const char *code);

/* True for the errors of a server that cannot serve just now, whatever the command. */
bool value_says_not_ready(struct span value);

bool value_is_null(struct span value);

/* A type byte, a number and CRLF: an integer (':'), or the header of an array ('*'), bulk ('$') and so on. */
#define RESP_HEADER_SIZE 24
size_t resp_format_header(char into[RESP_HEADER_SIZE], char type, int64_t number);
void resp_put_header(struct text *out, char type, int64_t number);

void resp_put_bulk(struct text *out, struct span bytes);
void resp_put_bulk_integer(struct text *out, int64_t number);
void resp_put_command(struct text *out, size_t argc, const struct span *argv);

/* Adds the '-' and the CRLF, and turns line ends inside the message into spaces. */
PRINTF_LIKE(2) void resp_put_error(struct text *out, const char *format, ...);
void resp_put_error_message(struct text *out, struct span message);

/* What Redis sends for these in each protocol. */
void resp_put_null(struct text *out, enum protocol protocol);
void resp_put_null_array(struct text *out, enum protocol protocol);
void resp_put_map_header(struct text *out, enum protocol protocol, size_t pairs);
void resp_put_push_header(struct text *out, enum protocol protocol, size_t count);
void resp_put_verbatim(struct text *out, enum protocol protocol, struct span plain_text);

/* The bytes of argv[index] as they stand in a request frame, from '$' to CRLF. */
struct span resp_argument_frame(const struct span *argv, size_t index);
