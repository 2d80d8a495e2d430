/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Implements --keep. An overlay lives as long as a descriptor of it is open. So after the sandbox
 * has ended, a process stays behind with those and the control socket, until `cordon stop`.
 */
#pragma once

#include "run/control_socket.h"

/*
 * Forks that process, which discards the changes when it ends. control->sandbox has been destroyed,
 * and `id` and `backend` are its id and its back end's name. Logs its failure.
 */
int keep_changes(struct control_socket *control, struct overlays *overlays, const char *id,
                 const char *backend);
