#include "net/output.h"

#define MOST_PARTS 64

/* Lives at the start of its own blob; a flat segment's bytes follow it there. */
struct segment {
    struct segment *next;
    struct bytes bytes; /* `owner` is set only when they are shared */
    char flat[];
};

/* Appending moves only the cursor, so the last segment's length has to catch up. */
static void measure_last(struct output *output)
{
    if (output->cursor)
        output->last->bytes.span.length = (size_t)(output->cursor - output->last->bytes.span.data);
}

static struct blob *add_segment(struct output *output, size_t flat_size)
{
    measure_last(output);
    struct blob *blob = blob_new(sizeof(struct segment) + flat_size);
    struct segment *segment = (struct segment *)(void *)blob->data;
    *segment = (struct segment){.bytes.span.data = segment->flat};
    *(output->last ? &output->last->next : &output->first) = segment;
    output->last = segment;
    return blob;
}

void output_append_slowly(struct output *output, struct bytes bytes)
{
    size_t length = bytes.span.length;
    if (length == 0)
        return;
    if (bytes_worth_sharing(bytes)) {
        add_segment(output, 0);
        output->last->bytes = (struct bytes){bytes.span, blob_retain(bytes.owner)};
        output->cursor = NULL;
        output->room = 0;
    } else {
        if (length > output->room) {
            size_t usual = output->cursor ? LESSER(output->length * 4, 64 * KIB) : 2 * KIB;
            output->room = add_segment(output, GREATER(length, usual))->capacity - sizeof(struct segment);
            output->cursor = output->last->flat;
        }
        memcpy(output->cursor, bytes.span.data, length);
        output->cursor += length;
        output->room -= length;
    }
    output->length += length;
}

static void drop_first(struct output *output)
{
    struct segment *segment = output->first;
    output->first = segment->next;
    blob_release(segment->bytes.owner);
    blob_release_data(segment);
}

static void drop_written(struct output *output, size_t written)
{
    if (written == output->length) {
        output_free(output);
        return;
    }
    output->length -= written;
    while (output->first && written >= output->first->bytes.span.length) {
        written -= output->first->bytes.span.length;
        drop_first(output);
    }
    REQUIRE(output->first);
    output->first->bytes.span = span_after(output->first->bytes.span, written);
}

ssize_t output_flush(struct output *output, struct conn *conn)
{
    size_t total = 0;
    measure_last(output);
    while (output->first) {
        struct iovec parts[MOST_PARTS];
        int count = 0;
        size_t offered = 0;
        for (struct segment *segment = output->first; segment && count < MOST_PARTS;
             segment = segment->next) {
            parts[count++] = (struct iovec){(void *)segment->bytes.span.data, segment->bytes.span.length};
            offered += segment->bytes.span.length;
        }
        ssize_t written = conn_write(conn, parts, count);
        if (written == CONN_BROKEN)
            return CONN_BROKEN;
        if (written == CONN_AGAIN)
            break;
        total += (size_t)written;
        drop_written(output, (size_t)written);
        if ((size_t)written < offered)
            break;
    }
    return (ssize_t)total;
}

void output_free(struct output *output)
{
    while (output->first)
        drop_first(output);
    *output = (struct output){0};
}
