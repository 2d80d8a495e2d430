/* SPDX-License-Identifier: GPL-2.0-only */
/* Compares two policies as they are written, whatever the order and the origin of their values. */
#pragma once

#include "policy/model/policy.h"

/* Appends "- KEY: VALUE" for each value that has gone and "+ KEY: VALUE" for each new one, sorted.
 */
void policy_difference(const struct policy *before, const struct policy *after, strings *out);
