/* The read-only HTTP server on the `admin` address. It runs in the control thread's loop, and only there. */
#pragma once

#include "admin/door.h"
#include "admin/report.h"

struct http {
    struct door door;
    struct reporter *reporter;
    struct MHD_Daemon *daemon; /* NULL until a listener is first given */
    uv_poll_t poll;
    uv_timer_t timer;
    struct list connections; /* oldest first */
    size_t connection_count;
    struct list waiting; /* the connections that wait for `request` or the one after it */
    struct list served;
    struct report_request request;
};

void http_open(struct http *http, struct reporter *reporter);

/* After reporter_close. */
void http_close(struct http *http);

/* As door_use. Requests under way are still answered. */
void http_use(struct http *http, struct listener *listener);

/* Whether any connection is open. Each closes once its one answer has been sent in full. */
bool http_owes_answers(const struct http *http);
