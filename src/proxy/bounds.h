/* Closes the clients that pass a limit of time, or leave too much unread. The limits of one request are
 * client.c's, and the limit on all clients together is budget.c's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct client;
struct worker;

/* A worker's share. */
struct bounds {
    uint32_t trials;   /* clients that have yet to show that they read; see bounds_note_flood */
    bool rest_link;    /* the link being read has just fed one of them, and should rest */
    bool keep_resting; /* for another tick */
};

/* About once a second. True while some client could pass a limit with no further traffic. */
bool bounds_sweep(struct worker *worker);

/* Every tick. */
void bounds_judge_trials(struct worker *worker);

/* A large reply has to be kept for the client. If it is over limits.client_output already, it must show at
 * once that it reads: a second of replies at a node's pace is gigabytes. */
void bounds_note_flood(struct client *client);
