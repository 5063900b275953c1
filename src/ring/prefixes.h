/* Finds the longest of a set of prefixes that a key starts with, at a cost that follows the length of the
 * match and not the size of the set. Immutable once built, so any thread may read it. */
#pragma once

#include "base/span.h"

#define PREFIXES_NO_MATCH SIZE_MAX

struct prefixes;

/* Borrows the prefixes' bytes, but not the array. Returns NULL for an empty set. */
struct prefixes *prefixes_build(const struct span *prefixes, size_t count);
void prefixes_free(struct prefixes *set);

/* The match's position in the array that the set was built from, or PREFIXES_NO_MATCH. */
size_t prefixes_match(const struct prefixes *set, struct span key);
size_t prefixes_memory(const struct prefixes *set);
