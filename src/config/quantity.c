#include "config/quantity.h"

#include <ctype.h>

/* One of a unit is `times / per` of what the field counts. */
struct unit {
    const char *name;
    uint64_t times, per;
};

#define UNITS(...) ((const struct unit[]){__VA_ARGS__, {0}})
#define TIME_UNITS(per)                                                                                      \
    UNITS({"us", 1, per}, {"ms", 1000, per}, {"s", 1000000, per}, {"m", 60000000, per},                      \
          {"min", 60000000, per}, {"h", 3600000000, per}, {"d", 86400000000, per})

static const struct {
    const struct unit *units;
    const char *form;
} quantities[] = {
    [SETTING_COUNT] = {UNITS({"", 1, 1}), "a whole number in plain digits"},
    [SETTING_WEIGHT] = {UNITS({"", RING_WEIGHT_UNIT, 1}),
                        "a number with at most three decimals, such as 1.5"},
    [SETTING_FACTOR] = {UNITS({"", 100, 1}), "a number with at most two decimals, such as 1.25"},
    [SETTING_PERCENT] = {UNITS({"", 1, 1}, {"%", 1, 1}), "a whole percentage, such as 50%"},
    [SETTING_BASIS_POINTS] = {UNITS({"", 100, 1}, {"%", 100, 1}),
                              "a percentage with at most two decimals, such as 12.5%"},
    [SETTING_MILLISECONDS] =
        {TIME_UNITS(1000),
         "a duration in whole milliseconds with its unit (ms, s, m, h or d), such as 500ms"},
    [SETTING_MICROSECONDS] = {TIME_UNITS(1), "a duration with its unit (us, ms, s, m or h), such as 10ms"},
    /* No MB: it is 1000^2 to most programs and 1024^2 to Redis. */
    [SETTING_SIZE] = {UNITS({"b", 1, 1}, {"kib", KIB, 1}, {"mib", MIB, 1}, {"gib", GIB, 1},
                            {"tib", 1024 * (uint64_t)GIB, 1}, {"ki", KIB, 1}, {"mi", MIB, 1}, {"gi", GIB, 1}),
                      "a size with its unit (B, KiB, MiB, GiB or TiB), such as 64MiB"},
};

const char *quantity_form(enum setting_type type)
{
    return quantities[type].form;
}

static uint64_t saturating_product(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static struct span take_digits(struct span *rest)
{
    struct span digits = {rest->data, 0};
    while (digits.length < rest->length && isdigit((unsigned char)rest->data[digits.length]))
        digits.length++;
    *rest = span_after(*rest, digits.length);
    return digits;
}

static uint64_t append_digits(uint64_t number, struct span digits)
{
    for (size_t i = 0; i < digits.length; i++)
        number = LESSER(saturating_product(number, 10), UINT64_MAX - 9) + (uint64_t)(digits.data[i] - '0');
    return number;
}

bool quantity_parse(enum setting_type type, struct span written, uint64_t *amount)
{
    struct span whole = take_digits(&written);
    struct span decimals = SPAN("");
    if (span_starts_with(written, SPAN("."))) {
        written = span_after(written, 1);
        decimals = take_digits(&written);
        /* 50.000 is fifty thousand in much of the world. */
        if (type == SETTING_COUNT && decimals.length == 3)
            return false;
    }
    /* 010 is eight to YAML 1.1 and ten to YAML 1.2. */
    if (whole.length + decimals.length == 0 || (whole.length > 1 && whole.data[0] == '0'))
        return false;
    while (decimals.length && decimals.data[decimals.length - 1] == '0')
        decimals.length--;
    while (span_starts_with(written, SPAN(" ")))
        written = span_after(written, 1);

    uint64_t digits = append_digits(append_digits(0, whole), decimals);
    const struct unit *unit = quantities[type].units;
    while (unit->name && !span_is_word(written, unit->name))
        unit++;
    *amount = 0;
    if (!unit->name || decimals.length > 6)
        return digits == 0 && written.length == 0;

    uint64_t per = unit->per;
    for (size_t i = 0; i < decimals.length; i++)
        per *= 10;
    uint64_t scaled = saturating_product(digits, unit->times);
    *amount = scaled == UINT64_MAX ? UINT64_MAX : scaled / per;
    return scaled == UINT64_MAX || scaled % per == 0 || type == SETTING_SIZE;
}
