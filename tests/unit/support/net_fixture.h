/* A scratch directory, certificates and listeners for the tests of src/net. */
#pragma once

#include "net/conn.h"
#include "net/listener.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Group set-up and tear-down: the tests run inside a fresh directory. */
int scratch_enter(void **state);
int scratch_leave(void **state);

/* Writes a self-signed certificate and its key to one file. `names` is as in "DNS:a.test,IP:127.0.0.1". */
void write_identity(const char *path, const char *names, long seconds_left);

struct address parsed_address(const char *written);

/* Listens on a free port of an IP literal. NULL when this machine lacks that address. */
struct listener *listen_on_free_port(const char *host);

/* A blocking socket, or -1. */
int connect_to(const struct address *address);

#define assert_contains(string, part)                                                                        \
    do {                                                                                                     \
        if (!strstr(string, part))                                                                           \
            fail_msg("\"%s\" lacks \"%s\"", string, part);                                                   \
    } while (0)
