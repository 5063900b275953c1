#include "cli/offline.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

static void print_escaped(FILE *out, struct span bytes, int width)
{
    struct text escaped = {0};
    text_append_escaped(&escaped, bytes);
    (void)fprintf(out, "%*s", width, text_string(&escaped));
    text_free(&escaped);
}

int offline_fail(const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    (void)fputs("ringway: ", stderr);
    print_escaped(stderr, text_span(&message), 0);
    (void)fputc('\n', stderr);
    text_free(&message);
    return EXIT_FAILURE;
}

struct config *offline_load(const char *path, struct config *(*load)(const char *, struct text *))
{
    struct text error = {0};
    struct config *config = load(path, &error);
    if (!config)
        (void)fprintf(stderr, "%s\n", text_string(&error));
    text_free(&error);
    return config;
}

const struct config_pool *offline_find_pool(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        if (strcmp(config->pools[i].name, name) == 0)
            return &config->pools[i];
    }
    return NULL;
}

const struct config_pool *offline_choose_pool(const struct config *config, const char *name)
{
    if (!name && config->pool_count == 1)
        return &config->pools[0];
    const struct config_pool *pool = name ? offline_find_pool(config, name) : NULL;
    if (pool)
        return pool;
    struct text names = {0};
    for (size_t i = 0; i < config->pool_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", config->pools[i].name);
    if (name)
        offline_fail("%s has no pool '%s'; it has: %s", config->path, name, text_string(&names));
    else
        offline_fail("%s has several pools; choose one with --pool: %s", config->path, text_string(&names));
    text_free(&names);
    return NULL;
}

bool offline_read_keys(FILE *file, const char *name, void (*visit)(void *context, struct span key),
                       void *context)
{
    char *line = NULL;
    size_t capacity = 0;
    bool readable = true;
    ssize_t length = 0;
    for (bool first = true; readable && (length = getline(&line, &capacity, file)) > 0; first = false) {
        struct span key = {line, (size_t)length};
        if (first && span_starts_with(key, SPAN("\xEF\xBB\xBF")))
            key = span_after(key, 3);
        key.length -= key.length > 0 && key.data[key.length - 1] == '\n';
        key.length -= key.length > 0 && key.data[key.length - 1] == '\r';
        if (first && (span_starts_with(key, SPAN("\xFF\xFE")) || span_starts_with(key, SPAN("\xFE\xFF")))) {
            offline_fail("%s is UTF-16; save it as UTF-8", name);
            readable = false;
        } else if (key.length > 0) {
            visit(context, key);
        }
    }
    if (readable && !feof(file)) {
        offline_fail("cannot read %s: %s", name, strerror(errno));
        readable = false;
    }
    free(line);
    return readable;
}

json_t *offline_json_fingerprint(uint64_t fingerprint)
{
    return json_sprintf("%016" PRIx64, fingerprint);
}

void offline_print_json(json_t *value)
{
    REQUIRE(value);
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}

void offline_print_name(const char *name, int width)
{
    print_escaped(stdout, span_of(name), width);
}

int offline_name_width(const char *name)
{
    struct text escaped = {0};
    text_append_escaped(&escaped, span_of(name));
    int width = (int)escaped.length;
    text_free(&escaped);
    return width;
}

int offline_share_decimals(size_t parts)
{
    return 2 + (parts > 100) + (parts > 1000);
}

void offline_print_bar(double fraction, int width)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    long left = lround(fraction * width * 8);
    for (int column = 0; column < width; column++, left -= 8)
        printf("%s", eighths[GREATER(0, LESSER(left, 8))]);
}
