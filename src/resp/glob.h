/* Redis's glob patterns, as in KEYS and PSUBSCRIBE: * ? [a-z] [^a] and backslash escapes. Pure. */
#pragma once

#include "base/span.h"

/* Takes time at most in proportion to the product of the two lengths, and no memory.
 * As in Redis, no pattern but the empty one matches an empty subject: KEYS and SCAN treat "*" apart. */
bool glob_matches(struct span pattern, struct span subject);
