/* The reply framer and the value reader. The first byte chooses the size of the pieces. */
#include "../unit/support/frame_properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        check_reply_framing((struct span){(const char *)data + 1, size - 1}, 1U + data[0]);
    return 0;
}
