#include "net/input.h"

#define USUAL_CAPACITY (64 * KIB)

/* A claimed length earns memory only in step with the bytes that really arrive. */
#define MOST_GROWTH 32

static void move_to_new_blob(struct input *input, size_t capacity)
{
    struct blob *blob = blob_new(capacity);
    size_t length = input->unread.span.length;
    if (length)
        memcpy(blob->data, input->unread.span.data, length);
    blob_release(input->unread.owner);
    input->unread = (struct bytes){{blob->data, length}, blob};
}

static size_t filled_length(const struct input *input)
{
    return (size_t)(input->unread.span.data - input->unread.owner->data) + input->unread.span.length;
}

size_t input_growth(const struct input *input)
{
    size_t length = input->unread.span.length;
    size_t frame = LESSER(input->expected, length * MOST_GROWTH);
    if (input->unread.owner) {
        size_t room = input->unread.owner->capacity - filled_length(input);
        bool outgrown = frame == input->expected && frame > length + room;
        if (room >= CONN_MIN_READ && !outgrown)
            return 0;
    }
    return GREATER(GREATER(frame, length + length / 2) + CONN_MIN_READ, USUAL_CAPACITY);
}

static ssize_t read_at_most(struct input *input, struct conn *conn, size_t most, bool *filled)
{
    size_t capacity = input_growth(input);
    if (capacity)
        move_to_new_blob(input, capacity);
    size_t used = filled_length(input);
    size_t room = LESSER(input->unread.owner->capacity - used, most);
    ssize_t count = conn_read(conn, input->unread.owner->data + used, room);
    *filled = count == (ssize_t)room;
    if (count > 0)
        input->unread.span.length += (size_t)count;
    return count;
}

ssize_t input_read(struct input *input, struct conn *conn, bool *filled)
{
    return read_at_most(input, conn, SIZE_MAX, filled);
}

ssize_t input_read_sparingly(struct input *input, struct conn *conn)
{
    size_t missing = GREATER(input->expected, input->unread.span.length) - input->unread.span.length;
    return read_at_most(input, conn, GREATER(missing, CONN_MIN_READ), &(bool){false});
}

void input_compact(struct input *input)
{
    if (input->unread.owner && input->unread.span.length < input->unread.owner->capacity / 2)
        move_to_new_blob(input, input->unread.span.length);
}

void input_settle(struct input *input)
{
    size_t length = input->unread.span.length;
    if (length == 0)
        input_free(input);
    else if (input->unread.owner->capacity >= USUAL_CAPACITY &&
             length < input->unread.owner->capacity / (MOST_GROWTH * (size_t)2))
        move_to_new_blob(input, length);
}

void input_free(struct input *input)
{
    blob_release(input->unread.owner);
    *input = (struct input){0};
}
