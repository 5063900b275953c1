/* Says what a new plan changes, for the operator. Pure; any thread. */
#pragma once

#include "fleet/plan.h"

/* Appends one line with no secret in it. With no `previous`, it says what the plan serves. */
void changes_describe(const struct plan *previous, const struct plan *plan, struct text *out);
