/* The layout record that proxies read from the nodes. */
#include "layout_properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text error = {0};
    struct config_layout *layout = config_layout_parse((struct span){(const char *)data, size}, &error);
    if (layout) {
        check_round_trip(layout);
        config_layout_release(layout);
    } else {
        check_refusal(&error);
    }
    text_free(&error);
    return 0;
}
