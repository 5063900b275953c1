#include "base/mailbox.h"

#include "base/core.h"

#include <stdbool.h>

static bool deliver_waiting(struct mailbox *mailbox)
{
    uv_mutex_lock(&mailbox->lock);
    struct letter *letter = mailbox->first;
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    uv_mutex_unlock(&mailbox->lock);

    bool any = letter != NULL;
    while (letter) {
        struct letter *next = letter->next;
        letter->deliver(letter);
        letter = next;
    }
    return any;
}

static void on_wake(uv_async_t *wake)
{
    deliver_waiting(CONTAINER_OF(wake, struct mailbox, wake));
}

void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop)
{
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    REQUIRE(uv_mutex_init(&mailbox->lock) == 0);
    REQUIRE(uv_async_init(loop, &mailbox->wake, on_wake) == 0);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter, void (*deliver)(struct letter *letter))
{
    *letter = (struct letter){.deliver = deliver};
    uv_mutex_lock(&mailbox->lock);
    *mailbox->end = letter;
    mailbox->end = &letter->next;
    /* Under the lock, because this letter may be the one that closes the mailbox. */
    uv_async_send(&mailbox->wake);
    uv_mutex_unlock(&mailbox->lock);
}

static void on_closed(uv_handle_t *wake)
{
    uv_mutex_destroy(&CONTAINER_OF(wake, struct mailbox, wake)->lock);
}

void mailbox_close(struct mailbox *mailbox)
{
    while (deliver_waiting(mailbox))
        continue;
    uv_close((uv_handle_t *)&mailbox->wake, on_closed);
}
