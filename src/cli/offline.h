/* What the commands that work from a fleet file alone have in common. Main thread. */
#pragma once

#include "cli/output.h"
#include "routing/placement.h"

#include <stdio.h>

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
