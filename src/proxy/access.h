/* What a user may do: commands, key prefixes and channel prefixes. */
#pragma once

#include "proxy/client.h"

bool access_is_restricted(const struct config_user *user);

bool access_allows_subscription(const struct client *client, struct span name, bool is_pattern);

/* For whatever names keys to a client: false for the proxies' records, and for keys outside the user's
 * prefixes. */
bool access_shows_key(const struct client *client, struct span key);

/* A quick test of a whole reply: true only if access_shows_key holds for every key in it. */
bool access_shows_all_within(const struct client *client, struct span keys);
