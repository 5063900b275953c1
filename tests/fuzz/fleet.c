/* Fleet-file validation. Secrets are left unread, so that a made-up path opens no real file. */
#include "layout_properties.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("fleet", MFD_CLOEXEC);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);

    struct text error = {0};
    struct config *config = config_load_without_secrets(path, &error);
    if (config) {
        for (size_t i = 0; i < config->pool_count; i++)
            check_round_trip(config->pools[i].layout);
        config_release(config);
    } else {
        check_refusal(&error);
    }
    text_free(&error);
    close(file);
    return 0;
}
