/* The service manager's side of starting and running: its sockets, and the messages it waits for. Without a
 * manager these do nothing. Control thread only. */
#pragma once

#include "base/core.h"

#include <stdint.h>

/* Offers the sockets of socket activation to listener_open. */
void notify_inherit_sockets(void);

/* Milliseconds within which the manager expects each WATCHDOG=1, or 0. */
uint64_t notify_watchdog_timeout(void);

/* Never waits: the next one will do. */
void notify_feed_watchdog(void);

/* Sends lines of NAME=value, waiting up to two seconds for a busy manager. */
PRINTF_LIKE(1) void notify_send(const char *format, ...);
