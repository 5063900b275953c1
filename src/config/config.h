/* A fleet file as a validated value. Immutable once loaded, so any thread may read it; counted references
 * (atomic) keep it alive. Durations are in milliseconds and sizes in bytes. An absent string is NULL. */
#pragma once

#include "base/address.h"
#include "base/log.h"
#include "base/text.h"
#include "config/arena.h"
#include "resp/command.h"
#include "ring/spec.h"

#include <stdatomic.h>

struct config_strings {
    char **items;
    size_t count;
};

struct config_addresses {
    struct address *items;
    size_t count;
};

struct config_replica {
    struct address address;
    char *zone;
};

struct config_sentinel {
    char *group; /* NULL unless Sentinels say where the node is */
    struct config_addresses addresses;
    char *user;
    char *password;
};

struct config_node {
    char *name;
    struct address address; /* unset under Sentinel */
    uint32_t weight;        /* in RING_WEIGHT_UNIT parts; 0 drains the node */
    struct config_strings labels;
    char *zone;
    struct config_sentinel sentinel;
    struct config_replica *replicas;
    size_t replica_count;
};

struct config_route {
    struct span prefix;
    bool together;
    struct config_strings labels;
    char *node;
};

/* Everything that decides where a pool's keys live. It has its own count and may outlive its file. */
struct config_layout {
    atomic_uint references;
    struct ring_spec ring;
    struct config_node *nodes;
    size_t node_count;
    struct config_route *routes;
    size_t route_count;
    struct config_rollout {
        struct config_layout *next; /* NULL without a rollout; has no rollout itself */
        uint32_t basis_points;      /* 0 to 10,000 */
        struct config_strings labels;
        struct config_strings prefixes;
    } rollout;
    struct arena arena; /* private: owns all of the above but rollout.next */
};

struct config_user {
    char *name; /* "default" for the pool's own password */
    struct config_strings passwords;
    bool *commands;                         /* ask config_user_may_run; NULL allows all */
    struct config_strings key_prefixes;     /* none allows all */
    struct config_strings channel_prefixes; /* none allows all */
};

struct config_tls {
    bool enabled;
    char *certificate;
    char *key;
    char *ca;
    char *server_name; /* towards nodes: verify this in place of the address's host */
    bool verify;       /* towards nodes: true by default. On listeners: require a client certificate */
};

enum pool_mode {
    MODE_STORE,
    MODE_CACHE
};
enum transaction_mode {
    TRANSACTIONS_ATOMIC,
    TRANSACTIONS_SPLIT
};

struct config_pool {
    char *name;
    struct config_addresses listen;
    enum pool_mode mode;
    enum transaction_mode transactions;
    struct config_layout *layout;

    struct config_user *users; /* none: clients need no password */
    size_t user_count;
    bool allow_unauthenticated;
    struct config_tls tls;

    char *node_user;
    char *node_password;
    struct config_tls node_tls;
    uint32_t database; /* when not 0, the only database that clients reach */

    struct {
        bool *refused; /* by command index: administration that is not allowed, and what is denied */
        struct command *declared;
        size_t declared_count;
    } commands;

    struct {
        uint32_t connect, request, login, idle; /* idle 0: never */
    } timeouts;

    struct {
        uint32_t interval, timeout, window, max_backoff, dns_interval;
        uint32_t failures, successes;
    } health;

    struct {
        uint32_t depth; /* 0 turns failover off */
        uint32_t max_ejected_percent;
    } failover;

    struct {
        bool enabled;
        uint32_t max_lag;
    } replica_reads;

    struct {
        size_t request_size, client_input, client_output, subscriber_output;
        uint32_t arguments, dedicated_connections;
    } limits;

    struct {
        bool enabled;
        uint32_t keys_per_second; /* 0: unthrottled */
    } resharding;

    struct {
        bool cache, allow_untracked, bounded_loads, expose_names;
        size_t cache_size;
        uint32_t max_age;
        uint32_t load_factor_percent;
    } hot_keys;

    struct {
        uint32_t slower_than; /* microseconds */
        uint32_t length;
    } slowlog;
};

struct config {
    atomic_uint references;
    char *path;
    char *version;    /* never NULL */
    uint32_t workers; /* 0: auto */
    struct address *admin;
    char *control_socket;
    char *zone;
    bool watch;
    uint32_t drain_timeout;
    struct {
        enum log_level level;
        enum log_format format;
    } log;
    struct {
        uint32_t clients;
        size_t memory;
    } limits;
    struct config_pool *pools;
    size_t pool_count;
    struct config_strings warnings; /* "file:line:column: cause", for what is valid but unwise */
    struct arena arena;             /* private: owns all of the above but the layouts */
};

/* The words of a fleet file, by enum value. Each ends with NULL. */
extern const char *const config_algorithm_names[];
extern const char *const config_distribution_names[];
extern const char *const config_hash_names[];
extern const char *const config_mode_names[];

/* Returns one reference, or NULL with "file:line:column: cause" in `error`. Reads the secrets that it names.
 */
struct config *config_load(const char *path, struct text *error);

/* As config_load, for tools that only place keys: secrets in files and variables are left unread. */
struct config *config_load_without_secrets(const char *path, struct text *error);

/* As config_load_without_secrets, from memory. `path` names the text in messages and anchors relative paths.
 */
struct config *config_parse(const char *path, struct span written, struct text *error);

/* The declaration that covers a command which is not built in, or NULL. A family's name is like "json.*". */
const struct command *config_declared_command(const struct config_pool *pool, struct span name);

/* The database on the nodes that holds a client's. */
static inline uint32_t config_stored_database(const struct config_pool *pool, uint32_t database)
{
    return pool->database ? pool->database : database;
}

/* The built-in commands, followed by the pool's declared ones. */
size_t config_command_count(const struct config_pool *pool);
const struct command *config_command_at(const struct config_pool *pool, size_t index);

/* NULL if the pool has no such user. */
const struct config_user *config_user_named(const struct config_pool *pool, struct span name);

/* `user` is one of the pool's; `command` is built in or declared. */
bool config_user_may_run(const struct config_pool *pool, const struct config_user *user,
                         const struct command *command);

bool config_node_has_labels(const struct config_node *node, const struct config_strings *labels);

/* The release functions accept NULL. */
struct config *config_retain(struct config *config);
void config_release(struct config *config);

struct config_layout *config_layout_retain(struct config_layout *layout);
void config_layout_release(struct config_layout *layout);

/* A layout as text with no secrets in it, and back. Parsing validates as strictly as loading a file does. */
void config_layout_format(const struct config_layout *layout, struct text *out);
struct config_layout *config_layout_parse(struct span written, struct text *error);
