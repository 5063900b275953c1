/* One Redis or Sentinel process, kept resolved and probed: a node's primary, a replica or a Sentinel. Its
 * address and credentials are fixed; timings and certificates follow its pool. Control thread only. */
#pragma once

#include "fleet/health.h"
#include "fleet/remote.h"
#include "fleet/resolver.h"

struct fleet_pool;

enum server_kind {
    SERVER_CONFIGURED, /* a node's own address, in whatever role */
    SERVER_ELECTED,    /* named by Sentinel, and unfit unless it agrees that it is a primary */
    SERVER_REPLICA,
    SERVER_SENTINEL,
};

#define SERVER_ID_SIZE 41

/* What INFO last said; empty where it said nothing. Replication is read only where something depends on it.
 */
struct server_facts {
    char version[24];
    char run_id[SERVER_ID_SIZE];
    char replication_id[SERVER_ID_SIZE];
    bool is_primary;
    bool is_linked; /* a replica that is connected to its primary */
    int64_t offset;
    uint64_t offset_read_at;
};

struct server_options {
    enum server_kind kind;
    const struct address *address;
    const char *user; /* copied; either may be NULL */
    const char *password;
    void (*on_probed)(void *context); /* after every probe; never inside a call to this module */
    void *context;
};

struct server {
    /* For anyone to read. */
    struct address address;
    struct health health;
    struct server_facts facts;
    struct text fault;    /* why the last failed probe failed */
    bool passed;          /* the last probe did */
    uint32_t incarnation; /* changes with the endpoint, and is never 0 or another server's */

    struct fleet_pool *pool;
    enum server_kind kind;
    char *user;
    char *password;
    void (*on_probed)(void *context);
    void (*on_broken)(void *context); /* the opener may set it: a connection ended, as it does in a restart */
    void *context;
    struct host_watch name;    /* unused for a literal address */
    struct endpoint proven;    /* where a probe last passed */
    struct endpoint candidate; /* where probes go */
    size_t addresses_tried;
    struct remote *remote;
    bool answered; /* on this remote */
    bool probing;
    uint64_t probed_at;
    uv_timer_t timer;
};

struct server *server_open(struct fleet_pool *pool, const struct server_options *options);

/* Accepts NULL. on_probed does not run again. */
void server_close(struct server *server);

/* Brings the next probe forward, and looks the name up again. Calling it often is harmless. */
void server_hurry(struct server *server);

static inline bool server_is_up(const struct server *server)
{
    return server && server->health.state == HEALTH_UP;
}

/* Where a probe last passed; its length is 0 before any has. It borrows the pool's TLS context. */
struct endpoint server_endpoint(const struct server *server);

/* The probes' own connection, lent for a few quick commands until the caller returns to the loop. NULL
 * unless the last probe passed on it. */
struct remote *server_remote(const struct server *server);

/* A connection of the caller's own, once a probe has passed. Credentials and database are filled in. */
struct remote *server_dial(const struct server *server, struct remote_options options);
