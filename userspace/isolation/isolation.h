/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * With --isolation, another kernel answers the command's system calls. That kernel runs inside an
 * ordinary sandbox, so no policy is translated: the programs that reach the host's files and
 * network for it are confined, and so is whoever breaks out of it.
 *
 *     run --- cordon-shim === the link === cordon-init --- the spawner --- commands
 *              |    in the sandbox       |     on the other kernel
 *              +--- runsc or QEMU -------+
 *
 * This part runs in `run`, outside the sandbox. It finds the programs, and tells the shim what to
 * start. These functions log their failures.
 */
#pragma once

#include "host/plan.h"

/* The isolation of one run: what its shim is started with. */
struct isolation {
	const struct isolation_runtime *runtime; /* NULL for the host's kernel */
	char *program, *init;       /* the paths of runsc or QEMU, and of cordon-init */
	strings readable, writable; /* what those need, whatever the policy says */
	const char *warning;        /* for the user, or NULL */
	strings settings;
	int settings_fd;
	int memory, state; /* of a saved guest, or negative */
};

#define ISOLATION_NONE                                                                             \
	{                                                                                          \
		.settings_fd = -EBADF, .memory = -EBADF, .state = -EBADF                           \
	}

/* The program that runs the other kernel. */
struct isolation_runtime {
	const char *program; /* is looked for in PATH */
	const char *advice;  /* what to install */
	bool needs_mounts;   /* the sandbox must be able to make namespaces and mounts */
	const char *const *kernel_files; /* that it reads in /proc and /sys, up to a NULL */

	/* Adds to isolation->readable and isolation->writable. May be NULL. */
	void (*add_paths)(struct isolation *isolation, const struct user *user);

	/* Adds the runtime's command line to isolation->settings, with all else that it needs. */
	int (*prepare)(struct isolation *isolation, const struct plan *plan, const char *tmpdir);
};

/* Does nothing unless the policy asks for isolation. Comes before the policy is compiled. */
int isolation_find(struct isolation *isolation, const struct plan *plan, bool can_mount);

/* Takes the compiled plan. The first start of a microVM boots a guest here, and saves it. */
int isolation_prepare(struct isolation *isolation, const struct plan *plan, const char *tmpdir,
                      const char *control_socket);

/*
 * In the confined child: executes the shim, with the two sockets that link/settings.h describes.
 * `arguments` is NULL for a lasting sandbox. Returns only on failure, and does not log.
 */
int isolation_exec_shim(const struct isolation *isolation, int program, int spawner, int caller,
                        char *const *arguments, char **environment);

/* Fails if a sandbox could have changed a file or tree on which the isolation depends. */
int isolation_check_trusted(const struct plan *plan, const char *path);

void isolation_clear(struct isolation *isolation);
