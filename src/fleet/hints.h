/* The control thread's commands on a node's hints key, whose members docs/records.md describes. `holder` is
 * the node that is asked, and `home` names the node that was out. Each command is a question of the round, as
 * in round.h. Control thread only. */
#pragma once

#include "fleet/round.h"

/* The most that one command reads or deletes, so that no node is kept from its clients. */
#define HINTS_A_STEP 500

/* For `most`: no bound. */
#define HINTS_ALL (-1)

/* Sorts before every hint. */
#define HINTS_START SPAN("h")

enum note_kind {
    NOTE_CONNECTIONS = 'c',
    NOTE_STAND_IN = 's',
};

/* Replaces `note` with the start of one on an outage. */
void hints_begin_note(struct text *note, const char *home, enum note_kind kind);

/* Takes that start off the front of a note, and returns its kind: a note_kind, or any other byte. */
int hints_take_note_kind(struct span *note);

struct span hints_key(struct span hint);

/* Replaces `hint` with one that names a key and no home, which is all that hints_erase needs. */
void hints_name_key(struct text *hint, uint32_t database, struct span key);

/* A node that has restarted is not believed until a patrol has checked how much it lost. */
bool hints_are_kept_by(const struct fleet_node *holder);

/* Each reply is an array of members. */
void hints_ask_token(struct round *round, struct fleet_node *holder, round_callback *on_reply);
void hints_ask_notes(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                     const char *home);
void hints_ask(struct round *round, struct fleet_node *holder, round_callback *on_reply, const char *home,
               int most);

/* The next HINTS_A_STEP, whatever their home. */
void hints_ask_after(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                     struct span last);

/* Deletes the keys that the hints name from a node, and perhaps the hints. For no hints it sends nothing. */
void hints_erase(struct round *round, struct fleet_node *node, round_callback *on_reply,
                 const struct notes *hints, bool with_hints);

/* Marks an outage, with these notes on it. */
void hints_note_outage(struct round *round, struct fleet_node *holder, const char *home,
                       const struct notes *notes);

/* Removes the notes, and the outage's mark unless something newer remains. */
void hints_close_outage(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                        const char *home, const struct notes *notes);

/* Replaces the notes on an outage with one that has the home flushed before it serves again. */
void hints_note_loss(struct round *round, struct fleet_node *holder, const char *home);

/* Removes hints together with the copies that they name, but only beside that note, which makes them
 * needless. The reply is how many. */
void hints_discard(struct round *round, struct fleet_node *holder, round_callback *on_reply, const char *home,
                   int most);
