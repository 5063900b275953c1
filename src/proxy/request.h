/* One command of one client, from dispatch until its reply is queued for that client in order.
 *
 * A handler owns the request it is given, until it calls a function that finishes or parks it: now or later,
 * exactly once, and even if the client has closed. request->client stays valid for that long. */
#pragma once

#include "proxy/link.h"
#include "proxy/pool.h"

/* Sized so that a request fills the smallest blob. */
#define REQUEST_INLINE_SIZE 192

/* See deferral.h. */
enum deferral {
    DEFERRAL_NONE,
    DEFERRAL_DUE, /* its reply will be dropped */
    DEFERRAL_DONE,
};

struct request {
    struct call call; /* for a request that needs only one */
    struct request *next;
    struct client *client;
    const struct command *command; /* NULL for an unknown one */
    struct view *view;             /* NULL while parked, and after request_leave_view */
    struct bytes bytes;            /* the command; once finished, the reply that waits its turn */
    struct hot_writes *writes;     /* what it may be changing, in a pool that copies hot keys; else NULL */
    uint64_t started_at;
    struct link_kind kind; /* the client's protocol and database when it was sent */
    bool finished;
    bool alone;
    bool resumable;
    bool muted;
    bool inner;     /* see request_run_inner */
    bool committed; /* resumed even if its client has closed */
    uint8_t deferral;
    uint8_t cause;
    uint16_t passed; /* the gates that it need not pass again when resumed */
    char small[REQUEST_INLINE_SIZE];
};

/* A request's arguments. They point into request->bytes or the client's input: valid only during the handler.
 */
struct invocation {
    size_t argc;
    const struct span *argv;
    size_t key_count;
    const uint32_t *keys; /* positions in argv */
    size_t pattern_count;
    const uint32_t *patterns; /* SORT's, which name further keys */
    const char *key_error;    /* set where the keys cannot be told; then there are none */
};

typedef void command_handler(struct request *request, const struct invocation *invocation);

static inline struct span invocation_key(const struct invocation *invocation, size_t index)
{
    return invocation->argv[invocation->keys[index]];
}

/* Queues a new request behind the client's others, with its own copy of the frame. */
struct request *request_new(struct client *client, const struct command *command, struct bytes frame);

/* These finish it. The reply may be several values, or empty. */
void request_finish(struct request *request, struct bytes reply);
void request_relay(struct request *request, const struct reply *reply);
PRINTF_LIKE(3) void request_fail(struct request *request, enum error_cause cause, const char *format, ...);

static inline void request_reply(struct request *request, struct span reply)
{
    request_finish(request, bytes_of(reply));
}

void request_reply_integer(struct request *request, int64_t number);
void request_reply_bulk(struct request *request, struct span string);
void request_reply_verbatim(struct request *request, struct span plain_text);
void request_reply_null(struct request *request);

/* Finishes with an error frame for a command that never ran. Inside MULTI that spoils the transaction. */
void request_reject_with(struct request *request, enum error_cause cause, struct span error);
PRINTF_LIKE(3) void request_reject(struct request *request, enum error_cause cause, const char *format, ...);

/* The one ordering barrier, for any request that takes another way than the client's earlier ones.
 * Nothing more is dispatched for the client until this request finishes. Returns true if the earlier ones are
 * all answered. If not, it has parked the request, which is dispatched afresh once they are: so ask before
 * acting. */
bool request_run_alone(struct request *request);

/* Dispatches nothing more for the client until this request finishes. */
void request_hold_client(struct request *request);

/* Parking keeps a request's place and holds the client's later commands, but lets go of its view. After
 * request_resume it is dispatched afresh, under the view of that time, once the earlier ones are answered. */
void request_park(struct request *request);
void request_resume(struct request *request);

/* Parks a request that runs alone, and dispatches a command ahead of it as if the client had sent that. The
 * reply goes to outer->call.on_reply, which must resume the outer request. Both become committed. */
void request_run_inner(struct request *outer, const struct command *command, struct bytes frame);

/* Parks and resumes a request that has its view. If that is still the pool's by then, it skips these gates.
 */
void request_resume_past(struct request *request, unsigned gates);

/* For a request that no longer depends on where keys live, and may last. */
void request_leave_view(struct request *request);
