#include "base/core.h"

#include <stdio.h>
#include <string.h>

void abort_with(const char *file, int line, const char *broken)
{
    (void)fprintf(stderr, "ringway: %s:%d: cannot go on without: %s\n", file, line, broken);
    abort();
}

static void *granted(void *memory)
{
    REQUIRE(memory);
    return memory;
}

void *allocate(size_t size)
{
    return granted(malloc(size ? size : 1));
}

void *allocate_zeroed(size_t count, size_t size)
{
    return granted(calloc(count ? count : 1, size));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return granted(reallocarray(memory, count ? count : 1, size));
}

char *duplicate_string(const char *string)
{
    return granted(strdup(string));
}
