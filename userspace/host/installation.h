/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cordon's own files run outside every sandbox, so none may change them. A user can unpack them
 * anywhere, also in the project.
 */
#pragma once

#include "policy/resolve/ruleset.h"

/* Adds the rules that protect cordon's programs and libraries, and the link that it was run by. */
void installation_protect(struct policy *policy);

/* Fails where such rules are not enough. Logs the remedy. */
int installation_check(const struct ruleset *rules);
