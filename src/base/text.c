#include "base/text.h"

#include <stdio.h>

char *text_reserve(struct text *text, size_t extra)
{
    if (!text->data || text->capacity - text->length <= extra) {
        text->capacity = GREATER(text->capacity * 2, text->length + extra + 64);
        text->data = reallocate(text->data, text->capacity, 1);
    }
    return text->data + text->length;
}

void text_commit(struct text *text, size_t written)
{
    text->length += written;
    text->data[text->length] = '\0';
}

void text_append(struct text *text, struct span bytes)
{
    char *end = text_reserve(text, bytes.length);
    if (bytes.length)
        memcpy(end, bytes.data, bytes.length);
    text_commit(text, bytes.length);
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *end = text_reserve(text, 0);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(end, room, format, arguments);
    REQUIRE(length >= 0);
    if ((size_t)length >= room)
        (void)vsnprintf(text_reserve(text, (size_t)length), (size_t)length + 1, format, again);
    va_end(again);
    text_commit(text, (size_t)length);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_escaped(struct text *text, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if (byte == '\\')
            text_append(text, SPAN("\\\\"));
        else if (byte < ' ' || byte > '~')
            text_printf(text, "\\x%02x", byte);
        else
            text_append(text, (struct span){bytes.data + i, 1});
    }
}

void text_clear(struct text *text)
{
    text->length = 0;
    if (text->data)
        text->data[0] = '\0';
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}
