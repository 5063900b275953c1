/* One pipelined connection to a node. Replies meet their calls by order alone, so a link that loses step, by
 * a timeout for instance, is never used again: it fails every call and closes.
 *
 * Each call gets exactly one on_reply, always from the loop and never from inside a function here. */
#pragma once

#include "net/input.h"
#include "net/output.h"
#include "proxy/stats.h"
#include "proxy/worker.h"
#include "resp/value.h"

struct link;
struct node;
struct pool;

struct reply {
    struct bytes bytes;       /* a whole value, borrowed; after a failure, an error that names the node */
    enum error_cause failure; /* CAUSE_NONE when the bytes are the node's own */
    bool unsent;              /* after a failure: the node cannot have run the command */
    struct node *node;
};

/* Embed one in whatever waits for the reply. It must live until on_reply. */
struct call {
    struct call *next;
    void (*on_reply)(struct call *call, const struct reply *reply);
    uint64_t end_position; /* in the link's stream */
    uint64_t sent_at;
};

enum link_role {
    LINK_TO_PRIMARY,
    LINK_TO_READER,
    LINK_URGENT, /* to the primary even while it is down, and in no database: for ending a script that hogs it
                  */
    LINK_ROLE_COUNT,
};

struct link_kind {
    uint32_t database; /* as clients see it */
    uint8_t protocol;
    uint8_t role;
};

struct link_borrower {
    /* A RESP3 push, or any value while no call waits. May be NULL. */
    void (*on_push)(struct link *link, struct bytes value);
    /* The link failed or was retired, and its calls have had their replies. It must not be used again. */
    void (*on_lost)(struct link *link);
};

struct link {
    struct output output;
    uint64_t written; /* bytes of calls, since it opened */
    struct call *first;
    struct call *last;
    struct list to_flush;
    struct worker *worker;
    struct node *node;

    enum {
        LINK_CONNECTING,
        LINK_GREETING,
        LINK_READY,
        LINK_DOOMED,
        LINK_CLOSED
    } state;
    struct link_kind kind;
    char push_type; /* the first byte of the values that go to on_push even while calls wait */
    bool has_socket;
    bool dedicated;
    bool retired;  /* it closes once its calls are answered; a borrower with a patient call should end that */
    bool patient;  /* set by a borrower: no request timeout */
    bool resting;  /* not read for now; see bounds_note_flood */
    bool skipping; /* the front of the reply being read has been dropped */
    uint64_t progress_at;
    struct input input;
    struct reply_framer framer;

    struct output greeting;
    unsigned greetings_left;
    unsigned optional_greeting; /* with so many left, an error does no harm */
    enum error_cause failure;
    struct text failure_reply;

    const struct link_borrower *borrower;
    void *context;   /* the borrower's */
    uint64_t serial; /* differs for each of a worker's links */
    struct list in_worker;
    struct list in_node;
    struct list in_spares;
    struct conn conn;
};

/* In RESP2 a subscribed connection sends its messages as arrays. */
#define LISTENING_PUSH_TYPE '*'

static inline bool link_is_listening(const struct link *link)
{
    return link->push_type == LISTENING_PUSH_TYPE;
}

static inline void link_schedule(struct link *link)
{
    if (list_is_empty(&link->to_flush))
        list_append(&link->worker->links_to_flush, &link->to_flush);
}

/* Queues a command or a piece of one. */
static inline void link_write(struct link *link, struct bytes bytes)
{
    output_append(&link->output, bytes);
    link_schedule(link);
}

/* Waits for the reply to the command just written. Set call->on_reply first. */
static inline void link_expect(struct link *link, struct call *call)
{
    call->next = NULL;
    call->end_position = link->written + link->output.length;
    call->sent_at = link->worker->now;
    *(link->first ? &link->last->next : &link->first) = call;
    link->last = call;
}

static inline void link_send(struct link *link, struct bytes command, struct call *call)
{
    link_write(link, command);
    link_expect(link, call);
}

/* Sends a command whose reply does not matter. */
void link_send_and_forget(struct link *link, struct bytes command);

/* For on_push: the value is the reply to the oldest call. */
void link_answer(struct link *link, struct bytes value);

/* For the command just written: if it gets an error, the link fails, and with it every later call. */
void link_expect_success(struct link *link, const char *why);

/* For a borrower: resets the connection. Waiting calls fail, and on_lost does not come. */
void link_close(struct link *link);

/* For node.c. */
struct link *link_open(struct node *node, struct link_kind kind);
void link_retire(struct link *link);
void link_doom(struct link *link, enum error_cause cause, const char *why);
void link_end_loan(struct link *link);

/* For the worker. links_check_timeouts tells whether any link still has something to time. */
void links_flush(struct worker *worker);
bool links_check_timeouts(struct worker *worker);
void links_fail_all(struct worker *worker, const char *why);
void links_fail_of_pool(struct pool *pool, const char *why);
