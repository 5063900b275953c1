/* Keeps docs/configuration.md in step with the schema. WRITE_DOCS=1 rewrites the page instead. */
#include "config/document.h"
#include "config/schema.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

#define PAGE "docs/configuration.md"
#define MARKER "make unit-config_reference -->\n"

static const char *const type_names[] = {
    [SETTING_COUNT] = "number",
    [SETTING_WEIGHT] = "decimal",
    [SETTING_FACTOR] = "decimal",
    [SETTING_PERCENT] = "percentage",
    [SETTING_BASIS_POINTS] = "percentage",
    [SETTING_MILLISECONDS] = "duration",
    [SETTING_MICROSECONDS] = "duration",
    [SETTING_SIZE] = "size",
    [SETTING_POSITION] = "number",
    [SETTING_FLAG] = "flag",
    [SETTING_CHOICE] = "",
    [SETTING_TEXT] = "text",
    [SETTING_NAME] = "name",
    [SETTING_PREFIX] = "prefix",
    [SETTING_BYTES] = "prefix",
    [SETTING_PATH] = "path",
    [SETTING_FILE] = "path",
    [SETTING_SECRET] = "secret",
    [SETTING_ADDRESS] = "address",
    [SETTING_SECTION] = "section",
};

static void put_row(struct text *page, const char *path, const struct setting *setting)
{
    text_printf(page, "| `%s` | %s", path, type_names[setting->type]);
    if (setting->most_items)
        text_printf(page, " list, up to %zu", setting->most_items);
    if (setting->least)
        text_printf(page, ", %s to %s%s", setting->least, setting->most, setting->choices ? ", or " : "");
    for (size_t i = 0; setting->choices && setting->choices[i]; i++)
        text_printf(page, "%s`%s`", i ? ", " : "", setting->choices[i]);
    if (setting->fallback)
        text_printf(page, " | `%s`", setting->fallback);
    else
        text_printf(page, " |%s", setting->flags & REQUIRED ? " required" : "");
    text_printf(page, " | %s%s |\n", setting->doc,
                setting->flags & SHORTHAND ? " Its value alone can stand for the section." : "");
}

static void put_rows(struct text *page, const char *parent, const struct setting *table)
{
    for (const struct setting *setting = table; setting->name; setting++) {
        struct text path = {0};
        text_printf(&path, "%s%s", parent, setting->name);
        assert_true(setting->doc || setting->type == SETTING_SECTION);
        if (setting->doc)
            put_row(page, path.data, setting);
        text_printf(&path, "%s.", setting->most_items ? "[]" : "");
        if (setting->members)
            put_rows(page, path.data, setting->members);
        text_free(&path);
    }
}

static void put_table(struct text *page, const char *title, const struct setting *table)
{
    text_printf(page, "\n## %s\n\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n", title);
    put_rows(page, "", table);
}

static void the_page_lists_every_setting(void **state)
{
    (void)state;
    struct text page = {0};
    struct text expected = {0};
    assert_int_equal(document_read_file(PAGE, MIB, &page), 0);
    const char *marker = strstr(text_string(&page), MARKER);
    assert_non_null(marker);
    text_append(&expected, (struct span){page.data, (size_t)(marker - page.data) + strlen(MARKER)});
    put_table(&expected, "Top level", schema_file);
    put_table(&expected, "A pool's placement", schema_layout);
    put_table(&expected, "A pool's other settings", schema_pool);
    if (getenv("WRITE_DOCS")) {
        FILE *file = fopen(PAGE, "w");
        assert_true(file && fputs(expected.data, file) >= 0 && fclose(file) == 0);
    } else if (!span_equals(text_span(&page), text_span(&expected))) {
        fail_msg(PAGE " is out of date; run: WRITE_DOCS=1 make unit-config_reference");
    }
    text_free(&page);
    text_free(&expected);
}

static void the_pages_example_loads(void **state)
{
    (void)state;
    struct text page = {0};
    struct text error = {0};
    assert_int_equal(document_read_file(PAGE, MIB, &page), 0);
    const char *start = strstr(text_string(&page), "```yaml\n") + strlen("```yaml\n");
    struct config *config = config_parse(PAGE, (struct span){start, strcspn(start, "`")}, &error);
    assert_string_equal(text_string(&error), "");
    assert_int_equal(config->warnings.count, 0);
    config_release(config);
    text_free(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_lists_every_setting),
        cmocka_unit_test(the_pages_example_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
