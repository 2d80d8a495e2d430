/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The shim's server starts the runtime, and joins the socket on which `run` would reach a spawner
 * to the spawner on the other kernel.
 */
#pragma once

/*
 * Runs until that kernel has ended, and returns the process's exit status. Closes `ready` once
 * commands can be started, or first writes a negative errno there. Logs its failures.
 */
int server_main(int ready);
