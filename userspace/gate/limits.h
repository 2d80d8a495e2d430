/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The limits on memory and processes. Without a cgroup the gate looks at the sandbox's processes
 * several times a second, so a limit can be passed for that long.
 */
#pragma once

/* Kills the largest process if the sandbox has too much memory, and the newest if it has too many.
 * With a cgroup, it only logs what the kernel has done. */
void limits_enforce(void);

/* Call this once the sandbox is empty. Logs the last limits that its cgroup has enforced. */
void limits_finish(void);
