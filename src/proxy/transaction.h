/* What other features need of transactions.
 *
 * Inside MULTI a command passes the gates before GATE_MULTI and is then queued: it reaches no later gate and
 * no node. At EXEC the keyed commands go out in stages, nearly always one, from transaction_stage.c. EXEC is
 * dispatched afresh, gates and all, before each stage. A command with no key becomes an inner request, which
 * passes the gates as any other does.
 *
 * client->transaction is set while a client is inside MULTI or watches keys. Its reads must then see the
 * primary's latest value. */
#pragma once

#include "proxy/request.h"

enum step_kind {
    STEP_KEYED,    /* to one node; a script with no key joins any part */
    STEP_SPLIT,    /* a piece for each node */
    STEP_SELECT,   /* to each part, and then as a local one */
    STEP_LOCAL,    /* by its usual handler, once its stage has committed */
    STEP_FENCE,    /* by its usual handler, between two stages; in the block if the pool has one node */
    STEP_ANSWERED, /* `frame` is its reply */
};

struct step_key {
    struct span name;
    uint32_t part;
};

/* One queued command. */
struct step {
    struct step *next;
    const struct command *command; /* NULL for a declared one */
    struct bytes frame;
    enum step_kind kind;
    uint8_t flags;     /* the command's */
    uint32_t database; /* as clients see it */
    uint32_t part;
    size_t key_count;
    struct step_key keys[];
};

/* For a gate: the steps that this request will send if it goes on, from `first` to before `end`. There are
 * none unless it is an EXEC. */
struct steps {
    struct step *first;
    struct step *end;
};
struct steps transaction_steps(const struct request *request);

/* The bytes held for the client's queued commands and watched keys. */
size_t transaction_size(const struct client *client);

/* The commands queued, or -1 outside MULTI. */
int64_t transaction_length(const struct client *client);

/* Rejects an EXEC and ends its transaction. `error` is an error frame that gives the cause. */
void transaction_abort(struct request *request, enum error_cause cause, struct span error);
