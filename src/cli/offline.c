#include "cli/offline.h"

#include <errno.h>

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
        output_fail("%s has no pool '%s'; it has: %s", config->path, name, text_string(&names));
    else
        output_fail("%s has several pools; choose one with --pool: %s", config->path, text_string(&names));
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
            output_fail("%s is UTF-16; save it as UTF-8", name);
            readable = false;
        } else if (key.length > 0) {
            visit(context, key);
        }
    }
    if (readable && !feof(file)) {
        output_fail("cannot read %s: %s", name, strerror(errno));
        readable = false;
    }
    free(line);
    return readable;
}
