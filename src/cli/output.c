#include "cli/output.h"

#include <math.h>
#include <stdio.h>

static void print_escaped(FILE *out, struct span bytes, int width)
{
    struct text escaped = {0};
    text_append_escaped(&escaped, bytes);
    (void)fprintf(out, "%*s", width, text_string(&escaped));
    text_free(&escaped);
}

static void print_line(FILE *out, const char *format, va_list arguments)
{
    struct text line = {0};
    text_vprintf(&line, format, arguments);
    print_escaped(out, text_span(&line), 0);
    (void)fputc('\n', out);
    text_free(&line);
}

int output_fail(const char *format, ...)
{
    (void)fputs("ringway: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, format, arguments);
    va_end(arguments);
}

void output_name(const char *name, int width)
{
    print_escaped(stdout, span_of(name), width);
}

int output_name_width(const char *name)
{
    struct text escaped = {0};
    text_append_escaped(&escaped, span_of(name));
    int width = (int)escaped.length;
    text_free(&escaped);
    return width;
}

int output_column_width(const json_t *rows, const char *member, const char *heading)
{
    int width = (int)strlen(heading);
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = GREATER(width, output_name_width(member_string(json_array_get(rows, i), member)));
    return width;
}

int output_share_decimals(size_t parts)
{
    return 2 + (parts > 100) + (parts > 1000);
}

void output_bar(double fraction, int width)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    long left = lround(fraction * width * 8);
    for (int column = 0; column < width; column++, left -= 8)
        printf("%s", eighths[GREATER(0, LESSER(left, 8))]);
}

void output_json(json_t *value)
{
    REQUIRE(value);
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}

const char *member_string(const json_t *object, const char *name)
{
    const char *string = json_string_value(json_object_get(object, name));
    return string ? string : "";
}

double member_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}
