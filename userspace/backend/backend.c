// SPDX-License-Identifier: GPL-2.0-only

#include "backend/backend.h"

#include "base/file.h"
#include "base/process.h"

static bool is_sandbox_cgroup(const char *path)
{
	const char *id = startswith(basename(path), "cordon-");

	return id && strlen(id) == ID_SIZE - 1;
}

/* A rootless sandbox and its gate have no_new_privs, and seccomp filters of their own. */
static bool has_more_filters(int pidfd, int self)
{
	_cleanup_free_ char *theirs = NULL, *ours = NULL;

	if (process_read(pidfd, "status", &theirs) < 0)
		return true;
	if (!number_of(theirs, "NoNewPrivs:"))
		return false;
	return process_read(self, "status", &ours) < 0 ||
	       number_of(theirs, "Seccomp_filters:") > number_of(ours, "Seccomp_filters:");
}

bool backend_sender_is_outside(const struct ancillary_data *message)
{
	_cleanup_close_ int self = process_open(getpid());
	_cleanup_free_ char *theirs = NULL, *ours = NULL;
	int r;

	if (!message->count || process_id(message->fds[0]) != message->sender.pid ||
	    has_more_filters(message->fds[0], self))
		return false;
	/* A host without cgroup v2 has no BPF sandbox. */
	r = process_cgroup(self, &ours);
	if (r < 0 || process_cgroup(message->fds[0], &theirs) < 0)
		return r == -ENODATA || r == -ENOENT;
	for (; !path_within(ours, theirs); replace(&theirs, path_parent(theirs)))
		if (is_sandbox_cgroup(theirs))
			return false;
	return true;
}

void backend_destroy(struct backend_sandbox *sandbox)
{
	sandbox->backend->destroy(sandbox);
	protected_files_clear(&sandbox->protect);
	for (size_t i = 0; i < ELEMENTS(sandbox->child_fds); i++)
		closep(&sandbox->child_fds[i]);
	closep(&sandbox->checked_socket);
	closep(&sandbox->command);
	free(sandbox->cgroup);
	free(sandbox);
}

void backend_report_limit(struct backend_sandbox *sandbox, const char *limit)
{
	sandbox->backend->emit(sandbox, (struct event){.op = OP_LIMIT,
	                                               .verdict = VERDICT_DENY,
	                                               .rule = BUILTIN_LIMIT,
	                                               .detail = limit});
}
