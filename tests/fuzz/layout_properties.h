/* What must hold of any fleet file or layout record. A breach aborts. */
#pragma once

#include "config/config.h"

/* A layout that one proxy accepts must read back unchanged on every other. */
static inline void check_round_trip(const struct config_layout *layout)
{
    struct text first = {0};
    struct text second = {0};
    struct text error = {0};
    config_layout_format(layout, &first);
    struct config_layout *again = config_layout_parse(text_span(&first), &error);
    REQUIRE(again);
    config_layout_format(again, &second);
    REQUIRE(span_equals(text_span(&first), text_span(&second)));
    config_layout_release(again);
    text_free(&first);
    text_free(&second);
    text_free(&error);
}

/* A refusal gives a cause, in which the input cannot steer a terminal. */
static inline void check_refusal(const struct text *error)
{
    REQUIRE(error->length > 0);
    for (size_t i = 0; i < error->length; i++)
        REQUIRE((unsigned char)error->data[i] >= ' ' || error->data[i] == '\n');
}
