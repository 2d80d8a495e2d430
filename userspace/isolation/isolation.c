// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/isolation.h"

#include "base/file.h"
#include "host/libexec.h"
#include "host/trusted_path.h"
#include "isolation/gvisor/gvisor.h"
#include "isolation/link/settings.h"
#include "isolation/microvm/microvm.h"

/* The runtime has threads of its own, and a kernel needs memory. */
#define MIN_PIDS 128
#define MIN_MEMORY (512 << 20)

static int check_policy(const struct policy *policy)
{
	const struct limits *limits = &policy->limits;

	if (policy->isolation != ISOLATION_MICROVM && policy->guest_root)
		return log_error(
			EINVAL,
			"--root needs a kernel of the sandbox's own; add --isolation microvm");
	if (policy->isolation == ISOLATION_HOST)
		return 0;
	if (limits->pids && limits->pids < MIN_PIDS)
		return log_error(EINVAL, "--isolation %s needs a limit of at least %d processes",
		                 isolation_names[policy->isolation], MIN_PIDS);
	if (limits->memory && limits->memory < MIN_MEMORY)
		return log_error(EINVAL, "--isolation %s needs a limit of at least %dM of memory",
		                 isolation_names[policy->isolation], MIN_MEMORY >> 20);
	return 0;
}

int isolation_find(struct isolation *isolation, const struct plan *plan, bool can_mount)
{
	const struct policy *policy = plan->policy;
	const char *name = isolation_names[policy->isolation];
	int r = check_policy(policy);

	if (r < 0 || policy->isolation == ISOLATION_HOST)
		return r;
	isolation->runtime =
		policy->isolation == ISOLATION_GVISOR ? &gvisor_runtime : &microvm_runtime;
	if (isolation->runtime->needs_mounts && !can_mount)
		return log_error(
			EOPNOTSUPP,
			"--isolation %s needs the bpf back end, since %s makes mounts and a "
			"rootless sandbox cannot; see `cordon doctor`, or use --isolation microvm",
			name, isolation->runtime->program);
	isolation->program = program_find(isolation->runtime->program);
	if (!isolation->program)
		return log_error(ENOENT, "%s is not in PATH; %s", isolation->runtime->program,
		                 isolation->runtime->advice);
	r = libexec_path(INIT_PROGRAM, &isolation->init);
	if (r < 0 || access(isolation->init, X_OK) < 0)
		return log_error(r ?: errno, "cannot use %s, which is part of cordon: %m",
		                 isolation->init ?: INIT_PROGRAM);
	vec_push(&isolation->readable, xstrdup(isolation->program));
	vec_push(&isolation->readable, xstrdup(isolation->init));
	for (const char *const *path = isolation->runtime->kernel_files; *path; path++)
		vec_push(&isolation->readable, xstrdup(*path));
	if (isolation->runtime->add_paths)
		isolation->runtime->add_paths(isolation, &plan->user);
	return 0;
}

static bool user_can_change(const struct user *user, const char *path)
{
	_cleanup_free_ char *real = realpath(path, NULL);
	bool is_safe;

	if (!user->uid || !real || user_access_begin(user) < 0)
		return true;
	is_safe = only_root_can_change(path) && only_root_can_change(real);
	user_access_end();
	return !is_safe;
}

int isolation_check_trusted(const struct plan *plan, const char *path)
{
	if (any_sandbox_can_change_tree(&plan->ruleset, path) && user_can_change(&plan->user, path))
		return log_error(EPERM,
		                 "a sandbox could change %s, so it cannot isolate one; move it out "
		                 "of the project and of all that is writable",
		                 path);
	return 0;
}

int isolation_prepare(struct isolation *isolation, const struct plan *plan, const char *tmpdir,
                      const char *control_socket)
{
	int r = isolation_check_trusted(plan, isolation->program);

	if (r >= 0)
		r = isolation->runtime->prepare(isolation, plan, tmpdir);
	if (r < 0)
		return r;
	settings_add(&isolation->settings, SET_ADVICE, "%s", isolation->runtime->advice);
	settings_add(&isolation->settings, SET_CONTROL_SOCKET, "%s", control_socket);
	settings_add(&isolation->settings, SET_PIDS, "%llu",
	             (unsigned long long)plan->policy->limits.pids);
	isolation->settings_fd = memfd_with("", 0);
	r = isolation->settings_fd < 0
	            ? isolation->settings_fd
	            : settings_write(&isolation->settings, isolation->settings_fd);
	if (r < 0 || lseek(isolation->settings_fd, 0, SEEK_SET) < 0)
		return log_error(r ?: errno, "cannot write the settings of " SHIM_PROGRAM ": %m");
	return 0;
}

int isolation_exec_shim(const struct isolation *isolation, int program, int spawner, int caller,
                        char *const *arguments, char **environment)
{
	int fds[SHIM_FDS_END] = {[SHIM_SPAWNER_FD] = spawner,
	                         [SHIM_CALLER_FD] = caller,
	                         [SHIM_SETTINGS_FD] = isolation->settings_fd,
	                         [SHIM_MEMORY_FD] = isolation->memory,
	                         [SHIM_STATE_FD] = isolation->state};
	VEC(char *) words = {};
	int r;

	/* The numbers that the shim expects may be in use, so all move out of the way first. */
	program = fcntl(program, F_DUPFD_CLOEXEC, SHIM_FDS_END);
	for (int number = SHIM_SPAWNER_FD; number < SHIM_FDS_END; number++)
		if (fds[number] >= 0 &&
		    (fds[number] = fcntl(fds[number], F_DUPFD_CLOEXEC, SHIM_FDS_END)) < 0)
			return last_error();
	for (int number = SHIM_SPAWNER_FD; number < SHIM_FDS_END; number++)
		if (fds[number] >= 0 && dup2(fds[number], number) < 0)
			return last_error();
	vec_push(&words, SHIM_PROGRAM);
	for (; arguments && *arguments; arguments++)
		vec_push(&words, *arguments);
	vec_push(&words, NULL);
	fexecve(program, words.items, environment);
	r = last_error();
	free(words.items);
	return r;
}

void isolation_clear(struct isolation *isolation)
{
	free(TAKE_PTR(isolation->program));
	free(TAKE_PTR(isolation->init));
	strings_clear(&isolation->readable);
	strings_clear(&isolation->writable);
	strings_clear(&isolation->settings);
	closep(&isolation->settings_fd);
	closep(&isolation->memory);
	closep(&isolation->state);
}
