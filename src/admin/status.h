/* The daemon's state as JSON, for /status, the page and the command line. Control thread only. */
#pragma once

#include "admin/report.h"

#include <jansson.h>

enum status_audience {
    STATUS_FOR_ANYONE, /* over HTTP: has the ring's picture, and quotes no broken file and no key */
    STATUS_FOR_OWNER,
};

/* Each of these returns a new reference. */
json_t *status_of_daemon(const struct report *report, enum status_audience audience);

/* How a pool routes a key right now, and why. */
json_t *status_of_key(const struct fleet_pool *pool, struct span key);

/* For text from outside: as it is if it is UTF-8, and otherwise escaped. NULL gives null. These two need
 * no daemon. */
json_t *status_string(const char *string);

json_t *status_fingerprint(uint64_t fingerprint);

/* Appends the value, and takes over its reference. */
void status_write(json_t *value, struct text *document);
