#include "config/quantity.h"
#include "config/reader.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_NAME 255
#define LONGEST_TEXT 4096
#define LONGEST_SECRET (16 * KIB)

static bool refuse(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                   const char *expected)
{
    for (size_t i = 0; i < value->text.length; i++)
        if ((unsigned char)value->text.data[i] > 0x7f)
            return READER_FAIL(reader, value, "%s: expected %s, in ASCII characters", setting->name,
                               expected);
    struct yaml_quote quote = yaml_quote(value);
    return READER_FAIL(reader, value, "%s: expected %s%s%s", setting->name, expected,
                       quote.string[0] ? ", not" : "", quote.string);
}

static bool refuse_range(struct reader *reader, const struct setting *setting, const struct yaml_value *value)
{
    return READER_FAIL(reader, value, "%s: must be from %s to %s%s%s", setting->name, setting->least,
                       setting->most, setting->choices ? ", or " : "",
                       setting->choices ? setting->choices[0] : "");
}

static bool read_quantity(struct reader *reader, const struct setting *setting,
                          const struct yaml_value *value, void *field)
{
    uint64_t amount = 0;
    uint64_t least = 0;
    uint64_t most = 0;
    REQUIRE(quantity_parse(setting->type, span_of(setting->least), &least));
    REQUIRE(quantity_parse(setting->type, span_of(setting->most), &most));
    if (!setting->choices || !span_is_word(value->text, setting->choices[0])) {
        if (span_starts_with(value->text, SPAN("-")))
            return refuse_range(reader, setting, value);
        if (!quantity_parse(setting->type, value->text, &amount))
            return refuse(reader, setting, value, quantity_form(setting->type));
        if (amount < least || amount > most)
            return refuse_range(reader, setting, value);
    }
    if (setting->type == SETTING_SIZE)
        *(size_t *)field = (size_t)LESSER(amount, SIZE_MAX);
    else
        *(uint32_t *)field = (uint32_t)amount;
    return true;
}

static bool read_position(struct reader *reader, const struct setting *setting,
                          const struct yaml_value *value, int16_t *field)
{
    int64_t position = 0;
    int64_t least = 0;
    int64_t most = 0;
    REQUIRE(span_to_integer(span_of(setting->least), &least) &&
            span_to_integer(span_of(setting->most), &most));
    if (!span_to_integer(value->text, &position) || position < least || position > most)
        return refuse_range(reader, setting, value);
    *field = (int16_t)position;
    return true;
}

static bool read_flag(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                      bool *field)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (span_is_word(value->text, words[i])) {
            *field = i % 2;
            return true;
        }
    }
    return refuse(reader, setting, value, "true or false");
}

static bool read_choice(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                        void *field)
{
    for (unsigned i = 0; setting->choices[i]; i++) {
        if (yaml_key_is(value, setting->choices[i])) {
            memcpy(field, &i, sizeof(i));
            return true;
        }
    }
    struct text choices = {0};
    for (const char *const *choice = setting->choices; *choice; choice++)
        text_printf(&choices, "%s%s", choice == setting->choices ? "" : (choice[1] ? ", " : " or "), *choice);
    refuse(reader, setting, value, text_string(&choices));
    text_free(&choices);
    return false;
}

static bool has_control_character(struct span text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (size_t i = 0; i < text.length; i++)
        if (bytes[i] < ' ' || bytes[i] == 0x7f || (i > 0 && bytes[i - 1] == 0xc2 && bytes[i] < 0xa0))
            return true;
    return false;
}

static bool check_text(struct reader *reader, const struct setting *setting, const struct yaml_value *value)
{
    struct span text = value->text;
    bool is_prefix = setting->type == SETTING_PREFIX || setting->type == SETTING_BYTES;
    size_t longest = setting->type == SETTING_NAME ? LONGEST_NAME : LONGEST_TEXT;
    if (text.length == 0 || text.length > longest)
        return READER_FAIL(reader, value, "%s: must be 1 to %zu bytes long", setting->name, longest);
    if (setting->type != SETTING_BYTES && has_control_character(text))
        return READER_FAIL(reader, value, "%s: cannot hold a line break or control character", setting->name);
    if (setting->type == SETTING_NAME && strpbrk(text.data, setting->most_items ? " ," : " "))
        return READER_FAIL(reader, value, "%s: a name cannot hold a space%s", setting->name,
                           setting->most_items ? " or a comma; a list looks like [a, b]" : "");
    if (is_prefix && text.data[text.length - 1] == '*')
        return READER_FAIL(reader, value, "%s: this is a prefix and not a pattern; leave out the '*'",
                           setting->name);
    return true;
}

static char *absolute_path(struct reader *reader, struct span path)
{
    struct text absolute = {0};
    if (path.data[0] != '/')
        text_append(&absolute, span_of(reader->directory));
    text_append(&absolute, span_starts_with(path, SPAN("./")) ? span_after(path, 2) : path);
    char *copy = arena_copy(reader->arena, text_span(&absolute));
    text_free(&absolute);
    return copy;
}

static bool read_path(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                      char **field)
{
    *field = absolute_path(reader, value->text);
    if (setting->type == SETTING_FILE && reader->source == SOURCE_FILE && access(*field, R_OK) != 0)
        return READER_FAIL(reader, value, "%s: cannot read %s: %s", setting->name, *field, strerror(errno));
    return true;
}

static bool read_address(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                         struct address *address)
{
    const char *problem = address_parse(value->text.data, address);
    if (!problem && address->port == 0 && address->host[0] != '/')
        problem = reader->source == SOURCE_RECORD
                      ? "a unix socket's path must be absolute"
                      : address_parse(absolute_path(reader, value->text), address);
    return !problem || READER_FAIL(reader, value, "%s: %s", setting->name, problem);
}

/* Returns NULL, or what is wrong. */
static const char *read_secret_file(const char *path, struct text *content, struct span *secret)
{
    struct stat status;
    /* Opening a pipe could hold a reload up for ever. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "not a regular file";
    int problem = document_read_file(path, LONGEST_SECRET, content);
    if (problem)
        return strerror(problem);
    *secret = text_span(content);
    if (span_starts_with(*secret, SPAN("\ufeff")))
        *secret = span_after(*secret, strlen("\ufeff"));
    while (secret->length &&
           (secret->data[secret->length - 1] == '\n' || secret->data[secret->length - 1] == '\r'))
        secret->length--;
    return NULL;
}

static bool keep_secret(struct reader *reader, const struct setting *setting, const struct yaml_value *at,
                        struct span secret, char **field)
{
    if (secret.length == 0)
        return READER_FAIL(reader, at, "%s: the secret is empty", setting->name);
    if (secret.length > LONGEST_SECRET)
        return READER_FAIL(reader, at, "%s: the secret is longer than %zu bytes", setting->name,
                           LONGEST_SECRET);
    if (memchr(secret.data, '\0', secret.length) || memchr(secret.data, '\n', secret.length))
        return READER_FAIL(reader, at, "%s: the secret must be one line of UTF-8 text", setting->name);
    *field = arena_copy(reader->arena, secret);
    return true;
}

/* No message quotes the file's or variable's name: a template may have put the secret itself there. */
static bool read_secret(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                        char **field)
{
    if (reader->source == SOURCE_RECORD)
        return READER_FAIL(reader, value, "%s: a record holds no secrets", setting->name);
    if (value->null)
        return READER_FAIL(reader, value,
                           "%s has no value; a password that starts with '#' or '&' needs quotes",
                           setting->name);
    if (value->kind == YAML_IS_TEXT)
        return keep_secret(reader, setting, value, value->text, field);

    const struct yaml_value *file = yaml_get(value, "file");
    const struct yaml_value *name = file ? file : yaml_get(value, "env");
    if (!name || value->count != 1 || name->text.length == 0 || has_control_character(name->text))
        return READER_FAIL(reader, value, "%s: expected text in quotes, {file: PATH} or {env: NAME}",
                           setting->name);
    if (reader->source == SOURCE_FILE_WITHOUT_SECRETS)
        return keep_secret(reader, setting, name, SPAN("(unread)"), field);
    if (!file) {
        const char *variable = getenv(name->text.data);
        return variable
                   ? keep_secret(reader, setting, name, span_of(variable), field)
                   : READER_FAIL(reader, name, "%s: this environment variable is not set", setting->name);
    }
    struct text content = {0};
    struct span secret = SPAN("");
    const char *problem = read_secret_file(absolute_path(reader, name->text), &content, &secret);
    bool ok = problem ? READER_FAIL(reader, name, "%s: cannot read this file: %s", setting->name, problem)
                      : keep_secret(reader, setting, name, secret, field);
    text_free(&content);
    return ok;
}

static bool read_text(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                      void *field)
{
    if (!check_text(reader, setting, value))
        return false;
    if (setting->type == SETTING_ADDRESS)
        return read_address(reader, setting, value, field);
    if (setting->type == SETTING_PATH || setting->type == SETTING_FILE)
        return read_path(reader, setting, value, field);
    char *copy = arena_copy(reader->arena, value->text);
    if (setting->type == SETTING_BYTES)
        *(struct span *)field = (struct span){copy, value->text.length};
    else
        *(char **)field = copy;
    return true;
}

bool reader_scalar(struct reader *reader, const struct setting *setting, const struct yaml_value *value,
                   void *field)
{
    if (setting->type == SETTING_SECRET)
        return read_secret(reader, setting, value, field);
    if (value->null)
        return READER_FAIL(reader, value, "%s has no value; give one or remove the key", setting->name);
    if (value->kind != YAML_IS_TEXT)
        return READER_FAIL(reader, value,
                           "%s: expected one value, not a %s; text with brackets or a final ':' needs quotes",
                           setting->name, value->kind == YAML_IS_LIST ? "list" : "mapping");
    if (setting->type <= SETTING_SIZE)
        return read_quantity(reader, setting, value, field);
    switch (setting->type) {
    case SETTING_POSITION:
        return read_position(reader, setting, value, field);
    case SETTING_FLAG:
        return read_flag(reader, setting, value, field);
    case SETTING_CHOICE:
        return read_choice(reader, setting, value, field);
    default:
        return read_text(reader, setting, value, field);
    }
}
