/* A growing byte string. Zero is empty; once written to, it is NUL-terminated. One thread at a time. */
#pragma once

#include "base/core.h"
#include "base/span.h"

#include <stdarg.h>

struct text {
    char *data;
    size_t length;
    size_t capacity;
};

/* Makes room for `extra` more bytes and returns where they go. Follow with text_commit. */
char *text_reserve(struct text *text, size_t extra);
void text_commit(struct text *text, size_t written);

void text_append(struct text *text, struct span bytes);
PRINTF_LIKE(2) void text_printf(struct text *text, const char *format, ...);
void text_vprintf(struct text *text, const char *format, va_list arguments);

/* Appends untrusted bytes so that they are safe on a terminal: printable ASCII, with \\ and \xNN. */
void text_append_escaped(struct text *text, struct span bytes);

void text_clear(struct text *text);
void text_free(struct text *text);

static inline const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

static inline struct span text_span(const struct text *text)
{
    return (struct span){text_string(text), text->length};
}
