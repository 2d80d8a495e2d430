// SPDX-License-Identifier: GPL-2.0-only

#include "run/spawner.h"

#include "base/file.h"
#include "base/message.h"
#include "host/libexec.h"
#include "isolation/link/settings.h"
#include "policy/resolve/decide.h"
#include "spawner/protocol.h"
#include <sched.h>
#include <signal.h>

/* Under a lower limit on processes, the spawner would take a place that the command needs. */
#define MIN_PIDS 32

#define CLONE_STACK (64 << 10)

int spawner_find(struct spawner *spawner, bool is_isolated)
{
	const char *name = is_isolated ? SHIM_PROGRAM : SPAWNER_PROGRAM;
	int r = libexec_path(name, &spawner->path);

	return r < 0 ? log_error(r, "cannot find %s from /proc/self/exe: %m", name) : 0;
}

int spawner_prepare(struct spawner *spawner, const struct plan *plan, bool required)
{
	uint64_t pids = plan->policy->limits.pids;
	int ends[2];

	if (required && access(spawner->path, X_OK) < 0)
		return log_error(errno, "cannot use %s, which is part of cordon: %m",
		                 spawner->path);
	if (!decide_file(&plan->ruleset, spawner->path, false).allowed)
		return required ? log_error(EACCES,
		                            "the policy denies %s, which starts the commands; "
		                            "exempt it with --except",
		                            spawner->path)
		                : 0;
	if (!required && pids && pids < MIN_PIDS)
		return 0;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	spawner->socket = ends[0];
	spawner->child_socket = ends[1];
	/* The sandbox can take the spawner's end. This way it can queue no descriptor here. */
	return shutdown(spawner->socket, SHUT_RD) < 0 ? log_error(errno, "cannot make a socket: %m")
	                                              : 0;
}

int spawner_open(const struct spawner *spawner)
{
	int fd = spawner->child_socket < 0 ? -1 : open(spawner->path, O_PATH | O_CLOEXEC);

	return fd < 0 ? last_error() : fd;
}

/* The exec leaves behind the copy of `run`'s memory, with its secrets and its whole environment. */
int spawner_become(const struct spawner *spawner, int program, char **environment)
{
	if (program < 0)
		return program;
	if (dup2(spawner->child_socket, SPAWNER_SOCKET) >= 0)
		fexecve(program, (char *[]){SPAWNER_PROGRAM, NULL}, environment);
	return last_error();
}

struct sibling {
	const struct spawner *spawner;
	int program;
	char **environment;
};

static int sibling_main(void *context)
{
	const struct sibling *sibling = context;

	/* The spawner must not hold the command's streams open, even for a moment. */
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	spawner_become(sibling->spawner, sibling->program, sibling->environment);
	return EXIT_CORDON;
}

void spawner_start_beside(const struct spawner *spawner, int program, char **environment)
{
	struct sibling sibling = {
		.spawner = spawner, .program = program, .environment = environment};
	_cleanup_free_ char *stack = NULL;

	if (program < 0)
		return;
	stack = must(malloc(CLONE_STACK));
	/*
	 * CLONE_VFORK waits until the sibling has let go of this memory. Before that, no code of
	 * the sandbox's must run, as it could read the memory there.
	 */
	clone(sibling_main, stack + CLONE_STACK, CLONE_PARENT | CLONE_VM | CLONE_VFORK | SIGCHLD,
	      &sibling);
}

int spawner_connect(const struct spawner *spawner)
{
	_cleanup_close_ int theirs = -EBADF, ours = -EBADF;
	int ends[2], r;

	if (spawner->socket < 0)
		return log_error(EOPNOTSUPP,
		                 "this run cannot be entered, as its policy denies %s or allows "
		                 "fewer than %d processes",
		                 spawner->path, MIN_PIDS);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	ours = ends[0];
	theirs = ends[1];
	r = message_send(spawner->socket, "", 1, &theirs, 1, MSG_DONTWAIT);
	if (r < 0)
		return log_error(r,
		                 "the sandbox's " SPAWNER_PROGRAM " %s, so nothing can be started",
		                 r == -EAGAIN ? "does not answer" : "has ended");
	return TAKE_FD(ours);
}

void spawner_stop(const struct spawner *spawner)
{
	shutdown(spawner->socket, SHUT_RDWR);
}

void spawner_clear(struct spawner *spawner)
{
	free(TAKE_PTR(spawner->path));
	closep(&spawner->socket);
	closep(&spawner->child_socket);
}
