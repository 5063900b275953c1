/* A listening socket. Counted references let one socket serve many snapshots; the last closes it. One thread
 * opens; any may retain and release. */
#pragma once

#include "base/address.h"
#include "base/text.h"

struct listener;

/* Binds and listens, or adopts a socket for that address that this process inherited or still has open. May
 * block to resolve a name. Returns one reference, or NULL with the cause in `error`. */
struct listener *listener_open(const struct address *address, struct text *error);
/* The same, for a unix socket that only this user can connect to. */
struct listener *listener_open_private(const struct address *address, struct text *error);

struct listener *listener_retain(struct listener *listener);
void listener_release(struct listener *listener);

/* Closes the socket while references remain, so that a stopping process refuses connections and does not
 * leave them queued. For the thread that accepts, once it has stopped polling for good. */
void listener_close_early(struct listener *listener);

const struct address *listener_address(const struct listener *listener);
int listener_fd(const struct listener *listener);

/* Any thread. A non-blocking socket with no-delay and keep-alive set, or a negated errno (-EAGAIN: none
 * waiting). */
int listener_accept(const struct listener *listener);

/* Passing sockets from process to process. Only the thread that opens listeners calls these. */

/* Offers an inherited descriptor to listener_open. One that is `managed` belongs to the service manager: it
 * stays open for later reloads, and its file is never removed. False if it is no listening stream socket. */
bool listener_inherit(int fd, bool managed);

/* After the first listeners are open. Closes the inherited ones that nothing asked for, unless managed. */
void listener_settle_inherited(void);

/* One reference to each open listener, in an array to free. */
struct listener **listener_retain_all(size_t *count);
bool listener_is_managed(const struct listener *listener);

/* Another process serves the open sockets now, so their files must outlive this one. */
void listener_disown_all(void);

/* Closes what only listener_inherit kept open. */
void listener_release_inherited(void);
