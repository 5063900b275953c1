#include "config/reader.h"
#include "config/sharing.h"

#include <errno.h>
#include <unistd.h>

static bool check_tls(struct reader *reader, const struct yaml_value *mapping, struct config_pool *pool)
{
    const struct yaml_value *tls = yaml_get(mapping, "tls");
    pool->tls.enabled = tls != NULL;
    if (!yaml_get(tls, "verify"))
        pool->tls.verify = pool->tls.ca != NULL;
    if (pool->tls.verify && !pool->tls.ca)
        return READER_FAIL(reader, yaml_place(tls, "verify"),
                           "verify: needs \"ca\", the authorities that sign client certificates");
    if (!pool->node_tls.certificate != !pool->node_tls.key)
        return READER_FAIL(reader, yaml_place(mapping, "node_tls"),
                           "node_tls: certificate and key go together");
    return true;
}

static bool check_behaviour(struct reader *reader, const struct yaml_value *mapping, struct config_pool *pool)
{
    if (!yaml_get(mapping, "transactions"))
        pool->transactions = pool->mode == MODE_CACHE ? TRANSACTIONS_SPLIT : TRANSACTIONS_ATOMIC;
    if (pool->node_user && !pool->node_password)
        return READER_FAIL(reader, yaml_place(mapping, "node_user"), "node_user: needs node_password");
    if (pool->hot_keys.bounded_loads && pool->mode != MODE_CACHE)
        return READER_FAIL(reader, yaml_place(yaml_get(mapping, "hot_keys"), "bounded_loads"),
                           "bounded_loads: needs \"mode: cache\", since a store keeps each key in one place");
    if (pool->mode == MODE_STORE && pool->failover.depth && yaml_get(mapping, "failover"))
        reader_warn(reader, yaml_get(mapping, "failover"), "failover has no effect without \"mode: cache\"");
    return true;
}

static bool add_listeners(struct reader *reader, const struct yaml_value *list,
                          const struct config_pool *pool)
{
    bool guarded = pool->user_count || pool->tls.verify || pool->allow_unauthenticated;
    for (size_t i = 0; i < pool->listen.count; i++) {
        const struct address *address = &pool->listen.items[i];
        if (!guarded && !address_is_local(address))
            return READER_FAIL(
                reader, yaml_item(list, i),
                "listen: %s is open to other hosts with no password; set password or users, or "
                "\"allow_unauthenticated: true\"",
                address_format(address).string);
        if (!reader_add_listener(reader, yaml_item(list, i), address))
            return false;
    }
    return true;
}

static bool read_pool(struct reader *reader, const struct yaml_entry *entry, struct config_pool *pool)
{
    static const struct setting name = {.name = "pool name", .type = SETTING_NAME};
    if (!reader_scalar(reader, &name, entry->key, &pool->name))
        return false;
    const struct yaml_value *mapping = entry->value;
    return reader_section(reader, "a pool", schema_pool, mapping, pool) &&
           reader_access(reader, mapping, pool) && check_tls(reader, mapping, pool) &&
           check_behaviour(reader, mapping, pool) && add_listeners(reader, yaml_get(mapping, "listen"), pool);
}

static bool read_own_sockets(struct reader *reader, const struct yaml_value *root, struct config *config)
{
    const struct yaml_value *admin = yaml_get(root, "admin");
    if (admin) {
        config->admin = arena_allocate(reader->arena, 1, sizeof(*config->admin));
        if (!reader_scalar(reader, schema_find(schema_file, "admin"), admin, config->admin) ||
            !reader_add_listener(reader, admin, config->admin))
            return false;
    }
    if (!config->control_socket)
        return true;
    const struct yaml_value *control = yaml_place(root, "control_socket");
    struct address address;
    const char *problem = address_parse(config->control_socket, &address);
    return problem ? READER_FAIL(reader, control, "control_socket: %s", problem)
                   : reader_add_listener(reader, control, &address);
}

static const struct yaml_value *place_of(const struct trespass *found, const struct yaml_value *pools,
                                         const struct config *config)
{
    const struct yaml_value *written = pools->entries[found->pool - config->pools].value;
    if (found->layout != found->pool->layout)
        written = yaml_get(written, "rollout");
    return yaml_item(yaml_get(written, "nodes"), (size_t)(found->node - found->layout->nodes));
}

static bool check_sharing(struct reader *reader, const struct yaml_value *pools, const struct config *config)
{
    struct trespass found;
    if (sharing_find_trespass(config->pools, config->pool_count, MODE_CACHE, &found))
        reader_warn(
            reader, place_of(&found, pools, config),
            "node \"%s\" also holds the keys of the cache \"%s\", which can lose them when pool \"%s\" "
            "changes its ring or is flushed; give each a \"database\" of its own above 0",
            found.node->name, found.victim->name, found.pool->name);
    if (!sharing_find_trespass(config->pools, config->pool_count, MODE_STORE, &found))
        return true;
    bool cache = found.pool->mode == MODE_CACHE;
    return READER_FAIL(
        reader, place_of(&found, pools, config),
        "node \"%s\" also holds the keys of the store \"%s\", which pool \"%s\" would %s; give \"%s\" other "
        "servers%s a \"database\" of its own above 0%s",
        found.node->name, found.victim->name, found.pool->name,
        cache ? "flush with its own after some outages" : "carry off with its own when its ring changes",
        found.pool->name, cache ? " or" : ",", cache ? "" : ", or \"resharding: false\"");
}

static bool read_config(struct reader *reader, struct config *config)
{
    const struct yaml_value *root = reader->document.root;
    if (!reader_section(reader, "the file", schema_file, root, config) ||
        !read_own_sockets(reader, root, config))
        return false;
    const struct yaml_value *pools = yaml_place(root, "pools");
    if (pools->kind != YAML_IS_MAPPING || pools->count == 0 ||
        (yaml_get(pools, "listen") && yaml_get(pools, "listen")->kind != YAML_IS_MAPPING))
        return READER_FAIL(reader, pools,
                           "pools: expected each pool's name, with its settings indented below");
    if (pools->count > SCHEMA_MOST_POOLS)
        return READER_FAIL(reader, pools, "pools: more than %d", SCHEMA_MOST_POOLS);
    config->pools = arena_allocate(reader->arena, pools->count, sizeof(*config->pools));
    config->pool_count = pools->count;
    for (size_t i = 0; i < pools->count; i++)
        if (!read_pool(reader, &pools->entries[i], &config->pools[i]))
            return false;
    /* Nodes come last, when every listener is known. */
    for (size_t i = 0; i < pools->count; i++)
        if (!reader_layout(reader, pools->entries[i].value, &config->pools[i].layout))
            return false;
    return check_sharing(reader, pools, config);
}

/* Symbolic links stay as written: a ConfigMap's targets change with each update. */
static bool find_directory(const char *path, struct text *directory, struct text *error)
{
    if (path[0] != '/') {
        char *current = getcwd(NULL, 0);
        if (!current) {
            text_printf(error, "cannot find the current directory: %s", strerror(errno));
            return false;
        }
        text_printf(directory, "%s/", strcmp(current, "/") == 0 ? "" : current);
        free(current);
    }
    if (strncmp(path, "./", 2) == 0)
        path += 2;
    const char *slash = strrchr(path, '/');
    text_append(directory, (struct span){path, slash ? (size_t)(slash + 1 - path) : 0});
    return true;
}

static struct config *load(const char *path, const struct span *written, enum reader_source source,
                           struct text *error)
{
    struct arena arena = {0};
    struct config *config = arena_allocate(&arena, 1, sizeof(*config));
    atomic_init(&config->references, 1);
    config->arena = arena;
    config->path = arena_copy(&config->arena, span_of(path));

    struct text directory = {0};
    bool ok = find_directory(path, &directory, error);
    struct reader reader = {
        .document = {.name = path, .error = error},
        .source = source,
        .directory = text_string(&directory),
        .arena = &config->arena,
        .config = config,
    };
    ok = ok && (written ? document_parse(&reader.document, *written) : document_load(&reader.document)) &&
         read_config(&reader, config);
    name_map_free(&reader.listeners);
    document_free(&reader.document);
    text_free(&directory);
    if (ok)
        return config;
    config_release(config);
    return NULL;
}

struct config *config_load(const char *path, struct text *error)
{
    return load(path, NULL, SOURCE_FILE, error);
}

struct config *config_load_without_secrets(const char *path, struct text *error)
{
    return load(path, NULL, SOURCE_FILE_WITHOUT_SECRETS, error);
}

struct config *config_parse(const char *path, struct span written, struct text *error)
{
    return load(path, &written, SOURCE_FILE_WITHOUT_SECRETS, error);
}

struct config *config_retain(struct config *config)
{
    atomic_fetch_add(&config->references, 1);
    return config;
}

void config_release(struct config *config)
{
    if (!config || atomic_fetch_sub(&config->references, 1) != 1)
        return;
    for (size_t i = 0; i < config->pool_count; i++)
        config_layout_release(config->pools[i].layout);
    arena_free(&config->arena);
}
