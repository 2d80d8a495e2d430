/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that cordon asks of the VMM, the program that runs a guest. qemu.c is the one implementation.
 * A guest has memory, a console, two serial ports to the shim, and a network card whose far side is
 * a network stack in the VMM's process. It needs no disk and no shared directory.
 */
#pragma once

#include "isolation/isolation.h"

#define VMM_PROGRAM "qemu-system-x86_64"
#define VMM_ADVICE                                                                                 \
	"--isolation microvm needs an x86-64 host, and QEMU 7.2 or later: the package "            \
	"qemu-system-x86"

struct machine {
	const char *program;
	uint64_t memory; /* in bytes */
	unsigned cpus;
	bool has_kvm;
};

/* A guest that waits for its settings. Both are memfds, and `memory` has the machine's size. */
struct saved_guest {
	int memory, state;
};

/* Returns a text that differs between machines which cannot restore each other's guests. */
char *vmm_describe(const struct machine *machine);

/* Boots a guest with no network, and saves it once init has booted. Logs its failures. */
int vmm_boot_and_save(const struct machine *machine, const char *kernel, int initramfs,
                      const struct saved_guest *guest);

/* Adds the settings with which the shim restores the guest at SHIM_MEMORY_FD and SHIM_STATE_FD. */
void vmm_add_restore(const struct machine *machine, strings *settings);
