/* Replacing this process with the binary now on disk. The listening sockets stay open throughout, so no
 * connection is refused. Control thread only.
 *
 *     predecessor                                   successor
 *     starts it with a channel and the listeners -> loads the fleet file, and accepts
 *                                                <- writes one byte
 *     names it to the service manager
 *     closes the channel, and drains             -> is in charge
 *
 * The two are different versions, so this exchange and RINGWAY_HANDOVER must keep their form. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct upgrade;

/* Starts `ringway serve fleet_path`. on_done gets the successor's process id once it serves, or 0 after a
 * failure that has been logged; then the upgrade is gone. NULL, also logged, when nothing could be started.
 */
struct upgrade *upgrade_begin(uv_loop_t *loop, const char *fleet_path,
                              void (*on_done)(void *context, int successor), void *context);

/* Stops the successor too. on_done does not run. */
void upgrade_cancel(struct upgrade *upgrade);

/* Offers a predecessor's sockets to listener_open. Returns the channel to it, or -1 when there is none. */
int upgrade_inherit_sockets(void);

/* Says that this process serves. The channel becomes readable once it is in charge. */
void upgrade_report_ready(int channel);
