#include "config/reader.h"

#include <ctype.h>

#define MOST_WARNINGS 64
#define LONGEST_KEY 32

void reader_warn(struct reader *reader, const struct yaml_value *at, const char *format, ...)
{
    struct config *config = reader->config;
    if (!config || config->warnings.count == MOST_WARNINGS)
        return;
    struct text warning = {0};
    va_list arguments;
    va_start(arguments, format);
    document_describe(&reader->document, at, &warning, format, arguments);
    va_end(arguments);
    if (!config->warnings.items)
        config->warnings.items = arena_allocate(&config->arena, MOST_WARNINGS, sizeof(char *));
    config->warnings.items[config->warnings.count++] = arena_copy(&config->arena, text_span(&warning));
    text_free(&warning);
}

static size_t edit_distance(struct span written, const char *name)
{
    size_t length = LESSER(strlen(name), LONGEST_KEY);
    size_t row[LONGEST_KEY + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < LESSER(written.length, LONGEST_KEY); i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)written.data[i]) != name[j - 1]);
            diagonal = row[j];
            row[j] = LESSER(replaced, LESSER(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const struct setting *setting_for_key(const struct setting *table, const struct yaml_value *key)
{
    while (table->name && !yaml_key_is(key, table->name))
        table++;
    return table->name ? table : NULL;
}

static bool refuse_key(struct reader *reader, const char *section, const struct setting *table,
                       const struct yaml_entry *entry)
{
    const struct yaml_value *key = entry->key;
    struct yaml_quote quote = yaml_quote_key(entry);
    const struct setting *nearest = table;
    const char *home = reader->config && setting_for_key(schema_pool, key) ? "a pool" : NULL;
    for (const struct setting *setting = table; setting->name; setting++) {
        if (edit_distance(key->text, setting->name) < edit_distance(key->text, nearest->name))
            nearest = setting;
        if (setting->members && setting_for_key(setting->members, key))
            home = setting->name;
    }
    if (table == schema_file && yaml_get(entry->value, "servers"))
        return READER_FAIL(reader, key, "this is a twemproxy pool; `ringway import` converts the file");
    if (home && edit_distance(key->text, nearest->name) > 1)
        return READER_FAIL(reader, key, "unknown key%s in %s; it belongs in %s", quote.string, section, home);
    return READER_FAIL(
        reader, key, "unknown key%s in %s; the nearest known one is \"%s\"%s", quote.string, section,
        nearest->name,
        entry->value->null ? " (a colon needs a space after it, and text with a comma needs quotes)" : "");
}

static bool check_keys(struct reader *reader, const char *section, const struct setting *table,
                       const struct yaml_value *mapping)
{
    for (size_t i = 0; i < mapping->count; i++) {
        const struct yaml_entry *entry = &mapping->entries[i];
        const struct setting *setting = setting_for_key(table, entry->key);
        if (!setting && table == schema_file && span_starts_with(entry->key->text, SPAN("x-")))
            continue;
        if (!setting)
            return refuse_key(reader, section, table, entry);
        if (!entry->merged && yaml_get(mapping, setting->name) != entry->value)
            return READER_FAIL(reader, entry->key, "duplicate key \"%s\"", setting->name);
    }
    return true;
}

bool reader_section(struct reader *reader, const char *name, const struct setting *table,
                    const struct yaml_value *value, void *target)
{
    bool given = value && !value->null;
    bool lone = given && value->kind == YAML_IS_TEXT && (table->flags & SHORTHAND);
    if (given && !lone && value->kind != YAML_IS_MAPPING)
        return READER_FAIL(reader, value, "%s: expected a mapping, with keys such as \"%s\"", name,
                           table->name);
    if (given && !check_keys(reader, name, table, value))
        return false;
    for (const struct setting *setting = table; setting->name; setting++) {
        const struct yaml_value *member = lone && setting == table ? value : yaml_get(value, setting->name);
        if (!member && value && (setting->flags & REQUIRED))
            return READER_FAIL(reader, value, "%s: \"%s\" is missing", name, setting->name);
        if (!(setting->flags & BY_HAND) &&
            !reader_setting(reader, setting, member, (char *)target + setting->offset))
            return false;
    }
    return true;
}

bool reader_check_list(struct reader *reader, const struct setting *setting, const struct yaml_value *list)
{
    if (list && yaml_count(list) == 0 && (setting->flags & (REQUIRED | NOT_EMPTY)))
        return READER_FAIL(reader, list, "%s: the list is empty", setting->name);
    if (yaml_count(list) > setting->most_items)
        return READER_FAIL(reader, list, "%s: more than %zu items", setting->name, setting->most_items);
    return true;
}

static bool read_item(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                      void *field)
{
    if (setting->type != SETTING_SECTION)
        return reader_scalar(reader, setting, value, field);
    if (value && value->null && (setting->flags & WHEN_PRESENT))
        return READER_FAIL(reader, value, "%s has no value; give one or remove the key", setting->name);
    return reader_section(reader, setting->name, setting->members, value, field);
}

static bool read_list(struct reader *reader, const struct setting *setting, const struct yaml_value *list,
                      void *field)
{
    size_t count = yaml_count(list);
    size_t size = setting->type == SETTING_ADDRESS ? sizeof(struct address) : sizeof(char *);
    if (setting->type == SETTING_SECTION)
        size = setting->item_size;
    if (!reader_check_list(reader, setting, list))
        return false;
    char *items = count ? arena_allocate(reader->arena, count, size) : NULL;
    memcpy(field, &items, sizeof(items));
    memcpy((char *)field + sizeof(items), &count, sizeof(count));
    for (size_t i = 0; i < count; i++)
        if (!read_item(reader, setting, yaml_item(list, i), items + i * size))
            return false;
    return true;
}

bool reader_setting(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                    void *field)
{
    if (setting->most_items)
        return read_list(reader, setting, value, field);
    if (value || (setting->type == SETTING_SECTION && !(setting->flags & WHEN_PRESENT)))
        return read_item(reader, setting, value, field);
    if (setting->fallback)
        REQUIRE(
            reader_scalar(reader, setting, &(struct yaml_value){.text = span_of(setting->fallback)}, field));
    return true;
}
