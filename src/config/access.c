/* Which commands a pool and each of its users may run. */

#include "config/reader.h"

#include <ctype.h>
#include <strings.h>

/* A rule as written: "get", "CONFIG SET", "config|set", "@read", each perhaps with a sign. */
struct rule {
    bool removes;
    bool everything;
    uint32_t category;
    const struct command *command;
};

static uint32_t category(const char *name)
{
    return command_category_named(span_of(name));
}

const struct command *config_declared_command(const struct config_pool *pool, struct span name)
{
    const struct command *family = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < pool->commands.declared_count; i++) {
        const struct command *command = &pool->commands.declared[i];
        if (span_is_word(name, command->name))
            return command;
        size_t stem = strlen(command->name) - 1;
        if (command->name[stem] == '*' && stem > longest && name.length > stem &&
            strncasecmp(name.data, command->name, stem) == 0) {
            family = command;
            longest = stem;
        }
    }
    return family;
}

/* Rights are kept for each built-in command, then for the declared ones as a whole, then for each of those.
 */
static size_t right_of(const struct config_pool *pool, const struct command *command)
{
    if (command->index < command_count())
        return command->index;
    return command_count() + 1 + (size_t)(command - pool->commands.declared);
}

const struct config_user *config_user_named(const struct config_pool *pool, struct span name)
{
    for (size_t i = 0; i < pool->user_count; i++) {
        if (span_equals(span_of(pool->users[i].name), name))
            return &pool->users[i];
    }
    return NULL;
}

bool config_user_may_run(const struct config_pool *pool, const struct config_user *user,
                         const struct command *command)
{
    if (!user->commands)
        return true;
    /* By name, since a request may carry a declaration from before a reload. */
    if (command->index == command_count())
        command = config_declared_command(pool, span_of(command->name));
    return command && user->commands[right_of(pool, command)];
}

size_t config_command_count(const struct config_pool *pool)
{
    return command_count() + pool->commands.declared_count;
}

const struct command *config_command_at(const struct config_pool *pool, size_t index)
{
    return index < command_count() ? command_at(index) : &pool->commands.declared[index - command_count()];
}

static bool rule_covers(const struct rule *rule, const struct command *command)
{
    if (!rule->command)
        return rule->everything || (command->categories & rule->category);
    size_t length = strlen(rule->command->name);
    return command == rule->command ||
           (strncmp(command->name, rule->command->name, length) == 0 && command->name[length] == '|');
}

static bool parse_rule(struct reader *reader, const struct config_pool *pool, const struct yaml_value *at,
                       char *written, struct rule *rule)
{
    *rule = (struct rule){.removes = written[0] == '-'};
    written += written[0] == '-' || written[0] == '+';
    if (written[0] == '@') {
        rule->everything = strcasecmp(written, "@all") == 0;
        rule->category = category(written + 1);
        return rule->everything || rule->category ||
               READER_FAIL(reader, at, "unknown command category \"%s\"", written);
    }
    char *space = strchr(written, ' ');
    if (space)
        *space = '|';
    rule->command = command_named(span_of(written));
    for (size_t i = 0; i < pool->commands.declared_count; i++)
        if (strcasecmp(written, pool->commands.declared[i].name) == 0)
            rule->command = &pool->commands.declared[i];
    return rule->command || READER_FAIL(reader, at, "unknown command%s", yaml_quote(at).string);
}

static bool check_declared_name(struct reader *reader, const struct yaml_value *at,
                                const struct config_pool *pool, const char *name)
{
    const char *rest = name + strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");
    if (*rest && (strcmp(rest, "*") != 0 || rest < name + 2 || rest[-1] != '.'))
        return READER_FAIL(reader, at, "declare: expected a command's name, or a family such as JSON.*");
    /* Redis takes POST for an HTTP request and drops the connection, which other clients share. */
    if (command_named(span_of(name)) || strcmp(name, "post") == 0)
        return READER_FAIL(reader, at, "declare: Redis itself gives \"%s\" a meaning", name);
    for (size_t i = 0; i < pool->commands.declared_count; i++)
        if (strcmp(name, pool->commands.declared[i].name) == 0)
            return READER_FAIL(reader, at, "declare: duplicate name \"%s\"", name);
    return true;
}

static bool declare(struct reader *reader, const struct yaml_value *at, struct config_pool *pool,
                    struct declaration *written)
{
    for (char *letter = written->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    /* A file must keep working when a later version learns the module's commands. */
    if (strchr(written->name, '.') && command_named(span_of(written->name))) {
        reader_warn(reader, at, "declare: \"%s\" is built in, so this has no effect", written->name);
        return true;
    }
    if (!check_declared_name(reader, yaml_place(at, "name"), pool, written->name))
        return false;
    if (!yaml_get(at, "last_key"))
        written->last_key = written->first_key;
    if (written->last_key >= 0 && written->last_key < written->first_key)
        return READER_FAIL(reader, yaml_place(at, "last_key"), "last_key: comes before first_key");
    int least_arguments =
        written->last_key < 0 ? written->first_key - written->last_key : written->last_key + 1;
    pool->commands.declared[pool->commands.declared_count++] = (struct command){
        .name = written->name,
        .index = (uint16_t)command_count(),
        .arity = (int16_t)-least_arguments,
        .kind = KIND_KEYED,
        .flags = (uint8_t)((written->writes ? COMMAND_WRITES : COMMAND_READS) |
                           (written->last_key == 1 ? COMMAND_ONE_KEY : 0)),
        .first_key = written->first_key,
        .last_key = written->last_key,
        .key_step = written->key_step,
        .categories = category(written->writes ? "write" : "read"),
    };
    return true;
}

static bool allow(struct reader *reader, const struct yaml_value *at, struct config_pool *pool, char *written)
{
    struct rule rule;
    if (!parse_rule(reader, pool, at, written, &rule))
        return false;
    if (!rule.command || rule.removes)
        return READER_FAIL(reader, at, "allow: name each command, such as CONFIG or \"CONFIG GET\"");
    bool possible = rule.command->kind != KIND_REFUSED;
    for (size_t i = 0; i < command_count(); i++) {
        if (rule_covers(&rule, command_at(i))) {
            pool->commands.refused[i] = false;
            possible |= command_at(i)->kind == KIND_ADMIN;
        }
    }
    return possible ||
           READER_FAIL(reader, at, "allow: \"%s\" cannot work through a proxy: %s", rule.command->name,
                       rule.command->note ? rule.command->note : "it concerns one server");
}

static bool deny(struct reader *reader, const struct yaml_value *at, struct config_pool *pool, char *written)
{
    struct rule rule;
    if (!parse_rule(reader, pool, at, written, &rule))
        return false;
    if (written[0] == '-' || written[0] == '+')
        return READER_FAIL(reader, at, "deny: name a command or a category, with no sign");
    for (size_t i = 0; i < config_command_count(pool); i++) {
        const struct command *command = config_command_at(pool, i);
        if (!rule_covers(&rule, command))
            continue;
        if (i >= command_count())
            return READER_FAIL(reader, at,
                               "deny: this covers the declared command \"%s\"; remove its declaration",
                               command->name);
        pool->commands.refused[i] = true;
    }
    return true;
}

static bool read_commands(struct reader *reader, const struct yaml_value *written, struct config_pool *pool)
{
    struct command_rules rules = {0};
    bool ok = reader_section(reader, "commands", schema_commands, written, &rules);
    pool->commands.declared = arena_allocate(reader->arena, rules.declare_count, sizeof(struct command));
    pool->commands.refused = arena_allocate(reader->arena, command_count() + 1, sizeof(bool));
    for (size_t i = 0; i < command_count(); i++)
        pool->commands.refused[i] = command_at(i)->kind == KIND_ADMIN;
    for (size_t i = 0; ok && i < rules.declare_count; i++)
        ok = declare(reader, yaml_item(yaml_get(written, "declare"), i), pool, &rules.declare[i]);
    for (size_t i = 0; ok && i < rules.allow.count; i++)
        ok = allow(reader, yaml_item(yaml_get(written, "allow"), i), pool, rules.allow.items[i]);
    for (size_t i = 0; ok && i < rules.deny.count; i++)
        ok = deny(reader, yaml_item(yaml_get(written, "deny"), i), pool, rules.deny.items[i]);
    return ok;
}

/* The category that keeps a command from a user held to prefixes until a rule names one of the two, or 0.
 * A script can touch keys that it does not declare, and administration acts on other users. */
static uint32_t withheld_as(const struct config_user *user, const struct command *command)
{
    if (user->key_prefixes.count == 0 || strcmp(command->name, "role") == 0) /* clients send ROLE unasked */
        return 0;
    return command->categories & (category("scripting") | category("admin"));
}

static bool read_rights(struct reader *reader, const struct yaml_value *list, const struct config_pool *pool,
                        struct user_rules *written)
{
    bool *rights = arena_allocate(reader->arena, config_command_count(pool) + 1, sizeof(bool));
    uint32_t connection = category("connection");
    uint32_t risky = category("admin") | category("dangerous");
    written->user.commands = rights;
    for (size_t j = 0; written->commands.count == 0 && j < config_command_count(pool); j++)
        rights[right_of(pool, config_command_at(pool, j))] =
            !withheld_as(&written->user, config_command_at(pool, j));
    for (size_t i = 0; i < written->commands.count; i++) {
        struct rule rule;
        if (!parse_rule(reader, pool, yaml_item(list, i), written->commands.items[i], &rule))
            return false;
        for (size_t j = 0; j < config_command_count(pool); j++) {
            const struct command *command = config_command_at(pool, j);
            /* Client libraries send these unasked, so only a rule that names one takes it away. */
            bool basic = (command->categories & connection) && !(command->categories & risky);
            bool *right = &rights[right_of(pool, command)];
            uint32_t withheld = withheld_as(&written->user, command);
            bool named = rule.command || (rule.category & withheld);
            if (i == 0)
                *right = (rule.removes && !withheld) || basic;
            if (rule_covers(&rule, command) && (rule.command || !basic) &&
                (named || rule.removes || !withheld))
                *right = !rule.removes;
            *right |= (command->flags & COMMAND_BEFORE_AUTH) != 0;
        }
    }
    rights[command_count()] = !memchr(rights + command_count() + 1, false, pool->commands.declared_count);
    return true;
}

static bool read_user(struct reader *reader, const struct yaml_value *mapping, struct config_pool *pool,
                      struct name_map *names)
{
    struct user_rules written = {0};
    if (!reader_section(reader, "users", schema_user, mapping, &written))
        return false;
    if (!name_map_claim(names, span_of(written.user.name)))
        return READER_FAIL(reader, yaml_place(mapping, "name"), "duplicate user \"%s\"", written.user.name);
    if ((written.commands.count || written.user.key_prefixes.count) &&
        !read_rights(reader, yaml_get(mapping, "commands"), pool, &written))
        return false;
    if (written.user.channel_prefixes.count == 0)
        written.user.channel_prefixes = written.user.key_prefixes;
    pool->users[pool->user_count++] = written.user;
    return true;
}

bool reader_access(struct reader *reader, const struct yaml_value *mapping, struct config_pool *pool)
{
    const struct yaml_value *password = yaml_get(mapping, "password");
    const struct yaml_value *users = yaml_get(mapping, "users");
    if (!read_commands(reader, yaml_get(mapping, "commands"), pool) ||
        !reader_check_list(reader, schema_find(schema_pool, "users"), users))
        return false;

    struct name_map names = {0};
    bool ok = true;
    pool->users = arena_allocate(reader->arena, yaml_count(users) + 1, sizeof(*pool->users));
    if (password) {
        struct config_user *user = &pool->users[pool->user_count++];
        user->name = arena_copy(reader->arena, SPAN("default"));
        user->passwords = (struct config_strings){arena_allocate(reader->arena, 1, sizeof(char *)), 1};
        name_map_claim(&names, span_of(user->name));
        ok = reader_scalar(reader, schema_find(schema_pool, "password"), password, user->passwords.items);
    }
    for (size_t i = 0; ok && i < yaml_count(users); i++)
        ok = read_user(reader, yaml_item(users, i), pool, &names);
    name_map_free(&names);
    return ok;
}
