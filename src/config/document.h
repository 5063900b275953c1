/* One YAML document as a tree of bounded size, with aliases and merge keys resolved and no key twice in a
 * mapping. The document owns its values. One thread at a time. */
#pragma once

#include "base/text.h"
#include "config/arena.h"

#define DOCUMENT_MOST_BYTES (16 * MIB)
#define DOCUMENT_MOST_DEPTH 32
#define DOCUMENT_MOST_VALUES 1000000

enum yaml_kind {
    YAML_IS_TEXT,
    YAML_IS_LIST,
    YAML_IS_MAPPING
};

struct yaml_entry {
    const struct yaml_value *key; /* text; NULL in a list */
    const struct yaml_value *value;
    bool merged; /* came through "<<"; these follow the mapping's own entries */
};

struct yaml_value {
    enum yaml_kind kind;
    bool null;        /* nothing, ~ or null, with no quotes */
    struct span text; /* NUL-terminated, and may hold NUL; empty unless the value is text */
    struct yaml_entry *entries;
    size_t count;
    size_t line, column;
    size_t expanded; /* its count of values with every alias written out */
};

/* Set `name` and `error`, and zero the rest. */
struct document {
    const char *name;
    struct text *error;
    const struct yaml_value *root;
    struct arena arena;
};

/* document_load reads the file `name`. Follow both with document_free, whatever they return. */
bool document_load(struct document *document);
bool document_parse(struct document *document, struct span bytes);
void document_free(struct document *document);

/* Appends a whole file. Returns 0, or an errno value: EFBIG past `most` bytes. */
int document_read_file(const char *path, size_t most, struct text *out);

/* Appends "file:line:column: " and a message, made safe for a terminal. */
void document_describe(const struct document *document, const struct yaml_value *at, struct text *out,
                       const char *format, va_list arguments);

/* Describes a mistake in the document's `error`, and is false. */
#define DOCUMENT_FAIL(...) (document_report(__VA_ARGS__), false)
PRINTF_LIKE(3)
void document_report(const struct document *document, const struct yaml_value *at, const char *format, ...);

/* Whether a key spells `name`, in any letter case and with '-' for '_'. */
bool yaml_key_is(const struct yaml_value *key, const char *name);

/* A mapping's value for a key. NULL when it has none, or when `mapping` is NULL or no mapping. */
const struct yaml_value *yaml_get(const struct yaml_value *mapping, const char *name);

/* The same, but falls back on the mapping: the best place to point a message at. */
const struct yaml_value *yaml_place(const struct yaml_value *mapping, const char *name);

/* A value seen as a list: nothing has no items, and any other single value is its own only item. */
size_t yaml_count(const struct yaml_value *list);
const struct yaml_value *yaml_item(const struct yaml_value *list, size_t index);

/* For messages: ` "text"` when the text is one short word, else nothing. A slip in quoting or indentation
 * can put a password in any key or value; such text has other characters in it, or is a key with no value. */
struct yaml_quote {
    char string[72];
};
struct yaml_quote yaml_quote(const struct yaml_value *value);
struct yaml_quote yaml_quote_key(const struct yaml_entry *entry);

/* Appends UTF-8 text as a double-quoted YAML scalar, in ASCII. Records on the nodes depend on these bytes. */
void yaml_put_text(struct text *out, struct span text);
