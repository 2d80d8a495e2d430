// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/private_git.h"

#include "base/file.h"
#include "host/git_program.h"
#include "run/ephemeral/layers.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define MAX_MESSAGES (1 << 20)
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

char *private_git_path(const struct private_git *git, const char *name)
{
	return path_join(git->directory, name);
}

static int write_file(const struct private_git *git, const char *name, const char *text)
{
	_cleanup_free_ char *path = private_git_path(git, name), *directory = path_parent(path);
	int r = directories_make(directory);

	return r < 0 ? r : file_replace(path, text, strlen(text));
}

int private_git_new_objects(struct private_git *git, const struct plan *plan, const char *name)
{
	_cleanup_free_ char *file = xformat("%s/info/alternates", name),
			    *text = xformat("%s/objects\n", plan->scope.git);
	int r = write_file(git, file, text);

	git->objects = name;
	return r < 0 ? log_error(r, "cannot write in %s: %m", git->directory) : 0;
}

/* A shallow history ends at the commits in `shallow`, and a split index has a shared part. */
static int link_files(const struct private_git *git, const char *from, const char *prefix)
{
	_cleanup_close_ int directory = open(from, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(strings_clear) strings names = {};
	int r = directory < 0 ? last_error() : directory_list(directory, &names);

	if (r < 0)
		return r;
	for_each(name, &names) {
		_cleanup_free_ char *target = path_join(from, *name),
				    *link = private_git_path(git, *name);

		if (startswith(*name, prefix) && symlink(target, link) < 0)
			return last_error();
	}
	return 0;
}

static int lay_out(const struct private_git *git, const struct plan *plan, const char *own)
{
	const char *const files[][2] = {
		{"HEAD", "ref: refs/heads/none\n"},
		{"refs/.keep", ""},
		{"config", git->id_length == SHA1_DIGITS
	                           ? "[core]\nbare = true\n"
	                           : "[core]\nbare = true\nrepositoryformatversion = 1\n"
	                             "[extensions]\nobjectformat = sha256\n"},
	};
	int r;

	for (size_t i = 0; i < ELEMENTS(files); i++) {
		r = write_file(git, files[i][0], files[i][1]);
		if (r < 0)
			return r;
	}
	r = link_files(git, plan->scope.git, "shallow");
	return r < 0 ? r : link_files(git, own, "sharedindex.");
}

int private_git_open(struct private_git *git, const struct plan *plan, const char *id,
                     const char *own)
{
	/* Every sandbox is denied the directories with this prefix, but for its own TMPDIR. */
	_cleanup_free_ char *directory = xformat(TMPDIR_PREFIX "%s-git-XXXXXX", id);
	int r;

	git->home = plan->scope.home;
	git->id_length = git_uses_sha256(plan->scope.git) ? SHA256_DIGITS : SHA1_DIGITS;
	git->program = git_find_trusted(plan);
	if (!git->program)
		return log_error(ENOENT,
		                 "this takes a git that no sandbox can change; install one");
	if (!mkdtemp(directory))
		return log_error(errno, "cannot make %s: %m", directory);
	git->directory = TAKE_PTR(directory);
	r = lay_out(git, plan, own);
	if (r < 0)
		return log_error(r, "cannot make a repository in %s: %m", git->directory);
	return private_git_new_objects(git, plan, "objects");
}

static _Noreturn void execute(const struct private_git *git, const struct git_call *call,
                              const int streams[3])
{
	VEC(const char *) arguments = {};
	strings environment = {};
	sigset_t none;

	vec_push(&arguments, git->program);
	for (const char *const *argument = call->arguments; *argument; argument++)
		vec_push(&arguments, *argument);
	vec_push(&arguments, NULL);
	vec_push(&environment, xformat("GIT_DIR=%s", git->directory));
	vec_push(&environment, xformat("GIT_OBJECT_DIRECTORY=%s/%s", git->directory, git->objects));
	vec_push(&environment,
	         xformat("GIT_INDEX_FILE=%s/%s", git->directory, call->index ?: "index"));
	variable_set(&environment, "GIT_CONFIG_NOSYSTEM", "1");
	if (call->with_user_config) {
		variable_set(&environment, "HOME", git->home);
		variable_set(&environment, "XDG_CONFIG_HOME", getenv("XDG_CONFIG_HOME"));
	}
	vec_push(&environment, NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (dup2(streams[0], 0) >= 0 && dup2(streams[1], 1) >= 0 && dup2(streams[2], 2) >= 0 &&
	    chdir(git->directory) == 0)
		execve(git->program, (char **)arguments.items, environment.items);
	_exit(EXIT_CANNOT_RUN);
}

static int log_failure(const struct git_call *call, int messages)
{
	_cleanup_free_ char *text = NULL;

	if (lseek(messages, 0, SEEK_SET) < 0 || fd_read(messages, MAX_MESSAGES, &text, NULL) < 0)
		text = xstrdup("");
	return log_error(EBADMSG, "git %s has failed: %.*s", call->arguments[0],
	                 (int)strcspn(text, "\n"), text);
}

int private_git_output(const struct private_git *git, const struct git_call *call)
{
	const char *text = call->input ?: "";
	_cleanup_close_ int input = memfd_with(text, call->input_size ?: strlen(text));
	_cleanup_close_ int output = memfd_with("", 0), messages = memfd_with("", 0);
	pid_t pid = input < 0 || output < 0 || messages < 0 ? -1 : fork();
	int status;

	if (!pid)
		execute(git, call,
		        (int[]){call->input_fd > 0 ? call->input_fd : input, output, messages});
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || lseek(output, 0, SEEK_SET) < 0)
		return log_error(errno, "cannot run git: %m");
	if (call->may_say_no && status == W_EXITCODE(1, 0))
		return -ENODATA;
	return status ? log_failure(call, messages) : TAKE_FD(output);
}

int private_git_run(const struct private_git *git, const struct git_call *call)
{
	_cleanup_close_ int output = private_git_output(git, call);

	return output < 0 ? output : 0;
}

int private_git_read(const struct private_git *git, const struct git_call *call, char **ret,
                     size_t *ret_size)
{
	_cleanup_close_ int output = private_git_output(git, call);
	int r;

	if (output < 0)
		return output;
	r = fd_read(output, SIZE_MAX / 2, ret, ret_size);
	return r < 0 ? log_error(r, "cannot read git's output: %m") : 0;
}

void private_git_clear(struct private_git *git)
{
	if (git->directory)
		tree_remove(git->directory);
	free(git->directory);
	free(git->program);
	*git = (struct private_git){};
}
