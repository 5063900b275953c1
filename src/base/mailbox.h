/* Runs a function on another thread's loop. Letters arrive in the order posted. */
#pragma once

#include <uv.h>

/* Embed one in the data to hand over. The receiver owns that data from the moment it is posted. */
struct letter {
    struct letter *next;
    void (*deliver)(struct letter *letter);
};

struct mailbox {
    uv_async_t wake;
    uv_mutex_t lock;
    struct letter *first;
    struct letter **end;
};

/* The loop's thread, or any thread before the loop runs. An open mailbox keeps its loop alive. */
void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop);

/* Any thread, while the mailbox is open. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter, void (*deliver)(struct letter *letter));

/* The loop's thread, once no other can post. Delivers what is left; the memory must outlive the loop's run.
 */
void mailbox_close(struct mailbox *mailbox);
