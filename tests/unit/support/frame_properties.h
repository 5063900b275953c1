/* What must hold of the framers for any input at all. Shared by unit tests and fuzz targets; a breach aborts.
 */
#pragma once

#include "resp/frame.h"

/* Each frames the start of `input` whole, then fed `step` bytes at a time, and returns the verdict of both.
 */
enum frame_status check_request_framing(struct span input, const struct request_limits *limits, size_t step);
enum frame_status check_reply_framing(struct span input, size_t step);
