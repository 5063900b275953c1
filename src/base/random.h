/* Unpredictable numbers, for names and seeds. Any thread. */
#pragma once

#include "base/core.h"

#include <stdint.h>
#include <uv.h>

static inline uint64_t random_number(void)
{
    uint64_t number = 0;
    REQUIRE(uv_random(NULL, NULL, &number, sizeof number, 0, NULL) == 0);
    return number;
}
