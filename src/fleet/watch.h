/* Notices that a file is no longer the one that was loaded. It polls the path, because a notification stays
 * with the old file when a symbolic link on the way is swapped. Control thread only. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <uv.h>

struct watch {
    uv_timer_t timer;
    const char *path; /* borrowed */
    void (*on_changed)(struct watch *watch);
    struct stat loaded;
    struct stat seen;
};

/* Starts disabled. The memory must outlive the loop's run. */
void watch_open(struct watch *watch, uv_loop_t *loop, const char *path,
                void (*on_changed)(struct watch *watch));
void watch_close(struct watch *watch);
void watch_enable(struct watch *watch, bool enabled);

/* Call just before reading the file, so that an edit made during the read is noticed. */
void watch_note_loading(struct watch *watch);
