// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate gets a Landlock domain, and the command one that is nested in it. Landlock lets a
 * process trace only those in its own domain and in nested ones. So the gate can read the sandbox's
 * memory and nobody else's, and the sandbox can touch neither the gate nor the host.
 */

#include "backend/rootless/confine.h"

#include "backend/rootless/executable.h"
#include "base/file.h"
#include "base/landlock.h"
#include "gate/filters.h"
#include "gate/protocol.h"
#include <fcntl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* From Linux 7.4: a call that a signal interrupts before the gate has it is always repeated. */
#define FILTER_FLAG_RESTART_BEFORE_RECV (1 << 6)

/* A grant can widen what the gate writes, and Landlock can never be widened, so it restricts
 * little. */
static int restrict_gate(void)
{
	struct landlock_rights handled = {
		.fs = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
	              LANDLOCK_ACCESS_FS_REFER,
		.scoped = landlock_known_rights(landlock_abi()).scoped & LANDLOCK_SCOPE_SIGNAL,
	};
	_cleanup_close_ int ruleset = landlock_create(&handled);
	int r = ruleset < 0 ? ruleset : landlock_allow_path(ruleset, "/", LANDLOCK_ACCESS_FS_REFER);

	return r < 0 ? r : landlock_restrict(ruleset);
}

static int restrict_command(const struct ruleset *rules)
{
	struct landlock_rights handled = landlock_known_rights(landlock_abi());
	_cleanup_close_ int ruleset = landlock_create(&handled);
	int r = ruleset < 0 ? ruleset : allow_execution(ruleset, rules);

	return r < 0 ? r : landlock_restrict(ruleset);
}

/*
 * The gate counts processes only now and then, so this stops a fork bomb meanwhile. The kernel
 * counts all the user's threads against it, and the host has at least as many.
 */
static void limit_forks(uint64_t pids)
{
	_cleanup_free_ char *loadavg = file_first_line("/proc/loadavg");
	const char *threads = loadavg ? strchr(loadavg, '/') : NULL;
	struct rlimit limit;

	if (!pids || !threads || getrlimit(RLIMIT_NPROC, &limit) < 0)
		return;
	limit.rlim_max = MIN(limit.rlim_max, pids + 2 * strtoull(threads + 1, NULL, 10));
	limit.rlim_cur = MIN(limit.rlim_cur, limit.rlim_max);
	setrlimit(RLIMIT_NPROC, &limit);
}

/* Returns the listener, or -1 with errno set. */
static int install_filter(const struct sock_fprog *filter)
{
	const int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
	                        flags | FILTER_FLAG_RESTART_BEFORE_RECV, filter);

	if (listener < 0 && errno == EINVAL)
		listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);
	return (int)listener;
}

static int confine_command(const struct ruleset *ruleset, int gate)
{
	_cleanup_close_ int listener = -EBADF;
	int r;

	limit_forks(ruleset->policy->limits.pids);
	r = restrict_command(ruleset);
	if (r < 0)
		return log_error(r, "cannot put the Landlock rules in force: %m");
	listener = install_filter(ruleset->policy->hide_metadata ? &metadata_hiding_filter
	                                                         : &sandbox_filter);
	if (listener < 0)
		return log_error(
			errno, "cannot install the seccomp filter: %m%s",
			errno == EBUSY
				? "; another program supervises this process by seccomp already"
				: "");
	/* sendmsg() would wait for the gate by now. So the gate is told the number, and fetches the
	 * file. */
	if (write(gate, &listener, sizeof(listener)) < 0 || read(gate, &r, sizeof(r)) != sizeof(r))
		return -ECHILD;
	return 0;
}

/*
 * The exec leaves behind all that this process knows as a copy of `run`, such as its environment.
 * The gate sets itself up while the command does.
 */
static _Noreturn void become_gate(pid_t command, int channel, int control, int program)
{
	_cleanup_free_ char *argument = xformat("%d", command);

	/* The numbers that the gate expects may be in use, so all three move out of the way. */
	channel = fcntl(channel, F_DUPFD_CLOEXEC, GATE_SECCOMP_FD + 1);
	control = fcntl(control, F_DUPFD_CLOEXEC, GATE_SECCOMP_FD + 1);
	program = fcntl(program, F_DUPFD_CLOEXEC, GATE_SECCOMP_FD + 1);
	if (dup2(control, GATE_CONTROL_FD) >= 0 && dup2(channel, GATE_SECCOMP_FD) >= 0)
		fexecve(program, (char *[]){GATE_PROGRAM, argument, NULL}, (char *[]){NULL});
	log_message(errno, "cannot start " GATE_PROGRAM ": %m");
	kill(command, SIGKILL);
	_exit(EXIT_CORDON);
}

int confine_and_start_gate(const struct ruleset *ruleset, int control, int program)
{
	int channel[2], r = restrict_gate();
	pid_t command;

	if (r < 0)
		return log_error(r, "cannot put the gate under Landlock: %m");
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
		return log_error(errno, "cannot prepare the gate: %m");
	command = fork();
	if (command < 0)
		return log_error(errno, "cannot fork: %m");
	close(channel[command == 0]);
	if (command)
		become_gate(command, channel[1], control, program);
	close(control);
	close(program);
	/* A change of user has made this process undumpable, and the gate must be able to look into
	 * it. */
	r = prctl(PR_SET_DUMPABLE, 1) < 0 ? log_error(errno, "cannot become dumpable: %m")
	                                  : confine_command(ruleset, channel[0]);
	close(channel[0]);
	return r;
}
