#include "config/document.h"

#include <ctype.h>
#include <stdio.h>

bool yaml_key_is(const struct yaml_value *key, const char *name)
{
    if (key->text.length != strlen(name))
        return false;
    for (size_t i = 0; i < key->text.length; i++) {
        unsigned char byte = (unsigned char)key->text.data[i];
        if ((byte == '-' ? '_' : tolower(byte)) != name[i])
            return false;
    }
    return true;
}

const struct yaml_value *yaml_get(const struct yaml_value *mapping, const char *name)
{
    for (size_t i = 0; mapping && mapping->kind == YAML_IS_MAPPING && i < mapping->count; i++)
        if (yaml_key_is(mapping->entries[i].key, name))
            return mapping->entries[i].value;
    return NULL;
}

const struct yaml_value *yaml_place(const struct yaml_value *mapping, const char *name)
{
    const struct yaml_value *value = yaml_get(mapping, name);
    return value ? value : mapping;
}

size_t yaml_count(const struct yaml_value *list)
{
    if (!list || list->null)
        return 0;
    return list->kind == YAML_IS_LIST ? list->count : 1;
}

const struct yaml_value *yaml_item(const struct yaml_value *list, size_t index)
{
    REQUIRE(index < yaml_count(list));
    return list->kind == YAML_IS_LIST ? list->entries[index].value : list;
}

struct yaml_quote yaml_quote(const struct yaml_value *value)
{
    struct yaml_quote quote = {""};
    struct span text = value->text;
    if (text.length == 0 || text.length + sizeof(" \"\"") > sizeof(quote.string))
        return quote;
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((unsigned char)text.data[i]) && !(text.data[i] && strchr("_.-+%<", text.data[i])))
            return quote;
    (void)snprintf(quote.string, sizeof(quote.string), " \"%s\"", text.data);
    return quote;
}

struct yaml_quote yaml_quote_key(const struct yaml_entry *entry)
{
    return entry->value->null ? (struct yaml_quote){""} : yaml_quote(entry->key);
}

/* Takes one character off the front. A byte that starts no sequence stands for itself. */
static uint32_t take_character(struct span *text)
{
    unsigned char lead = (unsigned char)text->data[0];
    size_t length = 1 + (size_t)(lead >= 0xc2) + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (length > text->length)
        length = 1;
    uint32_t character = length == 1 ? lead : lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        character = character << 6 | ((unsigned char)text->data[i] & 0x3fU);
    *text = span_after(*text, length);
    return character;
}

void yaml_put_text(struct text *out, struct span text)
{
    text_append(out, SPAN("\""));
    while (text.length) {
        uint32_t character = take_character(&text);
        if (character == '"' || character == '\\')
            text_printf(out, "\\%c", (char)character);
        else if (character >= ' ' && character <= '~')
            text_append(out, (struct span){text.data - 1, 1});
        else if (character <= 0xffff)
            text_printf(out, "\\u%04x", character);
        else
            text_printf(out, "\\U%08x", character);
    }
    text_append(out, SPAN("\""));
}
