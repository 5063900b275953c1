/* An intrusive circular list. A head and its members share one type; it owns nothing. One thread at a time.
 */
#pragma once

#include "base/core.h"

#include <stdbool.h>

struct list {
    struct list *next;
    struct list *previous;
};

/* Visits each member. The body may remove the current one, and no other. */
#define LIST_EACH(item, head)                                                                                \
    for (struct list * (item) = (head)->next, *item##_after = (item)->next; (item) != (head);                \
         (item) = item##_after, item##_after = (item)->next)

static inline void list_init(struct list *list)
{
    list->next = list;
    list->previous = list;
}

/* True for a head with no members, and for a member that is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *item)
{
    item->next = head;
    item->previous = head->previous;
    head->previous->next = item;
    head->previous = item;
}

/* Harmless on a member that is in no list. */
static inline void list_remove(struct list *item)
{
    item->previous->next = item->next;
    item->next->previous = item->previous;
    list_init(item);
}

/* Removes and returns the first member, or NULL. */
static inline struct list *list_take(struct list *head)
{
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->previous = head;
    list_init(first);
    return first;
}

/* Moves every member of `from` to `into`, which need not be initialised. */
static inline void list_take_all(struct list *into, struct list *from)
{
    list_append(from, into);
    list_remove(from);
}
