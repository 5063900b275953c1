/* Turns a twemproxy file into a fleet file that places every key on the same server. Any thread. */
#pragma once

#include "base/text.h"

/* Zero to start. `notes` and `skipped` hold one message a line, safe for a terminal. */
struct conversion {
    struct text fleet;   /* empty when no pool could be converted; holds the pools' passwords */
    struct text notes;   /* what will behave differently */
    struct text skipped; /* the pools that were left out, and why */
};

/* False, with the cause in `error`, when the file is no valid twemproxy file. Free the result either way. */
bool twemproxy_convert(const char *path, bool unsigned_bytes, struct conversion *result, struct text *error);
void conversion_free(struct conversion *result);
