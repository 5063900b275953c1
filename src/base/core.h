/* Allocation that cannot fail, invariants, and small macros. Any thread. Release memory with free(). */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* On a function that every request runs: inlines all that it calls, across files, except what is OUT_OF_LINE.
 */
#define FLATTEN __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* For broken invariants, never for bad input. Stays in release builds. */
#define REQUIRE(condition) (LIKELY(condition) ? (void)0 : abort_with(__FILE__, __LINE__, #condition))

_Noreturn void abort_with(const char *file, int line, const char *broken);

/* These abort when memory runs out, and never return NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t size);
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) char *duplicate_string(const char *string);
