/* Private to src/resp: reads a command typed as a line of text, with Redis's quoting rules. */
#pragma once

#include "base/text.h"

#define INLINE_LINE_LIMIT (64 * KIB)

/* Replaces `frame` with the request that `line` (no LF, at most INLINE_LINE_LIMIT bytes) stands for.
 * Returns NULL, or what is wrong with the line. */
const char *inline_encode(struct span line, struct text *frame, size_t *argc);
