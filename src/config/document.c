#include "config/document.h"

#include <errno.h>
#include <stdio.h>
#include <yaml.h>

/* Long text counts as several values, so that aliases cannot multiply it without bound. */
#define BYTES_PER_VALUE 64

/* A list or mapping whose end has not been read yet. */
struct open_value {
    struct yaml_value *value;
    const char *anchor;
    struct yaml_entry *entries;
    size_t count, capacity;
    const struct yaml_value *key; /* waiting for its value */
};

/* libyaml's own loader has no limits, lets aliases form cycles and finds anchors in quadratic time. */
struct builder {
    struct document *document;
    struct name_map anchors;
    struct open_value open[DOCUMENT_MOST_DEPTH];
    size_t depth;
    size_t values;
};

void document_describe(const struct document *document, const struct yaml_value *at, struct text *out,
                       const char *format, va_list arguments)
{
    struct text message = {0};
    text_printf(&message, "%s:%zu:%zu: ", document->name, at->line, at->column);
    text_vprintf(&message, format, arguments);
    text_append_escaped(out, text_span(&message));
    text_free(&message);
}

void document_report(const struct document *document, const struct yaml_value *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    document_describe(document, at, document->error, format, arguments);
    va_end(arguments);
}

static void push_entry(struct open_value *open, struct yaml_entry entry)
{
    if (open->count == open->capacity) {
        open->capacity = GREATER(open->capacity * 2, 8);
        open->entries = reallocate(open->entries, open->capacity, sizeof(entry));
    }
    open->entries[open->count++] = entry;
}

static bool attach(struct builder *builder, const struct yaml_value *value, const char *anchor)
{
    struct document *document = builder->document;
    if (anchor)
        *name_map_slot(&builder->anchors, span_of(anchor)) = (void *)value;
    if (builder->depth == 0) {
        if (value->null)
            return true;
        if (document->root)
            return DOCUMENT_FAIL(document, value, "a second document starts here; a file holds only one");
        document->root = value;
        return true;
    }
    struct open_value *parent = &builder->open[builder->depth - 1];
    parent->value->expanded += value->expanded;
    if (parent->value->kind == YAML_IS_MAPPING && !parent->key) {
        parent->key = value;
        return value->kind == YAML_IS_TEXT ||
               DOCUMENT_FAIL(document, value,
                             "a key must be text; is this a template that was not filled in?");
    }
    push_entry(parent, (struct yaml_entry){.key = parent->key, .value = value});
    parent->key = NULL;
    return true;
}

static bool merge_entries(const struct document *document, struct open_value *open, struct name_map *keys,
                          const struct yaml_value *sources)
{
    for (size_t i = 0; i < yaml_count(sources); i++) {
        const struct yaml_value *source = yaml_item(sources, i);
        if (source->kind != YAML_IS_MAPPING)
            return DOCUMENT_FAIL(document, source, "\"<<\" merges a mapping or a list of mappings");
        for (const struct yaml_entry *at = source->entries; at < source->entries + source->count; at++)
            if (name_map_claim(keys, at->key->text))
                push_entry(open, (struct yaml_entry){at->key, at->value, true});
    }
    return true;
}

static bool settle_keys(const struct document *document, struct open_value *open)
{
    struct name_map keys = {0};
    const struct yaml_value *sources = NULL;
    size_t written = open->count;
    bool ok = true;
    open->count = 0;
    for (size_t i = 0; ok && i < written; i++) {
        struct yaml_entry entry = open->entries[i];
        if (!name_map_claim(&keys, entry.key->text))
            ok = DOCUMENT_FAIL(document, entry.key, "duplicate key%s", yaml_quote_key(&entry).string);
        else if (span_equals(entry.key->text, SPAN("<<")))
            sources = entry.value;
        else
            open->entries[open->count++] = entry;
    }
    ok = ok && merge_entries(document, open, &keys, sources);
    name_map_free(&keys);
    return ok;
}

static bool close_value(struct builder *builder)
{
    REQUIRE(builder->depth > 0);
    struct open_value *open = &builder->open[builder->depth - 1];
    struct yaml_value *value = open->value;
    if (value->kind == YAML_IS_MAPPING && !settle_keys(builder->document, open))
        return false;
    value->count = open->count;
    value->entries = arena_allocate(&builder->document->arena, open->count, sizeof(*open->entries));
    for (size_t i = 0; i < open->count; i++)
        value->entries[i] = open->entries[i];
    free(open->entries);
    builder->depth--;
    return attach(builder, value, open->anchor);
}

static bool count_values(struct builder *builder, const struct yaml_value *at, size_t added)
{
    builder->values += added;
    return builder->values <= DOCUMENT_MOST_VALUES ||
           DOCUMENT_FAIL(builder->document, at, "more than %d values, with aliases written out",
                         DOCUMENT_MOST_VALUES);
}

static bool open_value(struct builder *builder, struct yaml_value *value, enum yaml_kind kind,
                       const yaml_char_t *anchor)
{
    if (builder->depth == DOCUMENT_MOST_DEPTH)
        return DOCUMENT_FAIL(builder->document, value, "nested more than %d levels deep",
                             DOCUMENT_MOST_DEPTH);
    value->kind = kind;
    builder->open[builder->depth++] = (struct open_value){
        .value = value,
        .anchor = anchor ? arena_copy(&builder->document->arena, span_of((const char *)anchor)) : NULL,
    };
    return count_values(builder, value, 1);
}

/* What a word processor or a web page leaves in pasted text. YAML would keep it as part of the value. */
static const char *pasted_character(const char *text)
{
    static const struct {
        const char *bytes, *name;
    } characters[] = {
        {"\u00a0", "a no-break space"},  {"\u202f", "a no-break space"}, {"\u200b", "a zero-width space"},
        {"\ufeff", "a byte order mark"}, {"\u201c", "a curly quote"},    {"\u201d", "a curly quote"},
        {"\u2018", "a curly quote"},     {"\u2019", "a curly quote"},
    };
    for (size_t i = 0; i < COUNT_OF(characters); i++)
        if (strstr(text, characters[i].bytes))
            return characters[i].name;
    return NULL;
}

static bool add_scalar(struct builder *builder, struct yaml_value *value, const yaml_event_t *event)
{
    struct document *document = builder->document;
    const char *tag = (const char *)event->data.scalar.tag;
    struct span text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    if (tag && !span_starts_with(span_of(tag), SPAN("tag:yaml.org,2002:")))
        return DOCUMENT_FAIL(document, value, "YAML reads '!' as the start of a tag; put the text in quotes");
    if (tag && strcmp(tag, "tag:yaml.org,2002:binary") == 0)
        return DOCUMENT_FAIL(document, value, "!!binary is not supported; write the text in quotes");
    value->text = (struct span){arena_copy(&document->arena, text), text.length};
    value->expanded += text.length / BYTES_PER_VALUE;
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
        value->null = text.length == 0 || span_equals(text, SPAN("~")) || span_is_word(text, "null");
        const char *pasted = pasted_character(value->text.data);
        if (pasted)
            return DOCUMENT_FAIL(document, value,
                                 "this text holds %s; retype it, or put it in straight quotes", pasted);
    }
    return count_values(builder, value, value->expanded) &&
           attach(builder, value, (const char *)event->data.scalar.anchor);
}

static bool add_alias(struct builder *builder, const struct yaml_value *at, const yaml_char_t *anchor)
{
    const struct yaml_value *value = name_map_get(&builder->anchors, span_of((const char *)anchor));
    if (!value)
        return DOCUMENT_FAIL(builder->document, at,
                             "this alias names no anchor that ends before it; text that starts with '*' "
                             "needs quotes");
    return count_values(builder, at, value->expanded) && attach(builder, value, NULL);
}

static struct yaml_value value_at(yaml_mark_t mark)
{
    return (struct yaml_value){
        .text = SPAN(""), .line = mark.line + 1, .column = mark.column + 1, .expanded = 1};
}

static bool take_event(struct builder *builder, const yaml_event_t *event)
{
    if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT)
        return close_value(builder);
    struct yaml_value *value = arena_allocate(&builder->document->arena, 1, sizeof(*value));
    *value = value_at(event->start_mark);
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return add_scalar(builder, value, event);
    case YAML_ALIAS_EVENT:
        return add_alias(builder, value, event->data.alias.anchor);
    case YAML_SEQUENCE_START_EVENT:
        return open_value(builder, value, YAML_IS_LIST, event->data.sequence_start.anchor);
    case YAML_MAPPING_START_EVENT:
        return open_value(builder, value, YAML_IS_MAPPING, event->data.mapping_start.anchor);
    default:
        return true;
    }
}

static void report_syntax(const struct document *document, const yaml_parser_t *parser, struct span bytes)
{
    REQUIRE(parser->error != YAML_MEMORY_ERROR);
    struct yaml_value at = value_at(parser->problem_mark);
    if (parser->error == YAML_READER_ERROR) {
        at = value_at((yaml_mark_t){0});
        for (size_t i = 0; i < LESSER(parser->problem_offset, bytes.length); i++) {
            at.line += bytes.data[i] == '\n';
            at.column = bytes.data[i] == '\n' ? 1 : at.column + 1;
        }
        document_report(document, &at, "%s; save the file as UTF-8 text", parser->problem);
    } else if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t') {
        document_report(document, &at, "YAML allows no tab here; use spaces");
    } else if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '`' && at.column == 1) {
        document_report(document, &at, "remove the Markdown code fence");
    } else if (strstr(parser->problem, "cannot start any token")) {
        document_report(document, &at, "text that starts with '@', '%%' or '`' needs quotes");
    } else if (strstr(parser->problem, "unexpected ':'")) {
        document_report(document, &at, "text that ends with ':' needs quotes");
    } else if (parser->context) {
        document_report(document, &at, "%s, %s that starts on line %zu", parser->problem, parser->context,
                        parser->context_mark.line + 1);
    } else {
        document_report(document, &at,
                        "%s; check the indentation, and quote text that holds \": \" or ends with ':'",
                        parser->problem);
    }
}

bool document_parse(struct document *document, struct span bytes)
{
    struct yaml_value start = value_at((yaml_mark_t){0});
    if (bytes.length > DOCUMENT_MOST_BYTES)
        return DOCUMENT_FAIL(document, &start, "larger than %zu MiB", DOCUMENT_MOST_BYTES / MIB);

    struct builder builder = {.document = document};
    yaml_parser_t parser;
    REQUIRE(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)(bytes.length ? bytes.data : ""),
                                 bytes.length);
    bool ok = true;
    for (bool ended = false; ok && !ended;) {
        yaml_event_t event;
        ok = yaml_parser_parse(&parser, &event);
        if (!ok) {
            report_syntax(document, &parser, bytes);
            break;
        }
        ended = event.type == YAML_STREAM_END_EVENT;
        ok = take_event(&builder, &event);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    name_map_free(&builder.anchors);
    for (size_t i = 0; i < builder.depth; i++)
        free(builder.open[i].entries);
    return ok && (document->root || DOCUMENT_FAIL(document, &start, "the file is empty"));
}

int document_read_file(const char *path, size_t most, struct text *out)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno;
    const size_t step = 64 * KIB;
    while (out->length <= most && !feof(file) && !ferror(file))
        text_commit(out, fread(text_reserve(out, step), 1, step, file));
    int problem = ferror(file) ? errno : 0;
    (void)fclose(file);
    return out->length > most ? EFBIG : problem;
}

bool document_load(struct document *document)
{
    struct text bytes = {0};
    int problem = document_read_file(document->name, DOCUMENT_MOST_BYTES, &bytes);
    bool ok = false;
    if (problem == 0 || problem == EFBIG) {
        ok = document_parse(document, text_span(&bytes));
    } else {
        text_append_escaped(document->error, span_of(document->name));
        text_printf(document->error, ": %s", strerror(problem));
    }
    text_free(&bytes);
    return ok;
}

void document_free(struct document *document)
{
    arena_free(&document->arena);
    document->root = NULL;
}
