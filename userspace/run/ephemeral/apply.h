/* SPDX-License-Identifier: GPL-2.0-only */
/* Carries an ephemeral sandbox's changes to the host. These functions log their failures. */
#pragma once

#include "run/ephemeral/changes.h"

/* Finds the changes, and makes all of them or none. With `force`, the sandbox wins each conflict.
 */
int changes_apply(struct changes *changes, bool force);

/* Undoes a call of that whose process was killed, unless it had made all changes. */
int changes_recover(struct changes *changes);
