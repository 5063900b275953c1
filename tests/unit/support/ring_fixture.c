#include "ring_fixture.h"

#include <stdio.h>

struct ring_member *roster_members(void)
{
    static struct ring_member members[ROSTER_MOST];
    static char names[ROSTER_MOST][24];
    static struct address addresses[ROSTER_MOST];
    for (uint32_t i = 0; i < ROSTER_MOST; i++) {
        (void)snprintf(names[i], sizeof names[i], "cache-%02u", i + 1);
        addresses[i] = (struct address){"127.0.0.1", (uint16_t)(7001 + i)};
        members[i] = (struct ring_member){names[i], &addresses[i], RING_WEIGHT_UNIT, i};
    }
    return members;
}

struct span numbered_key(const char *prefix, unsigned number)
{
    static char keys[4][96];
    static unsigned turn;
    char *key = keys[turn++ % COUNT_OF(keys)];
    (void)snprintf(key, sizeof keys[0], "%s%u", prefix, number);
    return span_of(key);
}
