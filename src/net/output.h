/* Bytes waiting to be written to a connection. Small runs are copied into flat buffers and large ones shared.
 * Zero is empty, and an empty one holds no memory. Only the connection's thread may call. */
#pragma once

#include "base/bytes.h"
#include "net/conn.h"

struct output {
    char *cursor; /* where the next byte goes in the last segment */
    size_t room;
    size_t length;
    struct segment *first;
    struct segment *last;
};

void output_append_slowly(struct output *output, struct bytes bytes);

static inline void output_append(struct output *output, struct bytes bytes)
{
    size_t length = bytes.span.length;
    if (UNLIKELY(length >= output->room || length >= 4 * KIB)) {
        output_append_slowly(output, bytes);
        return;
    }
    memcpy(output->cursor, bytes.span.data, length);
    output->cursor += length;
    output->room -= length;
    output->length += length;
}

/* Writes until empty or the socket is full. Returns the bytes written, or CONN_BROKEN. */
ssize_t output_flush(struct output *output, struct conn *conn);
void output_free(struct output *output);
