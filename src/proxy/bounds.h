/* Closes the clients that pass a limit of time or memory. The limits of one request are client.c's. */
#pragma once

#include <stdbool.h>

struct worker;

/* About once a second. True while some client could pass a limit with no further traffic. */
bool bounds_sweep(struct worker *worker);

/* Every turn. */
void bounds_check_memory(struct worker *worker);
