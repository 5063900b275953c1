/* The request framer and the key finders. The first byte chooses the limits and the size of the pieces. */
#include "../unit/support/frame_properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct request_limits limits[] = {
        {.arguments = MIB, .bulk = 512 * MIB, .size = GIB},
        {.arguments = 3, .bulk = 12, .size = 40},
    };
    if (size > 0)
        check_request_framing((struct span){(const char *)data + 1, size - 1}, &limits[data[0] & 1],
                              1 + data[0] / 2U);
    return 0;
}
