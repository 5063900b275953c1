/* A report as Prometheus metrics. Every label's values come from a fleet file or a fixed list, never from
 * clients. Control thread only. */
#pragma once

#include "admin/report.h"

void metrics_write(const struct report *report, struct text *document);
