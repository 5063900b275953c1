/* What the commands that talk to a running daemon have in common. Main thread. */
#pragma once

#include "cli/output.h"

struct online_options {
    const char *file;    /* the daemon's fleet file, or its control socket */
    const char *subject; /* the argument after it */
    const char *pool;    /* NULL unless given */
    bool json;
    bool once;
};

enum online_form {
    ONLINE_SUBJECT = 1 << 0,
    ONLINE_POOL = 1 << 1,
    ONLINE_JSON = 1 << 2,
    ONLINE_ONCE = 1 << 3,
};

/* Reads FILE and whatever `form` adds to it. False for wrong arguments. */
bool online_parse(int argc, char **argv, unsigned form, struct online_options *options);

/* Sends the words, which end with NULL, to the daemon that serves `file`. Returns a reference to the result,
 * or NULL after printing the error. */
json_t *online_call(const char *file, const char *const *words);
