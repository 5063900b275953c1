#include "base/bytes.h"

#include <stdatomic.h>

#define SMALLEST_CLASS 8
#define LARGEST_CLASS 22

/* A recycled blob would hide a use after free from the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define MOST_SPARE_BYTES 1
#else
#define MOST_SPARE_BYTES (64 * MIB)
#endif

static _Thread_local struct blob *spares[LARGEST_CLASS + 1];
static _Thread_local size_t spare_bytes;
static atomic_size_t total_size;

/* A quarter over a power of two, so that a round-sized value fits together with its framing. */
static size_t class_capacity(unsigned size_class)
{
    return (size_t)5 << (size_class - 2);
}

static unsigned class_for(size_t capacity)
{
    if (capacity <= class_capacity(SMALLEST_CLASS))
        return SMALLEST_CLASS;
    unsigned size_class = 63 - (unsigned)__builtin_clzl(capacity);
    return size_class + (capacity > class_capacity(size_class));
}

struct blob *blob_new(size_t capacity)
{
    unsigned size_class = class_for(capacity);
    struct blob *blob = NULL;
    if (size_class <= LARGEST_CLASS) {
        capacity = class_capacity(size_class);
        blob = spares[size_class];
    }
    if (LIKELY(blob)) {
        spares[size_class] = blob->next_spare;
        __builtin_prefetch(blob->next_spare, 1);
        spare_bytes -= capacity;
    } else {
        blob = allocate(sizeof *blob + capacity);
        blob->capacity = capacity;
        atomic_fetch_add_explicit(&total_size, capacity, memory_order_relaxed);
    }
    blob->references = 1;
    return blob;
}

static void blob_free(struct blob *blob)
{
    atomic_fetch_sub_explicit(&total_size, blob->capacity, memory_order_relaxed);
    free(blob);
}

void blob_recycle(struct blob *blob)
{
    if (blob->capacity > class_capacity(LARGEST_CLASS) || spare_bytes + blob->capacity > MOST_SPARE_BYTES) {
        blob_free(blob);
        return;
    }
    unsigned size_class = 63 - (unsigned)__builtin_clzl(blob->capacity);
    blob->next_spare = spares[size_class];
    spares[size_class] = blob;
    spare_bytes += blob->capacity;
}

void blobs_trim(void)
{
    for (size_t size_class = 0; size_class < COUNT_OF(spares); size_class++) {
        while (spares[size_class]) {
            struct blob *blob = spares[size_class];
            spares[size_class] = blob->next_spare;
            blob_free(blob);
        }
    }
    spare_bytes = 0;
}

size_t blobs_total_size(void)
{
    return atomic_load_explicit(&total_size, memory_order_relaxed);
}

struct bytes bytes_keep(struct bytes bytes)
{
    if (bytes_worth_sharing(bytes))
        return (struct bytes){bytes.span, blob_retain(bytes.owner)};
    struct blob *copy = blob_new(bytes.span.length);
    memcpy(copy->data, bytes.span.data, bytes.span.length);
    return (struct bytes){{copy->data, bytes.span.length}, copy};
}
