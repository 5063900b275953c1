/* Tells whether the stand-ins of an outage still have their hints. Each one's hints key holds a token that is
 * made anew if the key is lost, so the hints are whole if the token noted at the outage was there both before
 * and after they were read. Control thread only. */
#pragma once

#include "fleet/node.h"
#include "fleet/reply.h"

/* From best to worst. */
enum hints_verdict {
    HINTS_INTACT,
    HINTS_ON_THEIR_WAY, /* on a node that answers, but is loading or is being kept out for flapping */
    HINTS_OUT_OF_REACH,
    HINTS_LOST
};

struct tokens {
    struct notes before, after; /* each node that answered, as "name" and as "name\0token" */
    struct notes forgetful;     /* the names of the stand-ins found to have lost their hints */
};

/* Adds a node's reply to hints_ask_token to `before` or `after`. */
void tokens_note(struct notes *seen, const struct fleet_node *node, const redisReply *reply);

/* Judges the notes on a node's outage, and has any stand-in that is missing probed at once. */
enum hints_verdict tokens_judge(struct tokens *tokens, const struct fleet_node *node,
                                const struct notes *notes);

/* How many milliseconds the node's recovery may wait for a better verdict. */
uint64_t tokens_patience(const struct fleet_node *node, enum hints_verdict verdict);
