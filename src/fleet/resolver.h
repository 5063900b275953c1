/* Host names and their addresses. Each name has at most one look-up running, however many watch it, and a
 * slow one holds up no other. Control thread only. */
#pragma once

#include "base/list.h"
#include "base/mailbox.h"
#include "base/map.h"
#include "net/conn.h"

struct resolver {
    struct mailbox *control;
    uv_timer_t timer;
    struct map hosts;
    struct list waiting; /* hosts, until there is room among the recent */
    struct list recent;  /* hosts whose look-up began a moment ago, oldest first */
};

/* Embedded in whoever needs a name's addresses. */
struct host_watch {
    struct list link;
    struct host *host;
    uint16_t port;
    void (*on_looked_up)(struct host_watch *watch); /* after each look-up; may end no watch but its own */
};

void resolver_open(struct resolver *resolver, uv_loop_t *loop, struct mailbox *control);

/* Once every watch has ended. The memory must outlive the loop's run. */
void resolver_close(struct resolver *resolver);

void host_watch_begin(struct host_watch *watch, struct resolver *resolver, const struct address *address,
                      void (*on_looked_up)(struct host_watch *watch));
void host_watch_end(struct host_watch *watch);

/* Starts a look-up, unless one is running or the last ended under `max_age` milliseconds ago. */
void host_refresh(struct host_watch *watch, uint32_t max_age);

/* The addresses from the last look-up that succeeded. host_address fills in only the socket address. */
size_t host_address_count(const struct host_watch *watch);
void host_address(const struct host_watch *watch, size_t index, struct endpoint *endpoint);

/* Why the last look-up failed, or NULL. */
const char *host_error(const struct host_watch *watch);
