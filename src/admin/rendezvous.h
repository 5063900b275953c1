/* Where a daemon and the command line meet, knowing only the fleet file's path. Nothing here reads the file,
 * so it may be broken or gone. Any thread; these block briefly.
 *
 * The socket is ringway-WRITTEN-RESOLVED-RANDOM.sock, in the first writable of /run/ringway, /tmp and
 * /dev/shm. WRITTEN hashes the absolute path as given, which no swap of a symbolic link changes. RESOLVED
 * hashes it with the directory resolved, so that other spellings find it. RANDOM leaves another user no name
 * to take first. */
#pragma once

#include "net/listener.h"

#include <glob.h>

/* Takes over a socket that this user has left or inherited for the path, or makes one. Returns as
 * listener_open does. */
struct listener *rendezvous_listen(const char *fleet_path, struct text *error);

/* Every file named for the path, whoever made it, live or not. Release with globfree. */
void rendezvous_search(const char *fleet_path, glob_t *found);
