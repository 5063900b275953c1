#include "resp/inline.h"

#include "resp/value.h"

#include <ctype.h>

struct word {
    size_t length;
    char bytes[INLINE_LINE_LIMIT];
};

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* False at the end of the line. */
static bool skip_spaces(struct span *rest)
{
    while (rest->length && is_space(*rest->data))
        *rest = span_after(*rest, 1);
    return rest->length > 0;
}

static char take_byte(struct span *rest)
{
    char byte = *rest->data;
    *rest = span_after(*rest, 1);
    return byte;
}

/* What a backslash and the bytes after it mean between double quotes. */
static char take_escape(struct span *rest)
{
    char letter = take_byte(rest);
    if (letter == 'x' && rest->length >= 2 && isxdigit((unsigned char)rest->data[0]) &&
        isxdigit((unsigned char)rest->data[1])) {
        char digits[3] = {rest->data[0], rest->data[1], '\0'};
        *rest = span_after(*rest, 2);
        return (char)strtol(digits, NULL, 16);
    }
    static const char letters[] = "nrtba";
    const char *known = memchr(letters, letter, sizeof letters - 1);
    if (known)
        return "\n\r\t\b\a"[known - letters];
    return letter;
}

/* False unless the quote closes, and ends the word. */
static bool take_quoted(struct span *rest, char quote, struct word *word)
{
    while (rest->length) {
        char byte = take_byte(rest);
        if (byte == quote)
            return rest->length == 0 || is_space(*rest->data);
        if (byte == '\\' && rest->length && (quote == '"' || *rest->data == '\''))
            byte = take_escape(rest);
        word->bytes[word->length++] = byte;
    }
    return false;
}

static bool take_word(struct span *rest, struct word *word)
{
    word->length = 0;
    while (rest->length) {
        char byte = take_byte(rest);
        if (byte == ' ' || byte == '\t' || byte == '\r')
            break;
        if (byte == '"' || byte == '\'')
            return take_quoted(rest, byte, word);
        word->bytes[word->length++] = byte;
    }
    return true;
}

/* A web page can make a browser post commands to a loopback port. Like Redis, stop before the body. */
static bool opens_http_line(struct span word)
{
    return span_is_word(word, "post") || span_is_word(word, "host:");
}

const char *inline_encode(struct span line, struct text *frame, size_t *argc)
{
    if (memchr(line.data, '\0', line.length))
        return "NUL byte in inline request";

    struct word word;
    *argc = 0;
    for (struct span rest = line; skip_spaces(&rest); ++*argc) {
        if (!take_word(&rest, &word))
            return "unbalanced quotes in request";
        if (*argc == 0 && opens_http_line((struct span){word.bytes, word.length}))
            return "this port speaks the Redis protocol, not HTTP";
    }

    text_clear(frame);
    resp_put_header(frame, '*', (int64_t)*argc);
    for (struct span rest = line; skip_spaces(&rest) && take_word(&rest, &word);)
        resp_put_bulk(frame, (struct span){word.bytes, word.length});
    return NULL;
}
