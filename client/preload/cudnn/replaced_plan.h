/* A replaced plan is an execution plan of the program's for which the preload runs another
 * candidate, such as a rewrite or one of our own kernels. cuDNN still has the plan itself, which
 * answers every other call and is what runs whenever the replacement cannot.
 *
 * The plan asks the program for the workspace that the replacement needs, so no scratch is taken.
 * The heuristics result owns the replacement, and all plans of one candidate share it. Any thread
 * may call these functions. */
#pragma once

#include "client/preload/cudnn/shadow.h"

/* Gives a finalized plan of the result's candidates its replacement, if the candidate has one. */
void replaced_plan_attach(struct shadow *plan, struct heuristics_result *result);

/* Says whether any plan has had a replacement. Until then, variant packs need no shadows. */
bool replaced_plan_any(void);

/* Raises the size that cuDNN has given for the plan's workspace to what its replacement needs. */
void replaced_plan_ask_for_workspace(struct shadow *plan, int64_t *bytes);

/* Returns false if cuDNN is to execute the plan. */
bool replaced_plan_run(const struct shadow *plan, cudnnHandle_t handle, descriptor pack_address);
