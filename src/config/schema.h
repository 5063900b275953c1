/* Every setting of a fleet file, as constant tables. The loader and the reference page both follow them. */
#pragma once

#include "config/config.h"

/* Each comment gives the C type of the field that the setting fills. */
enum setting_type {
    /* Quantities, in the order of quantity.c's table. */
    SETTING_COUNT,        /* uint32_t; a word among `choices` stands for 0 */
    SETTING_WEIGHT,       /* uint32_t, in RING_WEIGHT_UNIT parts */
    SETTING_FACTOR,       /* uint32_t, in hundredths */
    SETTING_PERCENT,      /* uint32_t */
    SETTING_BASIS_POINTS, /* uint32_t */
    SETTING_MILLISECONDS, /* uint32_t */
    SETTING_MICROSECONDS, /* uint32_t */
    SETTING_SIZE,         /* size_t */

    SETTING_POSITION, /* int16_t: an argument of a command, negative from the end */
    SETTING_FLAG,     /* bool */
    SETTING_CHOICE,   /* an enum whose values follow `choices` */
    SETTING_TEXT,     /* char *, on one line */
    SETTING_NAME,     /* char *, with no spaces */
    SETTING_PREFIX,   /* char * */
    SETTING_BYTES,    /* struct span: a prefix that may hold NUL */
    SETTING_PATH,     /* char *, made absolute */
    SETTING_FILE,     /* as a path, and it must be readable */
    SETTING_SECRET,   /* char * */
    SETTING_ADDRESS,  /* struct address */
    SETTING_SECTION,  /* the struct that `members` describe */
};

enum setting_flag {
    REQUIRED = 1 << 0,
    NOT_EMPTY = 1 << 1,    /* a list that, if given, must hold something */
    WHEN_PRESENT = 1 << 2, /* a section whose defaults apply only if it is given */
    SHORTHAND = 1 << 3,    /* a section's first member, which a lone value stands for */
    BY_HAND = 1 << 4,      /* the table only knows the key: the section's own code reads it */
};

struct setting {
    const char *name; /* NULL ends a table */
    enum setting_type type;
    unsigned flags;
    size_t offset;
    const char *fallback, *least, *most; /* as a person would write them */
    const char *const *choices;
    const struct setting *members;
    size_t most_items; /* not 0 for a list, whose field is a pointer followed by a size_t count */
    size_t item_size;  /* for a list of sections */
    const char *doc;
};

#define SCHEMA_MOST_POOLS 1024

/* An entry of commands.declare, as written. */
struct declaration {
    char *name;
    int16_t first_key, last_key, key_step;
    bool writes;
};

extern const struct setting schema_file[];     /* struct config */
extern const struct setting schema_pool[];     /* struct config_pool */
extern const struct setting schema_layout[];   /* struct config_layout */
extern const struct setting schema_rollout[];  /* struct config_rollout */
extern const struct setting schema_commands[]; /* struct command_rules */
extern const struct setting schema_user[];     /* struct user_rules */

/* A pool's `commands` and one of its `users`, as written. */
struct command_rules {
    struct config_strings allow, deny;
    struct declaration *declare;
    size_t declare_count;
};

struct user_rules {
    struct config_user user;
    struct config_strings commands;
};

const struct setting *schema_find(const struct setting *table, const char *name);
