// SPDX-License-Identifier: GPL-2.0-only
/*
 * A process is moved by its number, and the kernel looks that up only after a long wait for a lock.
 * A client could let its launcher die meanwhile, and have a stranger moved in its place. But a
 * traced process keeps its number until the tracer lets go, dead or alive. The tracer is a thread,
 * whose end lets go without stopping anything.
 */

#include "lease/cgroup.h"

#include "base/file.h"
#include "base/process.h"
#include <pthread.h>
#include <sys/ptrace.h>

struct admission {
	int cgroup, pidfd;
	const uid_t *uid;
	const char *origin;
	int result;
};

static int check_and_move(const struct admission *admission, pid_t pid)
{
	_cleanup_free_ char *status = NULL, *cgroup = NULL, *number = xformat("%d", pid);
	_cleanup_free_ char *uids =
		xformat("%1$u\t%1$u\t%1$u\t%1$u\n", admission->uid ? *admission->uid : 0);
	int r = process_read(admission->pidfd, "status", &status)
	                ?: process_cgroup(admission->pidfd, &cgroup);

	if (r < 0)
		return log_error(r, "cannot look at the command's process: %m");
	if ((admission->uid && !startswith(field_of(status, "Uid:") ?: "", uids)) ||
	    number_of(status, "NoNewPrivs:") != 1 || number_of(status, "Threads:") != 1 ||
	    !streq(cgroup, admission->origin))
		return log_error(EPERM,
		                 "the command's process must be the caller's own, in its cgroup, "
		                 "with one thread and no_new_privs");
	r = file_write_at(admission->cgroup, CGROUP_LEAF "/cgroup.procs", number);
	return r < 0 ? log_error(r, "cannot enter the sandbox's cgroup: %m") : 0;
}

static void *admit_while_tracing(void *context)
{
	struct admission *admission = context;
	pid_t pid = process_id(admission->pidfd);

	if (pid < 0 || ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0)
		admission->result = log_error(
			pid < 0 ? pid : errno,
			"cannot hold the command's process still: %m; without root, "
			"`run` works neither under a tracer nor with kernel.yama.ptrace_scope=3");
	else
		admission->result = check_and_move(admission, pid);
	return NULL;
}

int cgroup_admit(int cgroup, int pidfd, const uid_t *uid, const char *origin)
{
	struct admission admission = {cgroup, pidfd, uid, origin};
	pthread_t tracer;
	int r;

	if (!uid)
		return check_and_move(&admission, process_id(pidfd));
	r = pthread_create(&tracer, NULL, admit_while_tracing, &admission);
	if (r)
		return log_error(r, "cannot start a thread: %m");
	pthread_join(tracer, NULL);
	return admission.result;
}
