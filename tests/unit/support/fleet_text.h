/* Fleet files written inside a test. */
#pragma once

#include "config/config.h"

/* Each starts a file whose last line is open for more. In POOL, what follows is on line 5, column 5. */
#define POOL_WITHOUT_NODES "pools:\n  main:\n    listen: 127.0.0.1:6380\n    "
#define POOL POOL_WITHOUT_NODES "nodes: [{name: a, address: 127.0.0.1:7001, labels: [eu]}]\n    "

/* Loads the text as /etc/fleet.yaml, or fails the test with the loader's message. */
struct config *fleet_text_load(const char *written);

/* Fails the test unless the loader refuses the text with a message that holds `expected`. */
void fleet_text_expect_error(const char *written, const char *expected);
