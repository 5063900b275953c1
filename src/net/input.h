/* Bytes read from a connection and not yet consumed. Zero is empty, and an empty one holds no memory after
 * input_settle, so idle connections all share one warm buffer. Only the connection's thread may call. */
#pragma once

#include "base/bytes.h"
#include "net/conn.h"

struct input {
    struct bytes unread;
    size_t expected; /* a lower bound on the frame at the front, while that is incomplete */
};

/* One read. Returns as conn_read does. `filled` tells that the socket may hold more. */
ssize_t input_read(struct input *input, struct conn *conn, bool *filled);

/* For when memory is short: a read that goes little past the frame at the front, and a buffer cut to fit. */
ssize_t input_read_sparingly(struct input *input, struct conn *conn);
void input_compact(struct input *input);

/* The size of the buffer that the next read will allocate, or 0. */
size_t input_growth(const struct input *input);

/* Takes bytes off the front. They stay valid until the next input_read, input_settle or input_free. */
static inline struct bytes input_take(struct input *input, size_t length)
{
    struct bytes taken = {{input->unread.span.data, length}, input->unread.owner};
    input->unread.span = span_after(input->unread.span, length);
    input->expected = 0;
    return taken;
}

/* Call when done consuming for now: gives back memory that the unread bytes do not need. */
void input_settle(struct input *input);
void input_free(struct input *input);
