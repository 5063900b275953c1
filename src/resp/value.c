#include "resp/value.h"

#include "resp/header.h"

#define VERBATIM_PREFIX SPAN("txt:")

static struct value past_the_end(struct span *rest)
{
    if (rest->length)
        *rest = span_after(*rest, rest->length);
    return (struct value){0};
}

static struct value take_counted(struct span *rest)
{
    const char *end = rest->data + rest->length;
    struct value value = {.type = *rest->data};
    struct header header = header_read(rest->data, end);
    if (header.status != FRAME_COMPLETE)
        return past_the_end(rest);
    *rest = (struct span){header.after, (size_t)(end - header.after)};
    if (header.number < 0)
        return (struct value){.type = '_'};
    if (value.type != '$' && value.type != '=' && value.type != '!') {
        value.number = value.type == '%' || value.type == '|' ? header.number * 2 : header.number;
        return value;
    }

    value.string = (struct span){header.after, (size_t)header.number};
    if (value.string.length + 2 > rest->length)
        return past_the_end(rest);
    *rest = span_after(*rest, value.string.length + 2);
    if (value.type == '=' && value.string.length >= VERBATIM_PREFIX.length)
        value.string = span_after(value.string, VERBATIM_PREFIX.length);
    return value;
}

static struct value take_line(struct span *rest)
{
    const char *after = line_end_find(rest->data + 1, rest->data + rest->length);
    if (!after)
        return past_the_end(rest);
    size_t length = (size_t)(after - rest->data);
    struct value value = {.type = *rest->data, .string = {rest->data + 1, length - 3}};
    if (value.type == '#')
        value.number = span_equals(value.string, SPAN("t"));
    else if (value.type == ':' && !span_to_integer(value.string, &value.number))
        value.number = 0;
    *rest = span_after(*rest, length);
    return value;
}

struct value value_next(struct span *rest)
{
    while (rest->length && *rest->data == '|')
        for (int64_t left = take_counted(rest).number; left > 0 && rest->length; left--)
            value_skip(rest);
    if (rest->length == 0)
        return past_the_end(rest);
    switch (*rest->data) {
    case '$':
    case '=':
    case '!':
    case '*':
    case '%':
    case '~':
    case '>':
        return take_counted(rest);
    default:
        return take_line(rest);
    }
}

FLATTEN struct span value_skip(struct span *rest)
{
    struct reply_framer framer = {0};
    struct span whole = {rest->data, 0};
    if (frame_reply(&framer, *rest, &whole.length) != FRAME_COMPLETE) {
        past_the_end(rest);
        return SPAN("");
    }
    *rest = span_after(*rest, whole.length);
    return whole;
}

bool value_is_error_code(struct span value, const char *code)
{
    if (value.length == 0 || !value_is_error(value))
        return false;
    struct span message = value_next(&value).string;
    struct span word = span_of(code);
    return span_starts_with(message, word) &&
           (message.length == word.length || message.data[word.length] == ' ');
}

bool value_says_not_ready(struct span value)
{
    return value_is_error_code(value, "LOADING") || value_is_error_code(value, "BUSY") ||
           value_is_error_code(value, "MASTERDOWN");
}

bool value_is_null(struct span value)
{
    return span_starts_with(value, SPAN("$-")) || span_starts_with(value, SPAN("_")) ||
           span_starts_with(value, SPAN("*-"));
}

static size_t digit_count(uint64_t number)
{
    size_t count = 1;
    for (; number >= 10; number /= 10)
        count++;
    return count;
}

size_t resp_format_header(char into[RESP_HEADER_SIZE], char type, int64_t number)
{
    uint64_t magnitude = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    size_t digits_end = 1 + (number < 0) + digit_count(magnitude);
    into[0] = type;
    into[1] = '-'; /* the first digit replaces it, unless the number is negative */
    char *digit = into + digits_end;
    do {
        *--digit = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    into[digits_end] = '\r';
    into[digits_end + 1] = '\n';
    return digits_end + 2;
}

void resp_put_header(struct text *out, char type, int64_t number)
{
    text_commit(out, resp_format_header(text_reserve(out, RESP_HEADER_SIZE), type, number));
}

void resp_put_bulk(struct text *out, struct span bytes)
{
    char *into = text_reserve(out, RESP_HEADER_SIZE + bytes.length + 2);
    size_t length = resp_format_header(into, '$', (int64_t)bytes.length);
    if (bytes.length)
        memcpy(into + length, bytes.data, bytes.length);
    length += bytes.length;
    into[length] = '\r';
    into[length + 1] = '\n';
    text_commit(out, length + 2);
}

void resp_put_bulk_integer(struct text *out, int64_t number)
{
    char line[RESP_HEADER_SIZE];
    resp_put_bulk(out, (struct span){line + 1, resp_format_header(line, ':', number) - 3});
}

void resp_put_command(struct text *out, size_t argc, const struct span *argv)
{
    resp_put_header(out, '*', (int64_t)argc);
    for (size_t i = 0; i < argc; i++)
        resp_put_bulk(out, argv[i]);
}

static void finish_error(struct text *out, size_t start)
{
    for (size_t i = start; i < out->length; i++)
        if (out->data[i] == '\r' || out->data[i] == '\n')
            out->data[i] = ' ';
    text_append(out, SPAN("\r\n"));
}

void resp_put_error(struct text *out, const char *format, ...)
{
    size_t start = out->length;
    text_append(out, SPAN("-"));
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(out, format, arguments);
    va_end(arguments);
    finish_error(out, start);
}

void resp_put_error_message(struct text *out, struct span message)
{
    size_t start = out->length;
    text_append(out, SPAN("-"));
    text_append(out, message);
    finish_error(out, start);
}

void resp_put_null(struct text *out, enum protocol protocol)
{
    text_append(out, protocol == RESP3 ? SPAN("_\r\n") : SPAN("$-1\r\n"));
}

void resp_put_null_array(struct text *out, enum protocol protocol)
{
    text_append(out, protocol == RESP3 ? SPAN("_\r\n") : SPAN("*-1\r\n"));
}

void resp_put_map_header(struct text *out, enum protocol protocol, size_t pairs)
{
    if (protocol == RESP3)
        resp_put_header(out, '%', (int64_t)pairs);
    else
        resp_put_header(out, '*', (int64_t)pairs * 2);
}

void resp_put_push_header(struct text *out, enum protocol protocol, size_t count)
{
    resp_put_header(out, protocol == RESP3 ? '>' : '*', (int64_t)count);
}

void resp_put_verbatim(struct text *out, enum protocol protocol, struct span plain_text)
{
    if (protocol == RESP2) {
        resp_put_bulk(out, plain_text);
        return;
    }
    resp_put_header(out, '=', (int64_t)(VERBATIM_PREFIX.length + plain_text.length));
    text_append(out, VERBATIM_PREFIX);
    text_append(out, plain_text);
    text_append(out, SPAN("\r\n"));
}

struct span resp_argument_frame(const struct span *argv, size_t index)
{
    /* The framer accepts only the shortest spelling of a length. */
    size_t header = 3 + digit_count(argv[index].length);
    return (struct span){argv[index].data - header, header + argv[index].length + 2};
}
