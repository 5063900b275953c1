/* Lets a procedure on the control thread ask many nodes at once and go on when all have answered:
 *
 *   round_ask(round, node, on_reply, "GET %s", key);   any number of times, from on_reply too
 *   round_then(round, next_step);
 *
 * Steps run from the loop, never inside a call here. After round_close nothing of the owner's is called. */
#pragma once

#include "fleet/node.h"

struct fleet;
struct round;

typedef void round_step(void *owner);

/* Only for a reply that came, and while the node exists. It may be an error. */
typedef void round_callback(void *owner, struct fleet_node *node, const redisReply *reply);

struct round *round_new(struct fleet *fleet, void *owner);
void round_close(struct round *round);

/* True for a node that is up and can be asked now. */
bool round_reaches(const struct fleet_node *node);

/* `on_reply` may be NULL. The format is remote_command's. */
void round_ask(struct round *round, struct fleet_node *node, round_callback *on_reply, const char *format,
               ...);
void round_send(struct round *round, struct fleet_node *node, round_callback *on_reply, size_t argc,
                const struct span *argv);

/* For something else that the next step must wait for. Call round_end_wait once for each, even after closing.
 */
struct round *round_begin_wait(struct round *round);
void round_end_wait(void *context);

/* Has the next step wait until every worker routes by what has been decided so far. */
void round_await_workers(struct round *round);

void round_then(struct round *round, round_step *next);

/* As round_then, but no sooner than `pause` milliseconds from now, unless round_hurry is or has been called.
 */
void round_rest(struct round *round, round_step *next, uint32_t pause);
void round_hurry(struct round *round);

/* Whether a node gave no reply or an error since the last call. */
bool round_take_failure(struct round *round);
