/* SPDX-License-Identifier: GPL-2.0-only */
/* Fits a policy's credentials to this user, before the policy is compiled. */
#pragma once

#include "host/plan.h"

/*
 * Removes each optional credential that the user does not have, and denies the files of the rest.
 * Gives each credential the gateway that its variable names. Logs where a secret stays readable.
 */
void credentials_select(const struct plan *plan, struct policy *policy);
