/* Decimal numbers with units, read exactly. Pure functions: any thread. */
#pragma once

#include "config/schema.h"

/* Reads a setting type up to SETTING_SIZE. A number too large to hold gives UINT64_MAX. */
bool quantity_parse(enum setting_type type, struct span written, uint64_t *amount);

/* What a value of the type looks like, to follow "expected". */
const char *quantity_form(enum setting_type type);
