#include "resp/command.h"

#include "resp/table.h"
#include "resp/value.h"

#include <ctype.h>

#define COMMANDS_LIMIT 768
#define SLOT_BITS 11
#define SLOT_COUNT (1U << SLOT_BITS)
#define CASE_BITS 0x2020202020202020U
#define TOP_LEVEL 0
#define QUOTED_LIMIT ((size_t)128) /* how much of a request Redis repeats in an error */

/* A name's place in an open-addressed index. */
struct slot {
    uint64_t word;    /* name_word of the name in lower case */
    uint64_t letters; /* the case bit of each letter in `word` */
    const struct command *command;
    uint16_t length;
    uint16_t scope; /* TOP_LEVEL, or scope_of the container */
    uint16_t name_offset;
    bool has_subcommands;
};

static struct slot slots[SLOT_COUNT] __attribute__((aligned(64)));
static struct slot *slot_by_index[COMMANDS_LIMIT];
static size_t count;

static const char *const category_names[] = {
    "keyspace", "read",        "write",      "set",         "sortedset",  "list",  "hash", "string",
    "bitmap",   "hyperloglog", "geo",        "stream",      "pubsub",     "admin", "fast", "slow",
    "blocking", "dangerous",   "connection", "transaction", "scripting",  "array", "json", "bloom",
    "cuckoo",   "cms",         "topk",       "tdigest",     "timeseries",
};

/* All of a name of 1 to 8 bytes, or both ends of a longer one, read without passing its end. */
static inline uint64_t name_word(struct span name)
{
    const unsigned char *bytes = (const unsigned char *)name.data;
    if (name.length < 4)
        return bytes[0] | (uint64_t)bytes[name.length / 2] << 8 | (uint64_t)bytes[name.length - 1] << 16;
    uint32_t head;
    uint32_t tail;
    memcpy(&head, bytes, sizeof head);
    memcpy(&tail, bytes + name.length - sizeof tail, sizeof tail);
    return head | (uint64_t)tail << 32;
}

static inline size_t home_of(uint64_t word, size_t scope)
{
    return (size_t)((((word | CASE_BITS) + scope) * 0x9e3779b97f4a7c15U) >> (64 - SLOT_BITS));
}

static inline size_t scope_of(const struct command *container)
{
    return (size_t)container->index + 1;
}

static inline __attribute__((always_inline)) struct slot *look_up(struct span name, size_t scope)
{
    if (UNLIKELY(name.length == 0))
        return NULL;
    uint64_t word = name_word(name);
    for (size_t at = home_of(word, scope); slots[at].command; at = (at + 1) % SLOT_COUNT) {
        struct slot *slot = &slots[at];
        if (LIKELY((word | slot->letters) == slot->word && slot->length == name.length &&
                   slot->scope == scope) &&
            (LIKELY(name.length <= sizeof word) ||
             span_is_word(name, slot->command->name + slot->name_offset)))
            return slot;
    }
    return NULL;
}

static void index_command(struct command *command)
{
    struct slot slot = {.command = command};
    const char *bar = strchr(command->name, '|');
    if (bar) {
        struct slot *container =
            look_up((struct span){command->name, (size_t)(bar - command->name)}, TOP_LEVEL);
        REQUIRE(container);
        container->has_subcommands = true;
        slot.scope = (uint16_t)scope_of(container->command);
        slot.name_offset = (uint16_t)(bar + 1 - command->name);
    }
    struct span name = span_of(command->name + slot.name_offset);
    REQUIRE(count < COMMANDS_LIMIT && name.length > 0 && !look_up(name, slot.scope));
    slot.length = (uint16_t)name.length;
    slot.word = name_word(name);
    for (unsigned shift = 0; shift < 64; shift += 8)
        if (islower((unsigned char)(slot.word >> shift)))
            slot.letters |= (uint64_t)0x20 << shift;

    size_t at = home_of(slot.word, slot.scope);
    while (slots[at].command)
        at = (at + 1) % SLOT_COUNT;
    slots[at] = slot;
    command->index = (uint16_t)count;
    slot_by_index[count++] = &slots[at];
    if (command->first_key == 1 && command->last_key == 1 && command->key_finder == FIND_RANGE)
        command->flags |= COMMAND_ONE_KEY;
}

/* Data commands go in first, so that they are the ones found at the first probe. */
__attribute__((constructor)) static void index_commands(void)
{
    struct command *tables[] = {table_data, table_server, table_modules};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (struct command *command = tables[i]; command->name; command++)
            index_command(command);
}

size_t command_count(void)
{
    return count;
}

const struct command *command_at(size_t index)
{
    REQUIRE(index < count);
    return slot_by_index[index]->command;
}

static OUT_OF_LINE const struct command *subcommand_named(const struct command *container, struct span name)
{
    const struct slot *slot = look_up(name, scope_of(container));
    return slot ? slot->command : NULL;
}

const struct command *command_find(size_t argc, const struct span *argv)
{
    const struct slot *slot = look_up(argv[0], TOP_LEVEL);
    if (UNLIKELY(!slot))
        return NULL;
    if (UNLIKELY(slot->has_subcommands) && argc > 1)
        return subcommand_named(slot->command, argv[1]);
    return slot->command;
}

const struct command *command_named(struct span name)
{
    const char *bar = name.length ? memchr(name.data, '|', name.length) : NULL;
    if (!bar)
        return command_find(1, &name);
    struct span first = {name.data, (size_t)(bar - name.data)};
    const struct command *container = command_find(1, &first);
    return container ? subcommand_named(container, span_after(name, first.length + 1)) : NULL;
}

const struct command *command_container(const struct command *command)
{
    if (command->index >= count || slot_by_index[command->index]->scope == TOP_LEVEL)
        return NULL;
    return command_at(slot_by_index[command->index]->scope - 1U);
}

bool command_has_subcommands(const struct command *command)
{
    return command->index < count && slot_by_index[command->index]->has_subcommands;
}

static void put_quoted(struct text *out, struct span word, size_t most)
{
    text_printf(out, "'%.*s'", (int)LESSER(word.length, most), word.length ? word.data : "");
}

void command_put_unknown_error(struct text *out, size_t argc, const struct span *argv)
{
    struct text message = {0};
    const struct command *container = command_find(1, argv);
    if (container && command_has_subcommands(container) && argc > 1) {
        text_append(&message, SPAN("ERR unknown subcommand "));
        put_quoted(&message, argv[1], QUOTED_LIMIT);
        text_append(&message, SPAN(". Try "));
        for (const char *letter = container->name; *letter; letter++)
            text_printf(&message, "%c", toupper((unsigned char)*letter));
        text_append(&message, SPAN(" HELP."));
    } else {
        text_append(&message, SPAN("ERR unknown command "));
        put_quoted(&message, argv[0], QUOTED_LIMIT);
        text_append(&message, SPAN(", with args beginning with: "));
        size_t full = message.length + QUOTED_LIMIT;
        for (size_t i = 1; i < argc && message.length < full; i++) {
            put_quoted(&message, argv[i], full - message.length);
            text_append(&message, SPAN(" "));
        }
    }
    resp_put_error_message(out, text_span(&message));
    text_free(&message);
}

void command_put_arity_error(struct text *out, const struct command *command)
{
    bool exec = strcmp(command->name, "exec") == 0;
    resp_put_error(out, "%s wrong number of arguments for '%s' command",
                   exec ? "EXECABORT Transaction discarded because of:" : "ERR", command->name);
}

uint32_t command_category_named(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(category_names); i++)
        if (span_is_word(name, category_names[i]))
            return (uint32_t)1 << i;
    return 0;
}

const char *command_category_name(size_t position)
{
    return position < COUNT_OF(category_names) ? category_names[position] : NULL;
}
