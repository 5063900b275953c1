#include "base/span.h"

#include <strings.h>

bool span_is_word(struct span span, const char *word)
{
    return strlen(word) == span.length && strncasecmp(span.data, word, span.length) == 0;
}

bool span_is_option(struct span span, const char *option)
{
    size_t length = strlen(option);
    if (span.length > length && span.data[length] == '\0')
        span.length = length;
    return span_is_word(span, option);
}

bool span_to_integer(struct span span, int64_t *value)
{
    bool negative = span.length > 0 && span.data[0] == '-';
    struct span digits = negative ? span_after(span, 1) : span;
    if (digits.length == 0 || digits.length > 19 || (digits.data[0] == '0' && span.length > 1))
        return false;

    uint64_t magnitude = 0;
    for (size_t i = 0; i < digits.length; i++) {
        unsigned digit = (unsigned char)digits.data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = negative ? -(int64_t)(magnitude - 1) - 1 : (int64_t)magnitude;
    return true;
}

bool span_to_hex(struct span span, uint64_t *value)
{
    static const char digits[16] = "0123456789abcdef";
    *value = 0;
    for (size_t i = 0; i < span.length; i++) {
        const char *digit = memchr(digits, span.data[i], sizeof digits);
        if (!digit)
            return false;
        *value = *value << 4 | (uint64_t)(digit - digits);
    }
    return span.length > 0 && span.length <= 16;
}

struct span span_take_field(struct span *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->length);
    struct span field = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    *rest = span_after(*rest, field.length + (end != NULL));
    return field;
}
