// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/job.h"

#include "audit/event.h"
#include "base/file.h"
#include "base/message.h"
#include "base/process.h"
#include "host/run_as_user.h"
#include "run/ephemeral/apply.h"
#include "run/ephemeral/report.h"
#include "run/ephemeral/snapshot.h"
#include <glob.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define FINISH_MS 50000

struct job {
	const struct jobs *jobs;
	const char *id, *name;
	json_t *request;
	int channel;
	int snapshots;
};

static bool has_flag(const struct job *job, const char *key)
{
	return json_is_true(json_object_get(job->request, key));
}

/* Paths are sent as hexadecimal digits, since they need not be UTF-8. */
static char *from_hex(const char *digits)
{
	char *bytes = xcalloc(strlen(digits) / 2 + 1, 1);

	for (size_t i = 0; i < strlen(digits) / 2; i++)
		bytes[i] = (char)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
	return bytes;
}

static int open_changes(const struct job *job, struct changes *changes)
{
	const struct scope *scope = &job->jobs->plan->scope;
	_cleanup_free_ char *here =
		from_hex(json_string_value(json_object_get(job->request, "directory")) ?: "");
	/* For a caller elsewhere, paths start where the patch's do. */
	const char *base = path_within(here, scope->root) ? here : scope->root;
	json_t *digits;
	size_t i;
	int r;

	*changes = (struct changes){
		.plan = job->jobs->plan, .overlays = job->jobs->overlays, .id = job->id};
	json_array_foreach(json_object_get(job->request, "paths"), i, digits) {
		_cleanup_free_ char *given = from_hex(json_string_value(digits) ?: "");
		const char *path = vec_push(&changes->selected, path_absolute(base, given));

		if (!path_within(path, scope->root))
			return log_error(EINVAL, "%s is not in the project, %s", given,
			                 scope->root);
	}
	r = baseline_open(&changes->baseline, job->jobs->overlays);
	return r < 0 ? log_error(r, "cannot read what was applied before: %m") : 0;
}

static void print_json(json_t *object)
{
	json_dumpf(object, stdout, JSON_ENSURE_ASCII);
	putchar('\n');
	json_decref(object);
}

static int diff(const struct job *job, struct changes *changes)
{
	int r = changes_find(changes);

	if (r < 0)
		return r;
	if (has_flag(job, "json")) {
		print_json(changes_json(changes));
		return 0;
	}
	changes_write_patch(changes, stdout);
	changes_log_commits(changes);
	changes_log_omissions(changes, false);
	changes_log_conflicts(changes);
	return 0;
}

static int apply(const struct job *job, struct changes *changes)
{
	int r = changes_apply(changes, has_flag(job, "force"));

	if (has_flag(job, "json")) {
		json_t *report = changes_json(changes);

		json_object_set_new(report, "applied", json_boolean(r >= 0));
		print_json(report);
	} else if (r >= 0) {
		changes_log_commits(changes);
		log_notice("applied %zu file%s and %zu commit%s", changes->files.count,
		           changes->files.count == 1 ? "" : "s", changes->commits.count,
		           changes->commits.count == 1 ? "" : "s");
	}
	return r;
}

static int snapshot(const struct job *job, struct changes *changes)
{
	_cleanup_free_ char *name = NULL;
	int r = snapshot_take(&changes->baseline, job->snapshots, &name);

	if (r < 0)
		return r;
	if (has_flag(job, "json"))
		print_json(must(json_pack("{ss}", "snapshot", name)));
	else
		puts(name);
	return 0;
}

static int restore(const struct job *job, struct changes *changes)
{
	return snapshot_restore(&changes->baseline, job->snapshots,
	                        json_string_value(json_object_get(job->request, "snapshot")) ?: "");
}

/* The kernel sends SIGIO when the caller hangs up. */
static void end_with_caller(int channel)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGIO);
	signal(SIGIO, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	fcntl(channel, F_SETOWN, getpid());
	fcntl(channel, F_SETFL, O_ASYNC);
}

static int work(void *context)
{
	static const struct {
		const char *name;
		int (*run)(const struct job *job, struct changes *changes);
	} table[] = {
		{"diff", diff}, {"apply", apply}, {"snapshot", snapshot}, {"restore", restore}};
	_cleanup_(changes_clear) struct changes changes = {};
	const struct job *job = context;
	int r;

	prctl(PR_SET_NAME, "cordon-worker");
	/* The others go on to their end without the caller, so that none is left half done. */
	if (streq(job->name, "diff"))
		end_with_caller(job->channel);
	r = open_changes(job, &changes);
	if (r < 0)
		return r;
	for (size_t i = 0; i < ELEMENTS(table); i++) {
		if (!streq(job->name, table[i].name))
			continue;
		r = table[i].run(job, &changes);
		return fflush(stdout) || ferror(stdout)
		               ? log_error(errno, "cannot keep the output: %m")
		               : r;
	}
	return log_error(EINVAL, "the sandbox's cordon has no command '%s'", job->name);
}

/* The lock on the baseline shows that no other job of this sandbox is using its private repository.
 */
static int clean_up_after_worker(void *context)
{
	_cleanup_(changes_clear) struct changes changes = {};
	const struct job *job = context;
	_cleanup_free_ char *pattern = xformat(TMPDIR_PREFIX "%s-git-*", job->id);
	int r = open_changes(job, &changes);
	glob_t found;

	if (r < 0)
		return r;
	if (glob(pattern, 0, NULL, &found) == 0) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			tree_remove(found.gl_pathv[i]);
		globfree(&found);
	}
	return streq(job->name, "apply") ? changes_recover(&changes) : 0;
}

/* The directory of the layers is root's, if root has started the sandbox. */
static int open_snapshots(const struct jobs *jobs)
{
	int layers = jobs->overlays->layers;

	if (mkdirat(layers, SNAPSHOTS, 0700) == 0 && !geteuid() &&
	    fchownat(layers, SNAPSHOTS, jobs->plan->user.uid, jobs->plan->user.gid, 0) < 0)
		return last_error();
	return file_openat2(layers, SNAPSHOTS, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static int run_job(struct job *job)
{
	const struct user *user = &job->jobs->plan->user;
	int r;

	if (streq(job->name, "snapshot") || streq(job->name, "restore")) {
		job->snapshots = open_snapshots(job->jobs);
		if (job->snapshots < 0)
			return log_error(job->snapshots, "cannot make room for snapshots: %m");
	}
	r = run_as_user(user, work, job);
	if (r != -EINTR)
		return r;
	if (run_as_user(user, clean_up_after_worker, job) >= 0 && streq(job->name, "apply"))
		return log_error(r, "the apply was killed, and has changed all or nothing; `cordon "
		                    "diff` tells which");
	return log_error(r, "the %s was killed", job->name);
}

static int job_main(struct job *job)
{
	int streams[2], status;

	log_capture(NULL);
	setsid();
	prctl(PR_SET_NAME, "cordon-job");
	if (overlays_close_other_fds(job->jobs->overlays, &job->channel, 1) < 0)
		return EXIT_FAILURE;
	for (int i = 0; i < 2; i++) {
		streams[i] = memfd_with("", 0);
		if (streams[i] < 0 || dup2(streams[i], STDOUT_FILENO + i) < 0)
			return EXIT_FAILURE;
	}
	status = run_job(job) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	message_send(job->channel, &status, sizeof(status), streams, ELEMENTS(streams), 0);
	return status;
}

static void reap(struct jobs *jobs)
{
	size_t kept = 0;

	for_each(pid, &jobs->running)
		if (waitpid(*pid, NULL, WNOHANG) == 0)
			jobs->running.items[kept++] = *pid;
	jobs->running.count = kept;
}

int job_start(struct jobs *jobs, const char *id, json_t *request)
{
	struct job job = {.jobs = jobs,
	                  .id = id,
	                  .name = json_string_value(json_object_get(request, "job")) ?: "",
	                  .request = request,
	                  .snapshots = -EBADF};
	_cleanup_close_ int ours = -EBADF;
	int ends[2];
	pid_t pid;

	if (!jobs->overlays->has_layers)
		return log_error(
			EOPNOTSUPP,
			"sandbox %s is not ephemeral, so its changes are on the host already", id);
	reap(jobs);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	ours = ends[0];
	job.channel = ends[1];
	pid = fork();
	if (!pid)
		_exit(job_main(&job));
	closep(&job.channel);
	if (pid < 0)
		return log_error(errno, "cannot fork: %m");
	vec_push(&jobs->running, pid);
	return TAKE_FD(ours);
}

void jobs_finish(struct jobs *jobs)
{
	uint64_t deadline = monotonic_now() + FINISH_MS;

	for_each(pid, &jobs->running) {
		_cleanup_close_ int pidfd = process_open(*pid);
		uint64_t now = monotonic_now();

		if (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1,
		         now < deadline ? (int)(deadline - now) : 0) == 0)
			kill(-*pid, SIGKILL);
		waitpid(*pid, NULL, 0);
	}
	free(jobs->running.items);
	*jobs = (struct jobs){.plan = jobs->plan, .overlays = jobs->overlays};
}
