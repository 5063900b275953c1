/* What the commands that work from a fleet file alone have in common. Main thread. */
#pragma once

#include "routing/placement.h"

#include <jansson.h>
#include <stdio.h>

/* Prints "ringway: " and the message on standard error, safe for a terminal. Returns EXIT_FAILURE. */
PRINTF_LIKE(1) int offline_fail(const char *format, ...);

/* Returns one reference, or NULL after printing the mistake. */
struct config *offline_load(const char *path, struct config *(*load)(const char *, struct text *));

/* NULL if there is none of that name. */
const struct config_pool *offline_find_pool(const struct config *config, const char *name);

/* The named pool, or the only one if `name` is NULL. Otherwise NULL, after listing the choices. */
const struct config_pool *offline_choose_pool(const struct config *config, const char *name);

/* Visits each line but blank ones, less its line end and any byte order mark. False after printing an error.
 */
bool offline_read_keys(FILE *file, const char *name, void (*visit)(void *context, struct span key),
                       void *context);

json_t *offline_json_fingerprint(uint64_t fingerprint);

/* Takes over the value's reference. */
void offline_print_json(json_t *value);

/* Prints a string's printable form, padded to `width` columns; a negative width pads on the right. */
void offline_print_name(const char *name, int width);
int offline_name_width(const char *name);

/* How many decimals show a percentage of one in `parts`. */
int offline_share_decimals(size_t parts);

/* Prints a bar `fraction` of `width` columns long, padded to that width. */
void offline_print_bar(double fraction, int width);
