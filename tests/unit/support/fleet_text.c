#include "fleet_text.h"

#include <setjmp.h>

#include <cmocka.h>

struct config *fleet_text_load(const char *written)
{
    struct text error = {0};
    struct config *config = config_parse("/etc/fleet.yaml", span_of(written), &error);
    assert_string_equal(text_string(&error), "");
    REQUIRE(config);
    return config;
}

void fleet_text_expect_error(const char *written, const char *expected)
{
    struct text error = {0};
    struct config *config = config_parse("/etc/fleet.yaml", span_of(written), &error);
    if (config || !strstr(text_string(&error), expected))
        fail_msg("%.300s\nexpected: %s\n     got: %s", written, expected, text_string(&error));
    text_free(&error);
}
