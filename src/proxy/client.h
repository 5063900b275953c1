/* One client connection: reads commands, lets a bounded number be in flight, and writes the replies in order.
 * Its memory lasts until its last request has finished, however early the socket closes. */
#pragma once

#include "proxy/request.h"

struct client {
    struct worker *worker;
    struct pool *pool;
    struct request *first; /* the requests not yet answered, in order */
    struct request *last;
    uint32_t in_flight;
    uint32_t holds; /* requests that run alone */
    size_t bytes_in_flight;
    size_t bytes_waiting;    /* of replies that wait for earlier ones */
    size_t reply_size;       /* a decaying maximum, which sets the window */
    uint64_t routed_by;      /* the generation of the view that its requests took */
    uint64_t answered_batch; /* when the latest answered request was read */
    unsigned gates;          /* those that its own state calls for, as in gate.h */
    struct link_kind kind;
    enum {
        CLIENT_OPEN,
        CLIENT_DRAINING, /* reads only the rest of a command or transaction */
        CLIENT_ENDED,    /* reads nothing more */
        CLIENT_CLOSED,
    } phase;
    enum {
        REPLIES_ON,
        REPLIES_OFF,
        REPLIES_SKIP_ONE
    } replies;
    struct output output;
    struct input input;
    struct request_framer framer;
    struct list to_serve;
    struct list in_corked;
    uint64_t active_at;
    uint64_t written_at;
    uint64_t written;
    const struct command *last_command;

    bool rejected; /* a command was rejected since this was last cleared */
    bool socket_closed;
    uint8_t close_reason;
    bool starved;  /* its input waits for room in the budget */
    bool favoured; /* its input may grow once into the budget's last quarter */
    enum {
        TRIAL_NONE,
        TRIAL_RUNNING,
        TRIAL_PASSED
    } trial; /* these five are bounds.c's */
    uint64_t trial_began_at;
    uint64_t trial_written;
    uint64_t unknown_since;
    uint64_t removed_since;
    void (*abandon_wait)(struct request *request);
    const struct config_user *user; /* in the current view's settings; NULL where none are defined */
    uint64_t id;
    uint64_t created_at;
    char *name;
    char *library_name;
    char *library_version;
    struct transaction *transaction;
    struct waiter *waiter;
    struct subscriber *subscriber;
    uint8_t mget_waits;     /* how often its current MGET has waited for a hot key's fill */
    uint32_t spilled_reads; /* in flight, and their keys' hot_stripe_bits */
    uint64_t spilled_stripes;
    struct list in_pool;
    struct conn conn;
};

struct client *client_after(struct worker *worker, struct client *client);

/* Every client of every pool, closed ones too. */
#define WORKER_EACH_CLIENT(name, worker)                                                                     \
    for (struct client * (name) = client_after(worker, NULL); (name); (name) = client_after(worker, name))

/* Takes over the socket. False if that failed. */
bool client_open(struct pool *pool, int fd);

/* Drops unsent replies and unread commands. Safe to call anywhere: the features hear of it later in the turn.
 */
void client_close(struct client *client, enum close_reason reason);

/* As client_close, but first sends an error, if no reply is due that it could be taken for. */
void client_dismiss(struct client *client, enum close_reason reason, const char *error);

/* Writes what the socket will take now. */
void client_flush(struct client *client);

/* Ignores further input, and closes once the requests so far are answered. */
void client_close_after_replies(struct client *client, enum close_reason reason);

/* Closes once everything that it has sent is answered. */
void client_drain(struct client *client, enum close_reason reason);

/* Sends a value that answers no request, behind the replies delivered so far. */
void client_push(struct client *client, struct bytes value);

/* Marks a request that runs alone as waiting for something that may never come. If the client leaves or must
 * drain, `abandon` is called once, and must see that the request finishes. NULL takes the mark off. */
void client_wait_openly(struct request *request, void (*abandon)(struct request *request));

static inline const char *client_user_name(const struct client *client)
{
    return client->user ? client->user->name : "default";
}

static inline size_t client_replies_held(const struct client *client)
{
    return client->output.length + client->bytes_waiting;
}

/* Whole commands wait, and as many bytes as it is allowed. */
bool client_input_is_full(const struct client *client);

/* The bytes held for it, in and out. */
size_t client_buffered(const struct client *client);

static inline void client_schedule(struct client *client)
{
    if (list_is_empty(&client->to_serve))
        list_append(&client->worker->clients_to_serve, &client->to_serve);
}

/* For request.c, as a request that ran alone finishes. */
void client_release(struct client *client, struct request *request);

/* For the worker. */
void clients_serve(struct worker *worker);
void clients_uncork(struct worker *worker);
