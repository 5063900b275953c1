/* A listening socket. Counted references (atomic) let one socket serve many snapshots; the last closes it. */
#pragma once

#include "base/address.h"
#include "base/text.h"

struct listener;

/* Binds and listens, or adopts a socket for that address that this process inherited. May block to resolve a
 * name. Returns one reference, or NULL with the cause in `error`. */
struct listener *listener_open(const struct address *address, struct text *error);
struct listener *listener_retain(struct listener *listener);
void listener_release(struct listener *listener);

const struct address *listener_address(const struct listener *listener);
int listener_fd(const struct listener *listener);

/* Any thread. A non-blocking socket with no-delay and keep-alive set, or a negated errno (-EAGAIN: none
 * waiting). */
int listener_accept(const struct listener *listener);
