/* A pipelined RESP2 connection from the control thread to one Redis server or Sentinel. Only that thread may
 * use it. It never reconnects: after a failure, close it and open another.
 *
 * Every command's callback runs exactly once, in order, and never inside the call that sent it. Any callback
 * may send more commands or close the remote. */
#pragma once

#include "base/text.h"
#include "net/conn.h"

#include <hiredis/hiredis.h>

struct remote;

enum remote_fault {
    REMOTE_FINE,
    REMOTE_OUR_FAULT, /* out of descriptors or memory: says nothing about the server */
    REMOTE_BROKEN,    /* refused, reset, closed, or not speaking RESP */
    REMOTE_TIMED_OUT,
    REMOTE_REJECTED, /* it refused the password or the database */
};

/* `reply` lives until the callback returns. NULL means that the connection failed or was closed, and the
 * command may or may not have run. */
typedef void remote_callback(void *context, const redisReply *reply);

/* Everything is copied. Each pointer may be NULL. */
struct remote_options {
    const char *user;
    const char *password;
    uint32_t database;
    uint32_t timeout; /* milliseconds without progress, while connecting or awaiting a reply */

    /* Runs once, after the pending commands' callbacks, unless the remote has been closed by then. */
    void (*on_failed)(void *context);
    void (*on_message)(void *context, struct span channel, struct span message);
    void *context;
};

/* Never NULL: a failure is reported later. Commands wait until AUTH and SELECT have succeeded. */
struct remote *remote_open(uv_loop_t *loop, const struct endpoint *endpoint,
                           const struct remote_options *options);

/* Pending callbacks get NULL before this returns, and unsent commands are dropped. Accepts NULL. */
void remote_close(struct remote *remote);

/* Commands sent in one loop turn leave in one write. `on_reply` may be NULL. */
void remote_send(struct remote *remote, remote_callback *on_reply, void *context, size_t argc,
                 const struct span *argv);

/* The same with a hiredis format, in which %s and %b (pointer, size_t) each stay within one argument. */
void remote_command(struct remote *remote, remote_callback *on_reply, void *context, const char *format, ...);
void remote_vcommand(struct remote *remote, remote_callback *on_reply, void *context, const char *format,
                     va_list arguments);

/* From here on the server takes only PING and more subscriptions. Messages go to on_message. */
void remote_subscribe(struct remote *remote, remote_callback *on_reply, void *context, struct span channel);

void remote_set_timeout(struct remote *remote, uint32_t timeout);
enum remote_fault remote_fault(const struct remote *remote);

/* Why it failed, with no secret in it. */
const char *remote_error(const struct remote *remote);
