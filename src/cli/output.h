/* What the commands print with: text that is safe for a terminal, columns, bars and JSON. Main thread. */
#pragma once

#include "base/text.h"

#include <jansson.h>

/* Prints "ringway: " and the message on standard error. Returns EXIT_FAILURE. */
PRINTF_LIKE(1) int output_fail(const char *format, ...);

PRINTF_LIKE(1) void output_line(const char *format, ...);

/* Prints a string's printable form, padded to `width` columns; a negative width pads on the right. */
void output_name(const char *name, int width);
int output_name_width(const char *name);

/* The width that holds the heading, and that member of each object in `rows`. */
int output_column_width(const json_t *rows, const char *member, const char *heading);

/* How many decimals show a percentage of one in `parts`. */
int output_share_decimals(size_t parts);

/* Prints a bar `fraction` of `width` columns long, padded to that width. */
void output_bar(double fraction, int width);

/* Takes over the value's reference. */
void output_json(json_t *value);

/* An object's member; "" or 0 where it has none. */
const char *member_string(const json_t *object, const char *name);
double member_number(const json_t *object, const char *name);
