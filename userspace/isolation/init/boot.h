/* SPDX-License-Identifier: GPL-2.0-only */
/* The first steps of a microVM. The guest is saved after these, so none may depend on a sandbox. */
#pragma once

/* The serial ports to the shim, by their numbers. */
enum {
	PORT_LINK = 1,
	PORT_FILES,
};

/* Mounts /dev and /proc, loads the modules of the initramfs, and opens the ports. Logs its
 * failures. */
int boot(int *ret_link, int *ret_files);
