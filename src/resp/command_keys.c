/* Each finder reads options the way the command itself does, so that no key it touches goes unlisted. */
#include "resp/table.h"

#define SYNTAX_ERROR "ERR syntax error"
#define NOT_AN_INTEGER "ERR value is not an integer or out of range"
#define NOT_POSITIVE "ERR numkeys should be greater than 0"
#define TOO_MANY "ERR Number of keys can't be greater than number of args"
#define NEGATIVE "ERR Number of keys can't be negative"
#define NO_INPUT(name) "ERR at least 1 input key is needed for '" name "' command"
#define ODD_PAIRS(name) "ERR wrong number of arguments for '" name "' command"
#define UNBALANCED "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must be specified."

/* The one error of each of these commands in which Redis repeats its name. */
static const struct {
    const char *command;
    const char *error;
} named_errors[] = {
    {"zdiff", NO_INPUT("zdiff")},
    {"zdiffstore", NO_INPUT("zdiffstore")},
    {"zinter", NO_INPUT("zinter")},
    {"zintercard", NO_INPUT("zintercard")},
    {"zinterstore", NO_INPUT("zinterstore")},
    {"zunion", NO_INPUT("zunion")},
    {"zunionstore", NO_INPUT("zunionstore")},
    {"mset", ODD_PAIRS("mset")},
    {"msetnx", ODD_PAIRS("msetnx")},
};

/* Keys that follow their count. */
struct counted_keys {
    uint8_t count_at;
    uint8_t least;
    uint8_t step;
    uint8_t words_after;
    const char *not_integer;
    const char *too_few; /* NULL: see named_errors */
    const char *too_many;
};

static const struct counted_keys counted[] = {
    [FIND_SCRIPT] = {2, 0, 1, 0, NOT_AN_INTEGER, NEGATIVE, TOO_MANY},
    [FIND_FUNCTION] = {2, 0, 1, 0, "ERR Bad number of keys provided", NEGATIVE, TOO_MANY},
    [FIND_SETS] = {1, 1, 1, 0, NOT_POSITIVE, NOT_POSITIVE, TOO_MANY},
    [FIND_ZSETS] = {1, 1, 1, 0, NOT_AN_INTEGER, NULL, SYNTAX_ERROR},
    [FIND_ZSETS_STORE] = {2, 1, 1, 0, NOT_AN_INTEGER, NULL, SYNTAX_ERROR},
    [FIND_MERGE] = {2, 1, 1, 0, NOT_POSITIVE, NOT_POSITIVE, TOO_MANY},
    [FIND_POP] = {1, 1, 1, 1, NOT_POSITIVE, NOT_POSITIVE, SYNTAX_ERROR},
    [FIND_BLOCKING_POP] = {2, 1, 1, 1, NOT_POSITIVE, NOT_POSITIVE, SYNTAX_ERROR},
    [FIND_COUNTED_PAIRS] = {1, 1, 2, 0, "ERR invalid numkeys value", "ERR invalid numkeys value",
                            "ERR wrong number of key-value pairs"},
};

static const char *named_error(const struct command *command)
{
    for (size_t i = 0; i < COUNT_OF(named_errors); i++)
        if (strcmp(named_errors[i].command, command->name) == 0)
            return named_errors[i].error;
    return SYNTAX_ERROR;
}

/* Every step-th position from `first` to before `end`. */
static void add_keys(struct key_list *keys, size_t first, size_t end, size_t step)
{
    for (size_t position = first; position < end; position += step)
        keys->positions[keys->count++] = (uint32_t)position;
}

static void find_range(const struct command *command, size_t argc, struct key_list *keys)
{
    int64_t last = command->last_key < 0 ? (int64_t)argc + command->last_key : command->last_key;
    if (command->first_key > 0 && last > 0)
        add_keys(keys, (size_t)command->first_key, LESSER((size_t)last + 1, argc),
                 (size_t)GREATER(command->key_step, 1));
}

static const char *find_counted(const struct command *command, size_t argc, const struct span *argv,
                                struct key_list *keys)
{
    const struct counted_keys *shape = &counted[command->key_finder];
    size_t first = shape->count_at + 1U;
    int64_t count;
    if (!span_to_integer(argv[shape->count_at], &count))
        return shape->not_integer;
    if (count < shape->least)
        return shape->too_few ? shape->too_few : named_error(command);
    if ((uint64_t)count > (argc - first - shape->words_after) / shape->step)
        return shape->too_many;
    add_keys(keys, first, first + (size_t)count * shape->step, shape->step);
    return NULL;
}

/* An option unknown here is left for the node to judge. */
static const char *find_streams(size_t argc, const struct span *argv, struct key_list *keys)
{
    for (size_t i = 1; i + 1 < argc; i++) {
        if (span_is_option(argv[i], "group")) {
            i += 2;
        } else if (span_is_option(argv[i], "streams")) {
            size_t words = argc - i - 1;
            if (words % 2)
                return UNBALANCED;
            add_keys(keys, i + 1, i + 1 + words / 2, 1);
            return NULL;
        }
    }
    return SYNTAX_ERROR;
}

static void find_sort(size_t argc, const struct span *argv, struct key_list *keys)
{
    /* The patterns go after the two keys that there can be. */
    uint32_t *patterns = keys->positions + 2;
    size_t destination = 0;
    for (size_t i = 2; i + 1 < argc; i++) {
        if (span_is_option(argv[i], "store")) {
            destination = ++i;
        } else if (span_is_option(argv[i], "by") || span_is_option(argv[i], "get")) {
            i++;
            if (memchr(argv[i].data, '*', argv[i].length))
                patterns[keys->pattern_count++] = (uint32_t)i;
        }
    }
    keys->patterns = patterns;
    if (destination)
        add_keys(keys, destination, destination + 1, 1);
}

static void find_geo_store(size_t first_option, size_t argc, const struct span *argv, struct key_list *keys)
{
    size_t destination = 0;
    for (size_t i = first_option; i + 1 < argc; i++)
        if (span_is_option(argv[i], "store") || span_is_option(argv[i], "storedist"))
            destination = ++i;
    if (destination)
        add_keys(keys, destination, destination + 1, 1);
}

static void find_migrate(size_t argc, const struct span *argv, struct key_list *keys)
{
    for (size_t i = 6; i < argc; i++) {
        if (span_is_option(argv[i], "auth")) {
            i++;
        } else if (span_is_option(argv[i], "auth2")) {
            i += 2;
        } else if (span_is_option(argv[i], "keys")) {
            keys->count = 0;
            add_keys(keys, i + 1, argc, 1);
            return;
        }
    }
}

const char *command_keys(const struct command *command, size_t argc, const struct span *argv,
                         struct key_list *keys)
{
    if (keys->capacity < argc) {
        keys->capacity = GREATER(argc, 16);
        keys->positions = reallocate(keys->positions, keys->capacity, sizeof *keys->positions);
    }
    keys->count = 0;
    keys->patterns = NULL;
    keys->pattern_count = 0;
    find_range(command, argc, keys);

    switch (command->key_finder) {
    case FIND_RANGE:
        return NULL;
    case FIND_PAIRS:
        return argc % 2 ? NULL : named_error(command);
    case FIND_STREAMS:
        return find_streams(argc, argv, keys);
    case FIND_SORT:
        find_sort(argc, argv, keys);
        return NULL;
    case FIND_GEO_POINT:
        find_geo_store(6, argc, argv, keys);
        return NULL;
    case FIND_GEO_MEMBER:
        find_geo_store(5, argc, argv, keys);
        return NULL;
    case FIND_MIGRATE:
        find_migrate(argc, argv, keys);
        return NULL;
    default:
        return find_counted(command, argc, argv, keys);
    }
}
