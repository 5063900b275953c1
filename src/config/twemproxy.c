#include "config/twemproxy.h"

#include "config/quantity.h"
#include "config/reader.h"
#include "config/sharing.h"
#include "ring/twemproxy_hash.h"

#define MEMCACHED_PORT "11211"
#define DISTRIBUTION_RANDOM 2

/* The fields are named as in twemproxy's file. */
struct old_pool {
    char *listen, *hash_tag, *redis_auth;
    struct config_strings servers;
    unsigned hash, distribution;
    uint32_t timeout, redis_db, server_retry_timeout, server_failure_limit;
    bool redis, auto_eject_hosts;
};

#define OLD(field, type_, ...)                                                                               \
    {                                                                                                        \
        .name = #field, .offset = offsetof(struct old_pool, field), .type = SETTING_##type_, __VA_ARGS__     \
    }
#define OLD_COUNT(field, fallback_)                                                                          \
    OLD(field, COUNT, .fallback = (fallback_), .least = "0", .most = "2147483647")

/* The rows marked BY_HAND have no counterpart. */
static const struct setting old_settings[] = {
    OLD(listen, TEXT, .flags = REQUIRED),
    OLD(servers, TEXT, .flags = REQUIRED, .most_items = DOCUMENT_MOST_VALUES),
    OLD(hash, CHOICE, .fallback = "fnv1a_64", .choices = config_hash_names),
    OLD(distribution, CHOICE, .fallback = "ketama",
        .choices = (const char *const[]){"ketama", "modula", "random", NULL}),
    OLD(hash_tag, TEXT, ),
    OLD(redis, FLAG, ),
    OLD(redis_auth, TEXT, ),
    OLD(auto_eject_hosts, FLAG, ),
    OLD_COUNT(redis_db, "0"),
    OLD_COUNT(timeout, "0"),
    OLD_COUNT(server_retry_timeout, "30000"),
    OLD_COUNT(server_failure_limit, "2"),
    {.name = "backlog", .flags = BY_HAND},
    {.name = "client_connections", .flags = BY_HAND},
    {.name = "preconnect", .flags = BY_HAND},
    {.name = "reuseport", .flags = BY_HAND},
    {.name = "server_connections", .flags = BY_HAND},
    {.name = "tcpkeepalive", .flags = BY_HAND},
    {0},
};

/* One pool on its way over. */
struct draft {
    struct reader *reader;
    const struct yaml_entry *written;
    struct old_pool old;
    const char *neighbour; /* a store on the same servers, whose keys this pool must leave alone */
    struct text yaml;
    struct text notes;
};

PRINTF_LIKE(3) static void remark(const struct draft *draft, struct text *lines, const char *format, ...)
{
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_printf(&line, "pool \"%s\": ", draft->written->key->text.data);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    text_append_escaped(lines, text_span(&line));
    text_append(lines, SPAN("\n"));
    text_free(&line);
}

static void put_line(struct draft *draft, const char *key, const char *value)
{
    text_printf(&draft->yaml, "    %s: ", key);
    yaml_put_text(&draft->yaml, span_of(value));
    text_append(&draft->yaml, SPAN("\n"));
}

/* Cuts `text` at its last `separator` and returns what followed, or NULL. */
static char *cut_last(char *text, char separator)
{
    char *cut = strrchr(text, separator);
    if (!cut)
        return NULL;
    char *after = cut + 1;
    while (cut > text && cut[-1] == ' ')
        cut--;
    *cut = '\0';
    return after;
}

/* twemproxy writes IPv6 addresses with no brackets. */
static bool read_old_address(struct draft *draft, const struct yaml_value *at, const char *written,
                             struct address *address)
{
    const char *port = strrchr(written, ':');
    struct text bracketed = {0};
    if (written[0] != '/' && written[0] != '[' && port != strchr(written, ':'))
        text_printf(&bracketed, "[%.*s]%s", (int)(port - written), written, port);
    const char *problem = address_parse(bracketed.length ? bracketed.data : written, address);
    text_free(&bracketed);
    if (!problem && address->port == 0 && written[0] != '/')
        problem = "a unix socket's path must be absolute";
    return !problem || READER_FAIL(draft->reader, at, "%s", problem);
}

static bool put_listener(struct draft *draft)
{
    const struct old_pool *old = &draft->old;
    struct address address;
    if (old->listen[0] == '/' && cut_last(old->listen, ' '))
        remark(draft, &draft->notes, "the socket's permissions are not carried over; they follow the umask");
    if (!read_old_address(draft, yaml_place(draft->written->value, "listen"), old->listen, &address))
        return false;
    put_line(draft, "listen", address_format(&address).string);
    if (old->redis_auth) {
        put_line(draft, "password", old->redis_auth);
        put_line(draft, "node_password", old->redis_auth);
    } else if (!address_is_local(&address)) {
        text_printf(&draft->yaml, "    allow_unauthenticated: true\n");
        remark(draft, &draft->notes,
               "other hosts can connect with no password, as before; replace allow_unauthenticated with one");
    }
    return true;
}

static void put_behaviour(struct draft *draft)
{
    const struct old_pool *old = &draft->old;
    bool cache = old->auto_eject_hosts && !draft->neighbour;
    text_printf(&draft->yaml, "    mode: %s\n", cache ? "cache" : "store");
    if (draft->neighbour) {
        text_printf(&draft->yaml, "    resharding: false\n");
        remark(draft, &draft->notes,
               "it shares a server with pool \"%s\", whose keys it must not move or flush, so resharding is "
               "off%s",
               draft->neighbour, old->auto_eject_hosts ? " and auto_eject_hosts is left out" : "");
    }
    if (cache) {
        text_printf(&draft->yaml, "    health: {failures: %u, max_backoff: %ums}\n",
                    GREATER(old->server_failure_limit, 1), GREATER(old->server_retry_timeout, 1));
        remark(
            draft, &draft->notes,
            "auto_eject_hosts became \"mode: cache\": only a dead node's keys move, and it returns when it "
            "passes probes");
    }
    if (old->redis_db && old->redis_auth)
        remark(draft, &draft->notes,
               "redis_db is left out: twemproxy sends SELECT before AUTH, so nodes with a password kept its "
               "keys in database 0; if INFO keyspace shows them in db%u, add \"database: %u\"",
               old->redis_db, old->redis_db);
    else if (old->redis_db)
        text_printf(&draft->yaml, "    database: %u\n", old->redis_db);
    if (old->timeout)
        text_printf(&draft->yaml, "    timeouts: {connect: %ums, request: %ums}\n", old->timeout,
                    old->timeout);
    else
        remark(draft, &draft->notes,
               "twemproxy waited for ever; a request now fails after %s (timeouts.request)",
               schema_find(schema_find(schema_pool, "timeouts")->members, "request")->fallback);
    for (const struct setting *setting = old_settings; setting->name; setting++)
        if ((setting->flags & BY_HAND) && yaml_get(draft->written->value, setting->name))
            remark(draft, &draft->notes, "%s has no counterpart in a pool and is left out", setting->name);
}

static bool put_ring(struct draft *draft, bool unsigned_bytes)
{
    const struct old_pool *old = &draft->old;
    const char *hash = config_hash_names[old->hash];
    text_printf(&draft->yaml, "    ring: {algorithm: twemproxy, distribution: %s, hash: %s",
                config_distribution_names[old->distribution], hash);
    if (old->hash_tag) {
        if (strlen(old->hash_tag) != 2)
            return READER_FAIL(draft->reader, yaml_place(draft->written->value, "hash_tag"),
                               "hash_tag: expected two characters");
        text_printf(&draft->yaml, ", hash_tag: ");
        yaml_put_text(&draft->yaml, span_of(old->hash_tag));
    }
    text_printf(&draft->yaml, "%s}\n", unsigned_bytes ? ", unsigned_bytes: true" : "");
    if (twemproxy_hash_widens_bytes((enum twemproxy_hash)old->hash) && !unsigned_bytes)
        remark(draft, &draft->notes,
               "non-ASCII keys are placed as on x86; if twemproxy ran on ARM Linux, import with "
               "--unsigned-bytes");
    return true;
}

static bool put_server(struct draft *draft, const struct yaml_value *at, char *line)
{
    const char *alias = cut_last(line, ' ');
    const char *written_weight = cut_last(line, ':');
    uint64_t weight = 0;
    if (!written_weight || !quantity_parse(SETTING_COUNT, span_of(written_weight), &weight) || weight == 0 ||
        (line[0] != '/' && !strchr(line, ':')))
        return READER_FAIL(draft->reader, at,
                           "servers: expected \"host:port:weight name\" or \"/path:weight name\", where the "
                           "weight is above 0 and the name is optional");
    struct address address;
    if (!read_old_address(draft, at, line, &address))
        return false;

    /* The name that twemproxy hashes: a socket keeps the colon before its weight, and 11211 is left out. */
    struct text name = {0};
    text_printf(&name, "%s%s", alias ? alias : line, !alias && line[0] == '/' ? ":" : "");
    if (!alias && line[0] != '/' && strcmp(strrchr(line, ':'), ":" MEMCACHED_PORT) == 0)
        name.length -= strlen(":" MEMCACHED_PORT);
    text_printf(&draft->yaml, "      - {name: ");
    yaml_put_text(&draft->yaml, text_span(&name));
    text_printf(&draft->yaml, ", address: ");
    yaml_put_text(&draft->yaml, span_of(address_format(&address).string));
    text_printf(&draft->yaml, ", weight: %ju}\n", (uintmax_t)weight);
    text_free(&name);
    return true;
}

static bool put_pool(struct draft *draft, bool unsigned_bytes)
{
    char *name = arena_copy(draft->reader->arena, draft->written->key->text);
    for (char *space = name; (space = strchr(space, ' '));)
        *space = '-';
    text_printf(&draft->yaml, "pools:\n  ");
    yaml_put_text(&draft->yaml, span_of(name));
    text_printf(&draft->yaml, ":\n");
    if (!put_listener(draft) || !put_ring(draft, unsigned_bytes))
        return false;
    put_behaviour(draft);
    text_printf(&draft->yaml, "    nodes: # the names place the keys, so leave them as they are\n");
    const struct yaml_value *servers = yaml_get(draft->written->value, "servers");
    for (size_t i = 0; i < draft->old.servers.count; i++)
        if (!put_server(draft, yaml_item(servers, i), draft->old.servers.items[i]))
            return false;
    return true;
}

/* A position in text that nobody has seen yet would only mislead. */
static const char *without_position(const char *message)
{
    return strstr(message, ": ") + strlen(": ");
}

/* The loader decides what can be carried over, so that no rule stands twice. */
static struct config *keep_if_valid(struct draft *draft, struct conversion *result)
{
    struct text problem = {0};
    struct config *config = config_parse("/", text_span(&draft->yaml), &problem);
    if (config) {
        for (size_t i = 0; i < config->warnings.count; i++)
            remark(draft, &draft->notes, "warning: %s", without_position(config->warnings.items[i]));
        text_append(&result->notes, text_span(&draft->notes));
        text_append(&result->fleet,
                    span_after(text_span(&draft->yaml), result->fleet.length ? strlen("pools:\n") : 0));
    } else {
        remark(draft, &result->skipped, "%s", without_position(text_string(&problem)));
    }
    text_free(&problem);
    return config;
}

/* What one pass over the pools leaves for the next. */
struct outcome {
    struct config *alone; /* the pool as a file of its own; NULL if it is not imported */
    const char *neighbour;
};

static bool convert_pool(struct reader *reader, const struct yaml_entry *written, bool unsigned_bytes,
                         struct outcome *outcome, struct conversion *result)
{
    struct draft draft = {.reader = reader, .written = written, .neighbour = outcome->neighbour};
    bool ok = reader_section(reader, "a twemproxy pool", old_settings, written->value, &draft.old);
    if (ok && !draft.old.redis)
        remark(&draft, &result->skipped, "it speaks memcached, since it has no \"redis: true\"");
    else if (ok && draft.old.distribution == DISTRIBUTION_RANDOM)
        remark(&draft, &result->skipped, "\"distribution: random\" gives a key no home to find it in");
    else if (ok)
        ok = put_pool(&draft, unsigned_bytes);
    config_release(outcome->alone);
    outcome->alone = ok && draft.yaml.length ? keep_if_valid(&draft, result) : NULL;
    text_free(&draft.yaml);
    text_free(&draft.notes);
    return ok;
}

/* Gives a neighbour to each pool that could harm one. True if there is any. */
static bool find_neighbours(struct arena *arena, struct outcome *outcomes, size_t count)
{
    struct config_pool *pools = arena_allocate(arena, count, sizeof(*pools));
    for (size_t i = 0; i < count; i++)
        if (outcomes[i].alone)
            pools[i] = outcomes[i].alone->pools[0];
    bool any = false;
    for (struct trespass found; sharing_find_trespass(pools, count, MODE_STORE, &found); any = true) {
        size_t index = (size_t)(found.pool - pools);
        outcomes[index].neighbour = arena_copy(arena, span_of(found.victim->name));
        pools[index].mode = MODE_STORE;
        pools[index].resharding.enabled = false;
    }
    return any;
}

static bool convert_each(struct reader *reader, bool unsigned_bytes, struct outcome *outcomes,
                         struct conversion *result)
{
    const struct yaml_value *root = reader->document.root;
    conversion_free(result);
    for (size_t i = 0; i < root->count; i++)
        if (!convert_pool(reader, &root->entries[i], unsigned_bytes, &outcomes[i], result))
            return false;
    return true;
}

static bool convert_pools(struct reader *reader, bool unsigned_bytes, struct conversion *result)
{
    const struct yaml_value *root = reader->document.root;
    if (root->kind != YAML_IS_MAPPING || root->count == 0)
        return READER_FAIL(reader, root, "expected each pool's name, with its settings indented below");
    if (yaml_get(root, "pools") && !yaml_get(yaml_get(root, "pools"), "servers"))
        return READER_FAIL(reader, root, "this is a fleet file already");
    if (root->count > SCHEMA_MOST_POOLS)
        return READER_FAIL(reader, root, "more than %d pools", SCHEMA_MOST_POOLS);
    struct outcome *outcomes = arena_allocate(reader->arena, root->count, sizeof(*outcomes));
    bool converted = convert_each(reader, unsigned_bytes, outcomes, result);
    if (converted && find_neighbours(reader->arena, outcomes, root->count))
        converted = convert_each(reader, unsigned_bytes, outcomes, result);
    for (size_t i = 0; i < root->count; i++)
        config_release(outcomes[i].alone);
    if (!converted || result->fleet.length == 0)
        return converted;

    struct text problem = {0};
    struct config *config = config_parse("/", text_span(&result->fleet), &problem);
    bool ok = config ||
              READER_FAIL(reader, root, "the pools conflict: %s", without_position(text_string(&problem)));
    config_release(config);
    text_free(&problem);
    return ok;
}

bool twemproxy_convert(const char *path, bool unsigned_bytes, struct conversion *result, struct text *error)
{
    struct reader reader = {.document = {.name = path, .error = error},
                            .source = SOURCE_FILE_WITHOUT_SECRETS};
    reader.arena = &reader.document.arena;
    bool ok = document_load(&reader.document) && convert_pools(&reader, unsigned_bytes, result);
    document_free(&reader.document);
    return ok;
}

void conversion_free(struct conversion *result)
{
    text_free(&result->fleet);
    text_free(&result->notes);
    text_free(&result->skipped);
}
