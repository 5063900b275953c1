/* Private to src/resp: the notation of the command table, and its parts. */
#pragma once

#include "resp/command.h"

/* For commands whose keys are not simply every key_step-th argument from first_key to last_key. */
enum key_finder {
    FIND_RANGE,
    FIND_PAIRS,         /* key value key value ... */
    FIND_SCRIPT,        /* script count key... */
    FIND_FUNCTION,      /* function count key... */
    FIND_SETS,          /* count key... */
    FIND_ZSETS,         /* count key... */
    FIND_ZSETS_STORE,   /* destination count key... */
    FIND_MERGE,         /* destination count key... */
    FIND_POP,           /* count key... side */
    FIND_BLOCKING_POP,  /* timeout count key... side */
    FIND_COUNTED_PAIRS, /* count key value key value ... */
    FIND_STREAMS,       /* ... STREAMS key... id... */
    FIND_SORT,          /* key ... STORE key */
    FIND_GEO_POINT,     /* key longitude latitude radius unit ... STORE key */
    FIND_GEO_MEMBER,    /* key member radius unit ... STORE key */
    FIND_MIGRATE,       /* host port key ... or KEYS key... */
};

enum {
    WRITE = COMMAND_WRITES,
    READ = COMMAND_READS,
    CACHE = COMMAND_READS | COMMAND_CACHEABLE,
    NO_AUTH = COMMAND_BEFORE_AUTH,
    NO_MULTI = COMMAND_NOT_IN_MULTI,
};

#define KEYS(first, last, step) .first_key = (first), .last_key = (last), .key_step = (step)
#define NO_KEY KEYS(0, 0, 0)
#define ONE_KEY KEYS(1, 1, 1)
#define FIND(finder) NO_KEY, .key_finder = FIND_##finder
#define ONE_AND(finder) ONE_KEY, .key_finder = FIND_##finder
#define PAIRS KEYS(1, -1, 2), .key_finder = FIND_PAIRS

/* A note may follow the categories. Where servers differ on the arity, a row has the widest. */
#define ROW(name_, arity_, kind_, flags_, keys, ...)                                                         \
    {                                                                                                        \
        .name = (name_), .arity = (arity_), .kind = KIND_##kind_, .flags = (flags_), keys,                   \
        .categories = __VA_ARGS__                                                                            \
    }

/* Each ends with a row that has no name, and has a container before its subcommands. command.c fills in
 * `index` and COMMAND_ONE_KEY before main runs; nothing writes to them after that. */
extern struct command table_data[], table_server[], table_modules[];
