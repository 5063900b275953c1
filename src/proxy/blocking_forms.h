/* What each blocking command waits for, and how it is rewritten. Pure. */
#pragma once

#include "proxy/lookout.h"
#include "proxy/request.h"

struct blocking_form {
    enum awaited_type type;
    bool blocks;   /* false for XREAD and XREADGROUP with no BLOCK */
    bool pops;     /* it takes from the first of its keys that has something, so they may be on any nodes */
    bool is_valid; /* the timeout could be read */
    uint64_t timeout;    /* milliseconds; 0 is for ever */
    size_t awaited_keys; /* so many of its keys, from the first */
    struct span group;
};

struct blocking_form blocking_form_of(const struct command *command, const struct invocation *invocation);

/* A pop with only `count` of its keys. */
void blocking_put_pop(struct text *out, const struct invocation *invocation, size_t first, size_t count);

/* For each `$` of an XREAD in turn, the command that asks for its stream's last entry. Start with `*next` at
 * 0. False when there are no more. */
bool blocking_put_next_id_query(struct text *out, const struct invocation *invocation, size_t *next);

/* The XREAD with each `$` replaced, given the replies to those commands. */
void blocking_put_anchored(struct text *out, const struct invocation *invocation, struct span replies);

/* The command that undoes a pop, given its reply. Returns the key. */
struct span blocking_put_undo(struct text *out, const struct command *command,
                              const struct invocation *invocation, struct span reply);
