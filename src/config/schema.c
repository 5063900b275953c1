#include "config/schema.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TABLE(...) ((const struct setting[]){__VA_ARGS__, {0}})
#define RANGE(fallback_, least_, most_) .fallback = (fallback_), .least = (least_), .most = (most_)

/* A row fills a field of the struct that OWNER names. The rest of the row is the setting's other members. */
#define ROW(name_, field, type_, doc_, ...)                                                                  \
    {                                                                                                        \
        .name = (name_), .offset = offsetof(OWNER, field), .type = SETTING_##type_, .doc = (doc_),           \
        __VA_ARGS__                                                                                          \
    }

/* A section whose rows fill the same struct as their parent's. */
#define GROUP(name_, ...)                                                                                    \
    {                                                                                                        \
        .name = (name_), .type = SETTING_SECTION, .members = TABLE(__VA_ARGS__)                              \
    }

#define HAND(name_, type_, flags_, doc_, ...)                                                                \
    {                                                                                                        \
        .name = (name_), .type = SETTING_##type_, .flags = BY_HAND | (flags_), .doc = (doc_), __VA_ARGS__    \
    }

#define LIST_OF(type, table, most) .members = (table), .item_size = sizeof(type), .most_items = (most)

/* clang-format off */

const char *const config_algorithm_names[] = {"arcs", "vnodes", "nginx", "twemproxy", "rendezvous", "jump", "modulo", NULL};
const char *const config_distribution_names[] = {"ketama", "modula", NULL};
const char *const config_mode_names[] = {"store", "cache", NULL};
const char *const config_hash_names[] = {"fnv1a_64", "fnv1_64", "fnv1a_32", "fnv1_32", "md5", "crc16", "crc32", "crc32a",
                                         "one_at_a_time", "murmur", "hsieh", "jenkins", NULL};

#define OWNER struct ring_spec
static const struct setting ring[] = {
    ROW("algorithm", algorithm, CHOICE, "How keys are placed on nodes.", .fallback = "arcs", .choices = config_algorithm_names, .flags = SHORTHAND),
    ROW("arcs", arcs, COUNT, "`arcs` only: the count of equal arcs, a power of two. More give a finer balance.", RANGE("65536", "16", "16777216")),
    ROW("points", points, COUNT, "`vnodes` and `nginx` only: points for each unit of weight.", RANGE("160", "1", "1000000")),
    HAND("hash_tag", TEXT, 0, "Two characters that enclose the hashed part of a key, or `none`. The default is `\"{}\"`, but `none` under `nginx` and `twemproxy`.", ),
    ROW("distribution", distribution, CHOICE, "`twemproxy` only: its setting of that name.", .fallback = "ketama", .choices = config_distribution_names),
    ROW("hash", hash, CHOICE, "`twemproxy` only: its setting of that name.", .fallback = "fnv1a_64", .choices = config_hash_names),
    ROW("unsigned_bytes", unsigned_bytes, FLAG, "`twemproxy` only: hash non-ASCII keys as its builds for ARM, POWER and s390x Linux do.", .fallback = "false"),
    {0},
};
#undef OWNER

#define OWNER struct config_replica
static const struct setting replica[] = {
    ROW("address", address, ADDRESS, "Where the replica listens.", .flags = REQUIRED | SHORTHAND),
    ROW("zone", zone, NAME, "The zone that it runs in.", ),
    {0},
};
#undef OWNER

#define OWNER struct config_sentinel
static const struct setting sentinel[] = {
    ROW("group", group, NAME, "The name under which the Sentinels monitor the primary.", .flags = REQUIRED),
    ROW("addresses", addresses, ADDRESS, "Where the Sentinels listen.", .flags = REQUIRED, .most_items = 32),
    ROW("user", user, NAME, "The user that logs in to the Sentinels.", ),
    ROW("password", password, SECRET, "The Sentinels' password.", ),
    {0},
};
#undef OWNER

#define OWNER struct config_node
static const struct setting node[] = {
    ROW("name", name, NAME, "Places keys, so changing it moves them. Unique in the pool.", .flags = REQUIRED),
    ROW("address", address, ADDRESS, "Where the node listens. Required unless `sentinel` is given.", ),
    ROW("sentinel", sentinel, SECTION, NULL, .members = sentinel, .flags = WHEN_PRESENT),
    ROW("weight", weight, WEIGHT, "The node's share of the keys, relative to the others. 0 drains it.", RANGE("1", "0", "1000000")),
    ROW("labels", labels, NAME, "What routes and rollouts select the node by.", .most_items = 64),
    ROW("zone", zone, NAME, "The zone that it runs in.", ),
    ROW("replicas", replicas, SECTION, "Its replicas, for `replica_reads`.", LIST_OF(struct config_replica, replica, 16)),
    {0},
};
#undef OWNER

#define OWNER struct config_route
static const struct setting route[] = {
    ROW("prefix", prefix, BYTES, "The keys that the route covers. The longest matching prefix wins.", .flags = REQUIRED),
    ROW("together", together, FLAG, "Keep these keys on one node, as if they shared a hash tag.", .fallback = "false"),
    ROW("labels", labels, NAME, "Place them only on nodes that have all of these labels.", .most_items = 16, .flags = NOT_EMPTY),
    ROW("node", node, NAME, "Place them on this node, even if its weight is 0.", ),
    {0},
};
#undef OWNER

#define OWNER struct config_rollout
const struct setting schema_rollout[] = {
    HAND("ring", SECTION, 0, "The next ring, written as the pool's. The default is the current one.", ),
    HAND("nodes", SECTION, 0, "The next nodes, all of them. The default is the current ones.", ),
    HAND("routes", SECTION, 0, "The next routes, all of them. The default is the current ones.", ),
    ROW("percent", basis_points, BASIS_POINTS, "The share of keys that the next ring places.", RANGE(NULL, "0%", "100%"), .flags = REQUIRED),
    ROW("labels", labels, NAME, "A key moves only between nodes that have all of these labels.", .most_items = 16, .flags = NOT_EMPTY),
    ROW("prefixes", prefixes, PREFIX, "Limits the rollout to keys with one of these prefixes.", .most_items = 1024, .flags = NOT_EMPTY),
    {0},
};
#undef OWNER

#define OWNER struct config_layout
const struct setting schema_layout[] = {
    ROW("ring", ring, SECTION, NULL, .members = ring),
    ROW("nodes", nodes, SECTION, "The Redis servers that hold the keys.", LIST_OF(struct config_node, node, 32000), .flags = REQUIRED),
    ROW("routes", routes, SECTION, "Rules for keys with a given prefix.", LIST_OF(struct config_route, route, 16384)),
    HAND("rollout", SECTION, 0, NULL, .members = schema_rollout),
    {0},
};
#undef OWNER

#define OWNER struct user_rules
const struct setting schema_user[] = {
    ROW("name", user.name, NAME, "The name given to AUTH.", .flags = REQUIRED),
    ROW("passwords", user.passwords, SECRET, "Any of them logs in, so one can be replaced without a gap.", .most_items = 16, .flags = REQUIRED),
    ROW("commands", commands, TEXT, "Rules applied in order, such as `\"@read\"`, `\"-@dangerous\"` and `get`. The default is every command.", .most_items = 1024, .flags = NOT_EMPTY),
    ROW("keys", user.key_prefixes, PREFIX, "The keys that the user reaches. The default is every key.", .most_items = 1024, .flags = NOT_EMPTY),
    ROW("channels", user.channel_prefixes, PREFIX, "The channels that the user reaches. The default is the prefixes in `keys`.", .most_items = 1024, .flags = NOT_EMPTY),
    {0},
};
#undef OWNER

#define OWNER struct declaration
static const struct setting declaration[] = {
    ROW("name", name, NAME, "A command, or a family such as `JSON.*`. The longest match wins.", .flags = REQUIRED | SHORTHAND),
    ROW("first_key", first_key, POSITION, "The position of its first key; the command's name is at 0.", RANGE("1", "1", "1000")),
    ROW("last_key", last_key, POSITION, "The position of its last key; -1 is the last argument. The default is `first_key`.", RANGE(NULL, "-1000", "1000")),
    ROW("key_step", key_step, POSITION, "The distance from one key to the next.", RANGE("1", "1", "1000")),
    ROW("writes", writes, FLAG, "Whether it may change data. A command that does not may be retried.", .fallback = "true"),
    {0},
};
#undef OWNER

#define OWNER struct command_rules
const struct setting schema_commands[] = {
    ROW("allow", allow, TEXT, "Administration commands to let through: `CONFIG` covers its subcommands, `CONFIG GET` one.", .most_items = 1024),
    ROW("deny", deny, TEXT, "Commands, or categories such as `\"@dangerous\"`, to refuse. It wins over `allow`.", .most_items = 1024),
    ROW("declare", declare, SECTION, "Module commands to route by their keys.", LIST_OF(struct declaration, declaration, 256)),
    {0},
};
#undef OWNER

#define OWNER struct config_tls
static const struct setting listener_tls[] = {
    ROW("certificate", certificate, FILE, "The listeners' certificate chain, in PEM.", .flags = REQUIRED),
    ROW("key", key, FILE, "Its private key, in PEM.", .flags = REQUIRED),
    ROW("ca", ca, FILE, "The authorities that sign client certificates.", ),
    ROW("verify", verify, FLAG, "Require a client certificate. The default is true when `ca` is given.", ),
    {0},
};
static const struct setting node_tls[] = {
    ROW("enabled", enabled, FLAG, "Use TLS to nodes, replicas and Sentinels. Off unless `node_tls` is given.", .fallback = "true", .flags = SHORTHAND),
    ROW("ca", ca, FILE, "The authorities to trust, in place of the system's.", ),
    ROW("certificate", certificate, FILE, "A client certificate to present.", ),
    ROW("key", key, FILE, "Its private key.", ),
    ROW("server_name", server_name, NAME, "The name to verify, in place of each address's host.", ),
    ROW("verify", verify, FLAG, "Verify each node's certificate and name.", .fallback = "true"),
    {0},
};
#undef OWNER

#define OWNER struct config_pool
const struct setting schema_pool[] = {
    ROW("listen", listen, ADDRESS, "Where clients connect.", .most_items = 64, .flags = REQUIRED),
    ROW("mode", mode, CHOICE, "`store` never reroutes a key. `cache` sends a dead node's keys to their next owners.", .fallback = "store", .choices = config_mode_names),
    ROW("transactions", transactions, CHOICE, "Whether a transaction that spans nodes is refused, or becomes one for each node. The default is `atomic` in store mode and `split` in cache mode.", .choices = WORDS("atomic", "split")),
    HAND("ring", SECTION, 0, NULL, ),
    HAND("nodes", SECTION, 0, NULL, ),
    HAND("routes", SECTION, 0, NULL, ),
    HAND("rollout", SECTION, 0, NULL, ),
    HAND("password", SECRET, 0, "The password of the user `default`, who may do everything.", ),
    HAND("users", SECTION, NOT_EMPTY, "[Named users](users.md).", .members = schema_user, .most_items = 4096),
    ROW("allow_unauthenticated", allow_unauthenticated, FLAG, "Listen beyond loopback with no password and no required client certificate.", .fallback = "false"),
    ROW("tls", tls, SECTION, NULL, .members = listener_tls, .flags = WHEN_PRESENT),
    ROW("node_user", node_user, NAME, "The user that logs in to the nodes.", ),
    ROW("node_password", node_password, SECRET, "The nodes' password.", ),
    ROW("node_tls", node_tls, SECTION, NULL, .members = node_tls, .flags = WHEN_PRESENT),
    ROW("database", database, COUNT, "When not 0, the only database of the nodes that clients reach.", RANGE("0", "0", "65535")),
    HAND("commands", SECTION, 0, NULL, .members = schema_commands),
    GROUP("timeouts",
        ROW("connect", timeouts.connect, MILLISECONDS, "For connecting to a node.", RANGE("1s", "1ms", "24h")),
        ROW("request", timeouts.request, MILLISECONDS, "For a node's reply, to a login too. Blocking commands are exempt.", RANGE("5s", "1ms", "24h")),
        ROW("login", timeouts.login, MILLISECONDS, "For a client's TLS handshake and login.", RANGE("30s", "1ms", "24h")),
        ROW("idle", timeouts.idle, MILLISECONDS, "Close a client that is idle for this long. 0 never does.", RANGE("0s", "0s", "30d"))),
    GROUP("health",
        ROW("interval", health.interval, MILLISECONDS, "Between probes of a node.", RANGE("500ms", "1ms", "24h")),
        ROW("timeout", health.timeout, MILLISECONDS, "For a probe's reply.", RANGE("700ms", "1ms", "24h")),
        ROW("failures", health.failures, COUNT, "Failures in a row that take a node down.", RANGE("3", "1", "1000000")),
        ROW("window", health.window, MILLISECONDS, "The time within which those failures must fall.", RANGE("10s", "1ms", "24h")),
        ROW("successes", health.successes, COUNT, "Passed probes in a row that bring a node back.", RANGE("2", "1", "1000000")),
        ROW("max_backoff", health.max_backoff, MILLISECONDS, "The longest wait before a failed node is tried again.", RANGE("30s", "1ms", "24h")),
        ROW("dns_interval", health.dns_interval, MILLISECONDS, "Between look-ups of a node's host name.", RANGE("10s", "1ms", "24h"))),
    GROUP("failover",
        ROW("depth", failover.depth, COUNT, "Cache mode: how many next owners may stand in for a dead node. 0 turns failover off.", RANGE("2", "0", "7")),
        ROW("max_ejected", failover.max_ejected_percent, PERCENT, "Cache mode: the largest share of nodes whose keys are rerouted at once.", RANGE("50%", "0%", "100%"))),
    GROUP("replica_reads",
        ROW("enabled", replica_reads.enabled, FLAG, "Send reads to replicas, those in the proxy's `zone` first.", .fallback = "false", .flags = SHORTHAND),
        ROW("max_lag", replica_reads.max_lag, MILLISECONDS, "Skip a replica that is further behind.", RANGE("2s", "1ms", "24h"))),
    GROUP("limits",
        ROW("request_size", limits.request_size, SIZE, "One request.", RANGE("1GiB", "1KiB", "2GiB")),
        ROW("arguments", limits.arguments, COUNT, "Arguments in one request.", RANGE("4000000", "2", "1000000000")),
        ROW("client_input", limits.client_input, SIZE, "Requests read from one client and not yet sent on.", RANGE("256MiB", "1KiB", "1TiB")),
        ROW("client_output", limits.client_output, SIZE, "Replies waiting for one client.", RANGE("32MiB", "1KiB", "1TiB")),
        ROW("subscriber_output", limits.subscriber_output, SIZE, "Messages waiting for one subscriber.", RANGE("32MiB", "1KiB", "1TiB")),
        ROW("dedicated_connections", limits.dedicated_connections, COUNT, "Node connections set aside for `WATCH`, `WAIT` and client tracking.", RANGE("1024", "1", "1000000"))),
    GROUP("resharding",
        ROW("enabled", resharding.enabled, FLAG, "Move keys to their new owners when placement changes.", .fallback = "true", .flags = SHORTHAND),
        ROW("keys_per_second", resharding.keys_per_second, COUNT, "The pace of the background sweep. 0 is unthrottled.", RANGE("5000", "0", "100000000"))),
    GROUP("hot_keys",
        ROW("cache", hot_keys.cache, FLAG, "Answer reads of hot keys from the proxy's memory.", .fallback = "false"),
        ROW("cache_size", hot_keys.cache_size, SIZE, "The most that this cache holds.", RANGE("64MiB", "1KiB", "1TiB")),
        ROW("max_age", hot_keys.max_age, MILLISECONDS, "The longest that a copy is used.", RANGE("5s", "1ms", "24h")),
        ROW("allow_untracked", hot_keys.allow_untracked, FLAG, "Cache even where a node forbids client tracking. Reads may then be `max_age` old.", .fallback = "false"),
        ROW("bounded_loads", hot_keys.bounded_loads, FLAG, "Cache mode only: spill reads of hot keys to their next owners.", .fallback = "false"),
        ROW("load_factor", hot_keys.load_factor_percent, FACTOR, "The multiple of its fair share of requests at which a node spills.", RANGE("1.25", "1.01", "100")),
        ROW("expose_names", hot_keys.expose_names, FLAG, "Show hot keys' names beyond the control socket.", .fallback = "false")),
    GROUP("slowlog",
        ROW("slower_than", slowlog.slower_than, MICROSECONDS, "SLOWLOG records requests that take at least this long.", RANGE("10ms", "0s", "1h")),
        ROW("length", slowlog.length, COUNT, "How many it keeps.", RANGE("128", "0", "100000"))),
    {0},
};
#undef OWNER

#define OWNER struct config
const struct setting schema_file[] = {
    ROW("version", version, TEXT, "Your label for this file, shown in INFO, metrics and logs.", .fallback = "unversioned"),
    ROW("workers", workers, COUNT, "Threads that serve clients. `auto` is one for each usable core.", RANGE("1", "1", "256"), .choices = WORDS("auto")),
    HAND("admin", ADDRESS, 0, "Where read-only HTTP is served. Off when absent.", ),
    ROW("control_socket", control_socket, PATH, "A control socket at a fixed path, beside the automatic one.", ),
    ROW("zone", zone, NAME, "The zone that this proxy runs in.", ),
    ROW("watch", watch, FLAG, "Reload when the file changes.", .fallback = "false"),
    ROW("drain_timeout", drain_timeout, MILLISECONDS, "How long a stopping proxy waits for requests in flight.", RANGE("10s", "0s", "24h")),
    GROUP("log",
        ROW("level", log.level, CHOICE, "The least severe events that are logged.", .fallback = "info", .choices = WORDS("debug", "info", "warning", "error")),
        ROW("format", log.format, CHOICE, "The form of each line.", .fallback = "text", .choices = WORDS("text", "json"))),
    GROUP("limits",
        ROW("clients", limits.clients, COUNT, "Connected clients, in all pools.", RANGE("50000", "1", "10000000")),
        ROW("memory", limits.memory, SIZE, "Bytes buffered for all clients.", RANGE("2GiB", "1MiB", "1TiB"))),
    HAND("pools", SECTION, REQUIRED, "Each pool's settings, under its name.", ),
    {0},
};
#undef OWNER

/* clang-format on */

const struct setting *schema_find(const struct setting *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    REQUIRE(table->name);
    return table;
}
