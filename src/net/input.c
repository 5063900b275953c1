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

static void make_room(struct input *input)
{
    size_t length = input->unread.span.length;
    size_t frame = LESSER(input->expected, length * MOST_GROWTH);
    if (input->unread.owner) {
        size_t room = input->unread.owner->capacity - filled_length(input);
        bool outgrown = frame == input->expected && frame > length + room;
        if (room >= CONN_MIN_READ && !outgrown)
            return;
    }
    move_to_new_blob(input, GREATER(GREATER(frame, length + length / 2) + CONN_MIN_READ, USUAL_CAPACITY));
}

ssize_t input_read(struct input *input, struct conn *conn, bool *filled)
{
    make_room(input);
    size_t used = filled_length(input);
    size_t room = input->unread.owner->capacity - used;
    ssize_t count = conn_read(conn, input->unread.owner->data + used, room);
    *filled = count == (ssize_t)room;
    if (count > 0)
        input->unread.span.length += (size_t)count;
    return count;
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
