/* Made-up members and keys for the tests of src/ring and of placement. */
#pragma once

#include "base/core.h"
#include "ring/ring.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ROSTER_MOST 2048

/* Member i has the id i, the name cache-NN counted from 01, an address of its own and a weight of 1.
 * There is one such array, reset by each call. */
struct ring_member *roster_members(void);

/* The prefix and the number. Valid until three more have been made. */
struct span numbered_key(const char *prefix, unsigned number);

#define assert_near(value, expected, margin)                                                                 \
    do {                                                                                                     \
        double actual = (value);                                                                             \
        if (!(actual >= (expected) - (margin) && actual <= (expected) + (margin)))                           \
            fail_msg("%s is %g, not %g within %g", #value, actual, (double)(expected), (double)(margin));    \
    } while (0)
