// SPDX-License-Identifier: GPL-2.0-only
/*
 * No process can make an execve() for another. So the gate checks the call and lets it continue,
 * and the caller could still swap the path. The check here gives the right errno and event. What
 * the kernel has really loaded is checked afterwards: see exec_watch.c.
 */

#include "gate/exec.h"

#include "gate/exec_watch.h"
#include "gate/file_rule.h"
#include "gate/interpreter.h"
#include "gate/report.h"
#include <fcntl.h>

static bool is_executable(const struct file *file)
{
	return file_type(file) == S_IFREG && (file->status.stx_mode & 0111);
}

/* The kernel opens a program's interpreters by itself, so they are checked with the program. */
static int check_interpreters(struct call *call, struct checked_exec *exec)
{
	for (size_t i = 0; i < MAX_INTERPRETERS && is_executable(&exec->files[i]); i++) {
		struct file *interpreter = &exec->files[i + 1];
		struct file_request request = {.file = interpreter, .access = ACCESS_READ};
		char path[PATH_MAX];
		int r, kind = interpreter_read(&exec->files[i], path, exec->known.headers[i]);

		if (kind < 0 || kind == INTERPRETER_NONE)
			return kind;
		r = resolve_file(call, AT_FDCWD, path, 0, interpreter);
		if (r < 0)
			return r;
		r = file_check(call, &request, OP_EXEC);
		if (r < 0 || kind == INTERPRETER_ELF)
			return r;
	}
	return 0;
}

static int check_program(struct call *call, int dirfd, uint64_t address, int flags,
                         struct checked_exec *exec)
{
	struct file_request request = {.file = &exec->files[0], .access = ACCESS_READ};
	char path[PATH_MAX];
	int r = call_read_string(call, address, path, sizeof(path));

	if (r < 0)
		return r;
	checked_exec_set_name(exec, dirfd, path);
	r = resolve_file(call, dirfd, path, flags, &exec->files[0]);
	if (r < 0)
		return r;
	r = file_check(call, &request, OP_EXEC);
	if (r < 0)
		return r;
	if (!is_executable(request.file))
		return file_type(request.file) == S_IFLNK ? -ELOOP : -EACCES;
	r = check_interpreters(call, exec);
	if (r < 0)
		return r;
	report(call, (struct event){.op = OP_EXEC,
	                            .verdict = VERDICT_ALLOW,
	                            .path = request.path,
	                            .detail = path});
	return 0;
}

long gate_execve(struct call *call, int dirfd, uint64_t path, uint64_t argv, int flags)
{
	_cleanup_(checked_exec_clear) struct checked_exec exec = CHECKED_EXEC_NONE;
	int r = check_program(call, dirfd, path, flags, &exec);

	if (r < 0)
		return r;
	/* In this mode any program may run. */
	if (gate.setup.mode == MODE_AUDIT)
		return CALL_CONTINUE;
	checked_exec_read_arguments(&exec, call, argv);
	return exec_watch(call, &exec);
}
