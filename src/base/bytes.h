/* Counted buffers, and runs of bytes inside them. A blob belongs to the thread that made it: each thread
 * recycles its own, so that steady traffic allocates nothing. */
#pragma once

#include "base/core.h"
#include "base/span.h"

struct blob {
    size_t capacity;
    union {
        size_t references;
        struct blob *next_spare;
    };
    char data[];
};

/* Returns one reference to at least `capacity` bytes. */
struct blob *blob_new(size_t capacity);
void blob_recycle(struct blob *blob);

static inline struct blob *blob_retain(struct blob *blob)
{
    blob->references++;
    return blob;
}

/* Accepts NULL. */
static inline void blob_release(struct blob *blob)
{
    if (blob && --blob->references == 0)
        blob_recycle(blob);
}

/* For a structure that was placed at blob->data. */
static inline void blob_release_data(void *data)
{
    blob_release(CONTAINER_OF(data, struct blob, data));
}

/* Frees this thread's spare blobs. */
void blobs_trim(void);

/* The bytes of all threads' blobs, spare ones included. Any thread. */
size_t blobs_total_size(void);

/* As an argument it is borrowed for the call; bytes_keep makes one that lasts. `owner` may be NULL. */
struct bytes {
    struct span span;
    struct blob *owner;
};

static inline struct bytes bytes_of(struct span span)
{
    return (struct bytes){span, NULL};
}

/* Small runs are cheaper to copy, and would pin a blob many times their size. */
static inline bool bytes_worth_sharing(struct bytes bytes)
{
    return bytes.span.length >= 4 * KIB && bytes.owner && bytes.span.length >= bytes.owner->capacity / 8;
}

/* Shares or copies. Release the result's owner when done. */
struct bytes bytes_keep(struct bytes bytes);
