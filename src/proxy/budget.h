/* Keeps the buffers of all workers together under limits.memory, by slowing clients before closing any:
 *
 *   over 1/2   each client's window shrinks to about one request
 *   over 3/4   no client's input buffer grows, except that they take turns at the last quarter
 *   over all   a reply of many parts is dropped, and the clients that hold the most are closed
 *
 * Each worker calls for itself. */
#pragma once

#include "base/core.h"

#include <stdbool.h>
#include <stdint.h>

#define BUDGET_WINDOW (4 * MIB)

/* Closing a client that holds less would free too little to matter. */
#define BUDGET_LEAST_VICTIM (128 * KIB)

#define BUDGET_REPLY_ERROR "ERR the command ran, but its reply does not fit in limits.memory"

struct client;
struct worker;

struct budget {
    size_t window; /* the bytes that one client may have in flight, either way */
    size_t limit;
    size_t peak;           /* since the last sweep */
    size_t untrimmed_peak; /* since memory last went back to the system */
    bool starving;         /* some client's input waits for room */
    uint64_t jammed_since;
};

void budget_start(struct budget *budget);

/* Every turn, every tick, and about once a second. budget_sweep is true while it has to be called again. */
void budget_check(struct worker *worker);
void budget_wake_starved(struct worker *worker);
bool budget_sweep(struct worker *worker, bool quiet);

bool budget_has_room(const struct worker *worker, size_t size);

/* Before adding to a client's unread input. If false, it is marked as starved until there may be room. */
bool budget_allows_read(struct client *client);
