/* What Ringway knows about each Redis command. Constant data and pure functions: any thread. */
#pragma once

#include "base/text.h"

/* How a command reaches the nodes. */
enum command_kind {
    KIND_KEYED,    /* to the one node that holds all its keys */
    KIND_SPLIT,    /* MGET, MSET, DEL, UNLINK, EXISTS, TOUCH: one request for each node */
    KIND_BLOCKING, /* keyed, and may wait on the node */
    KIND_SPECIAL,  /* has a handler of its own in the proxy, bound by name */
    KIND_ADMIN,    /* as special, but refused unless commands.allow names it */
    KIND_REFUSED,  /* has no meaning through a proxy; `note` says why */
};

enum command_flag {
    COMMAND_WRITES = 1 << 0,      /* may change data; scripts too */
    COMMAND_READS = 1 << 1,       /* only reads data, so it is safe to repeat */
    COMMAND_CACHEABLE = 1 << 2,   /* a read whose reply depends on its keys' values alone */
    COMMAND_BEFORE_AUTH = 1 << 3, /* runs on a connection that has not logged in */
    COMMAND_NOT_IN_MULTI = 1 << 4,
    COMMAND_ONE_KEY = 1 << 5, /* argv[1] is its only key */
};

/* ACL categories, in the order of category_names in command.c. */
enum command_category {
    AT_KEYSPACE = 1 << 0,
    AT_READ = 1 << 1,
    AT_WRITE = 1 << 2,
    AT_SET = 1 << 3,
    AT_SORTEDSET = 1 << 4,
    AT_LIST = 1 << 5,
    AT_HASH = 1 << 6,
    AT_STRING = 1 << 7,
    AT_BITMAP = 1 << 8,
    AT_HYPERLOGLOG = 1 << 9,
    AT_GEO = 1 << 10,
    AT_STREAM = 1 << 11,
    AT_PUBSUB = 1 << 12,
    AT_ADMIN = 1 << 13,
    AT_FAST = 1 << 14,
    AT_SLOW = 1 << 15,
    AT_BLOCKING = 1 << 16,
    AT_DANGEROUS = 1 << 17,
    AT_CONNECTION = 1 << 18,
    AT_TRANSACTION = 1 << 19,
    AT_SCRIPTING = 1 << 20,
    AT_ARRAY = 1 << 21,
    AT_JSON = 1 << 22,
    AT_BLOOM = 1 << 23,
    AT_CUCKOO = 1 << 24,
    AT_CMS = 1 << 25,
    AT_TOPK = 1 << 26,
    AT_TDIGEST = 1 << 27,
    AT_TIMESERIES = 1 << 28,
    AT_OPERATOR = AT_ADMIN | AT_SLOW | AT_DANGEROUS, /* these three nearly always go together */
};

struct command {
    const char *name; /* lower case, as Redis reports it: "get", "client|id" */
    uint16_t index;   /* dense, from 0 to command_count() - 1; declared commands all have command_count() */
    int16_t arity;    /* as in COMMAND: negative means "at least" */
    uint8_t kind;
    uint8_t flags;
    uint8_t key_finder; /* private: 0 means first_key, last_key and key_step */
    int16_t first_key, last_key, key_step;
    uint32_t categories;
    const char *note; /* for users: why it is refused, or how it differs. May be NULL */
};

size_t command_count(void);
const struct command *command_at(size_t index);

/* By full name in any letter case, such as "config|set". A container such as "config" is a command too. */
const struct command *command_named(struct span name);

/* The command or subcommand that a request names, or NULL. A container with no argument gives the container.
 */
const struct command *command_find(size_t argc, const struct span *argv);

/* "config" for "config|set". NULL for a command that is not a subcommand. */
const struct command *command_container(const struct command *command);
bool command_has_subcommands(const struct command *command);

static inline bool command_arity_fits(const struct command *command, size_t argc)
{
    return command->arity < 0 ? argc >= (size_t)-command->arity : argc == (size_t)command->arity;
}

/* Accepts NULL. */
static inline bool command_is_scripting(const struct command *command)
{
    return command && command->kind == KIND_SPECIAL && (command->categories & AT_SCRIPTING);
}

/* `names` ends with NULL. */
static inline bool command_is_one_of(const struct command *command, const char *const *names)
{
    while (*names && strcmp(*names, command->name) != 0)
        names++;
    return *names != NULL;
}

/* Append Redis's own error reply, as a whole frame. */
void command_put_unknown_error(struct text *out, size_t argc, const struct span *argv);
void command_put_arity_error(struct text *out, const struct command *command);

/* Positions in argv. Reused from call to call; zero to start, free `positions` when done. */
struct key_list {
    uint32_t *positions;
    size_t count;
    size_t capacity;
    const uint32_t *patterns; /* SORT's BY and GET arguments that name other keys; shares `positions` */
    size_t pattern_count;
};

/* Lists the keys of a request whose arity fits. Where the arguments are too broken to tell (a bad key count),
 * returns the error that Redis gives, without the leading '-'. Otherwise NULL. */
const char *command_keys(const struct command *command, size_t argc, const struct span *argv,
                         struct key_list *keys);

/* The bit for an ACL category such as "read" (no '@'), or 0. */
uint32_t command_category_named(struct span name);

/* The name of the category whose bit is 1 << position, or NULL past the last. */
const char *command_category_name(size_t position);
