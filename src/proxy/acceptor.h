/* Accepts connections on the first worker, and gives each to the worker with the fewest clients. */
#pragma once

struct acceptor;
struct worker;

struct acceptor *acceptor_new(struct worker *worker);

/* Follows the listeners of the worker's snapshot. */
void acceptor_apply(struct acceptor *acceptor);

/* Frees it, later in the loop. */
void acceptor_close(struct acceptor *acceptor);
