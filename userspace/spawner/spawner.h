/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/*
 * Forks a monitor for each socket that arrives on SPAWNER_SOCKET, until the sender hangs up.
 * Returns the process's exit status.
 */
int spawner_main(void);
