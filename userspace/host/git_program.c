// SPDX-License-Identifier: GPL-2.0-only

#include "host/git_program.h"

#include "base/file.h"
#include "base/text.h"
#include "host/trusted_path.h"
#include <dirent.h>
#include <sha1.h>
#include <sha2.h>
#include <sys/stat.h>

#define SYSTEM_PATH "/usr/bin:/usr/local/bin:/bin"
#define GIT_SECONDS 10
#define MAX_ARGUMENTS 16
#define MAX_OUTPUT (1 << 30)
#define MAX_CONFIG_SIZE (16 << 20)
#define FORMAT_1 "[core]\nrepositoryformatversion = 1\n[extensions]\n"

static bool is_exposed(const struct plan *plan, const char *program, const char *real)
{
	_cleanup_free_ char *libraries = path_absolute(real, "../../lib"), *error = NULL;
	_cleanup_(ruleset_clear) struct ruleset rules = {};

	return ruleset_compile(&plan->written, &plan->scope, NULL, &rules, &error) < 0 ||
	       any_sandbox_can_change(&rules, program) || any_sandbox_can_change(&rules, libraries);
}

char *git_find_trusted(const struct plan *plan)
{
	_cleanup_free_ char *search = xformat(SYSTEM_PATH ":%s", getenv("PATH") ?: "");
	char *rest = search;

	for (const char *directory; (directory = strsep(&rest, ":"));) {
		_cleanup_free_ char *program = path_absolute(directory, "git");
		_cleanup_free_ char *real = realpath(program, NULL);

		if (directory[0] != '/' || !real || access(real, X_OK) < 0)
			continue;
		if (plan->user.uid != 0 && only_root_can_change(program) &&
		    only_root_can_change(real))
			return TAKE_PTR(program);
		if (!is_exposed(plan, program, real))
			return TAKE_PTR(program);
	}
	return NULL;
}

bool git_uses_sha256(const char *git)
{
	_cleanup_free_ char *path = xformat("%s/config", git), *config = NULL;

	return file_read_regular(AT_FDCWD, path, MAX_CONFIG_SIZE, &config, NULL) >= 0 &&
	       strcasestr(config, "objectformat = sha256");
}

void git_object_id(bool sha256, const char *type, const char *bytes, size_t size,
                   char ret[OBJECT_ID_SIZE])
{
	_cleanup_free_ char *header = xformat("%s %zu", type, size);
	SHA1_CTX sha1;
	SHA2_CTX sha2;

	if (sha256) {
		SHA256Init(&sha2);
		SHA256Update(&sha2, (const uint8_t *)header, strlen(header) + 1);
		SHA256Update(&sha2, (const uint8_t *)bytes, size);
		SHA256End(&sha2, ret);
	} else {
		SHA1Init(&sha1);
		SHA1Update(&sha1, (const uint8_t *)header, strlen(header) + 1);
		SHA1Update(&sha1, (const uint8_t *)bytes, size);
		SHA1End(&sha1, ret);
	}
}

bool git_crlf_blob_id(bool sha256, const char *bytes, size_t size, char ret[OBJECT_ID_SIZE])
{
	_cleanup_free_ char *stored = xcalloc(size + 1, 1);
	size_t length = 0;

	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '\n' && (!i || bytes[i - 1] != '\r'))
			return false;
		length -= bytes[i] == '\n';
		stored[length++] = bytes[i];
	}
	if (length < size)
		git_object_id(sha256, "blob", stored, length, ret);
	return length < size;
}

char *git_skipped_file_note(const char *path)
{
	_cleanup_free_ char *word = text_shell_word(path);

	return xformat("left %s as it was, and told git to skip it. To take git's version once you "
	               "have read it: git update-index --no-skip-worktree %s && rm -f %s && git "
	               "checkout %s",
	               path, word, word, word);
}

bool git_uses_reftable(const char *git)
{
	_cleanup_free_ char *path = xformat("%s/reftable/tables.list", git);

	return access(path, F_OK) == 0;
}

static int write_file(const struct isolated_git *git, const char *name, const char *bytes,
                      size_t size)
{
	_cleanup_free_ char *path = xformat("%s/%s", git->directory, name);

	return file_replace(path, bytes, size);
}

static int make_repository(const struct isolated_git *git, bool sha256)
{
	static const char head[] = "ref: refs/heads/none\n";
	static const char config[] = FORMAT_1 "objectformat = sha256\n";
	_cleanup_free_ char *refs = xformat("%s/refs", git->directory);
	int r = write_file(git, "HEAD", head, strlen(head));

	if (r < 0)
		return r;
	if (mkdir(refs, 0700) < 0)
		return last_error();
	return sha256 ? write_file(git, "config", config, strlen(config)) : 0;
}

int isolated_git_open(const struct plan *plan, const struct repository *repository,
                      struct isolated_git *ret)
{
	_cleanup_(isolated_git_clear) struct isolated_git git = {.plan = plan,
	                                                         .program = git_find_trusted(plan)};
	/* Inside another sandbox, only that one's TMPDIR can be written. */
	const char *outer = getenv("CORDON_SANDBOX") ? getenv("TMPDIR") : NULL;
	_cleanup_free_ char *directory =
		outer ? xformat("%s/git-XXXXXX", outer) : xstrdup(TMPDIR_PREFIX "git-XXXXXX");
	int r;

	if (!git.program)
		return -ENOPKG;
	if (!mkdtemp(directory))
		return last_error();
	git.directory = TAKE_PTR(directory);
	r = make_repository(&git, repository && git_uses_sha256(repository->git));
	if (r < 0)
		return r;
	vec_push(&git.environment, xstrdup("GIT_CONFIG_NOSYSTEM=1"));
	vec_push(&git.environment, xstrdup("GIT_CONFIG_GLOBAL=/dev/null"));
	vec_push(&git.environment, xformat("GIT_DIR=%s", git.directory));
	vec_push(&git.environment,
	         xformat("GIT_OBJECT_DIRECTORY=%s/%s", repository ? repository->git : git.directory,
	                 repository ? "objects" : "refs"));
	vec_push(&git.environment, NULL);
	*ret = TAKE_AS(git, (struct isolated_git){});
	return 0;
}

void isolated_git_clear(struct isolated_git *git)
{
	if (git->directory)
		tree_remove(git->directory);
	free(git->directory);
	free(git->program);
	strings_clear(&git->environment);
}

int isolated_git_set_index(const struct isolated_git *git, const char *own, const char *bytes,
                           size_t size)
{
	_cleanup_(closedirp) DIR *directory = opendir(own);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		_cleanup_free_ char *shared = NULL;
		size_t shared_size;

		if (startswith(entry->d_name, "sharedindex.") &&
		    file_read_regular(dirfd(directory), entry->d_name, MAX_OUTPUT, &shared,
		                      &shared_size) >= 0)
			write_file(git, entry->d_name, shared, shared_size);
	}
	return write_file(git, "index", bytes, size);
}

int isolated_git_set_reftable(const struct isolated_git *git, const struct repository *repository,
                              const char *directory)
{
	_cleanup_free_ char *tables = xformat("%s/reftable", directory),
			    *link = xformat("%s/reftable", git->directory);
	_cleanup_free_ char *config = xformat(FORMAT_1 "refstorage = reftable\nobjectformat = %s\n",
	                                      git_uses_sha256(repository->git) ? "sha256" : "sha1");

	if (symlink(tables, link) < 0)
		return last_error();
	return write_file(git, "config", config, strlen(config));
}

struct git_job {
	const struct isolated_git *git;
	const char *const *arguments;
	int input, output;
};

static int prepare(void *context)
{
	const struct git_job *job = context;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(GIT_SECONDS);
	if (setsid() < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    dup2(job->input, STDIN_FILENO) < 0 || dup2(job->output, STDOUT_FILENO) < 0 ||
	    chdir(job->git->directory) < 0)
		return last_error();
	return 0;
}

static int execute(void *context)
{
	const struct git_job *job = context;
	const char *arguments[MAX_ARGUMENTS] = {job->git->program};

	for (size_t i = 0; job->arguments[i]; i++) {
		assert(i + 2 < MAX_ARGUMENTS);
		arguments[i + 1] = job->arguments[i];
	}
	execve(arguments[0], (char **)arguments, job->git->environment.items);
	return last_error();
}

int isolated_git_start(const struct isolated_git *git, const char *const *arguments, int input,
                       int output, struct user_child *ret)
{
	struct git_job job = {.git = git, .arguments = arguments, .input = input, .output = output};
	int r;

	*ret = (struct user_child){
		.user = &git->plan->user, .prepare = prepare, .work = execute, .context = &job};
	r = user_child_start(ret);
	ret->context = NULL;
	return r;
}

int isolated_git_run(const struct isolated_git *git, const char *const *arguments,
                     const char *input, size_t input_size, char **ret, size_t *ret_size)
{
	_cleanup_close_ int in = memfd_with(input, input_size), out = memfd_with("", 0);
	struct user_child child;
	int r;

	if (in < 0 || out < 0)
		return in < 0 ? in : out;
	r = isolated_git_start(git, arguments, in, out, &child);
	if (r < 0)
		return r;
	r = user_child_wait(&child);
	if (r)
		return r < 0 ? r : -EBADMSG;
	if (!ret)
		return 0;
	return lseek(out, 0, SEEK_SET) < 0 ? last_error() : fd_read(out, MAX_OUTPUT, ret, ret_size);
}
