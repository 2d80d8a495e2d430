/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a process on the other kernel what the shim has on the host's. These log their failures. */
#pragma once

#include "base/util.h"

/* In a microVM: becomes the user, unless SET_ROOT is given. */
int user_enter_microvm(const strings *settings);

/* In gVisor, which shows the user as root: gets the user's own ids back. */
int user_enter_gvisor(const strings *settings);

/* Takes the limits, the environment and the working directory. */
int user_take_surroundings(const strings *settings);
