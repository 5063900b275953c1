/* Reads the text of an INFO reply. Pure. Spans point into the text. */
#pragma once

#include "base/span.h"

/* The value on the line `name:value`; otherwise empty. */
struct span info_field(struct span text, const char *name);

struct info_database {
    int64_t number, keys, expires, average_ttl;
};

/* Takes lines off the front of `rest` up to the next one of the keyspace section. False at the end. */
bool info_next_database(struct span *rest, struct info_database *database);
