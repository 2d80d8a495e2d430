// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/admin.h"

#include "audit/problem.h"
#include "backend/bpf/daemon_client.h"
#include "backend/bpf/detach.h"
#include "backend/bpf/module.h"
#include "base/file.h"
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define STATUS_SECONDS 30

/* Takes the result of daemon_connect(). */
static bool is_absent(int daemon)
{
	return daemon == -ENOENT || daemon == -ECONNREFUSED;
}

int bpf_log_no_daemon(void)
{
	return log_daemon_unreachable(-ENOENT);
}

static int status_from_kernel(json_t **ret)
{
	const struct bpf_module *module;
	int r = bpf_module_load(&module);

	return r < 0 ? r : module->status(ret);
}

/* Adds the problems that are known without asking the daemon. `daemon` is why it gave no reply. */
static void add_problems(json_t *status, int daemon)
{
	_cleanup_free_ char *unapplied = NULL;
	char *rest, *line;

	if (!json_object_get(status, "problems"))
		json_object_set_new(status, "problems", must(json_array()));
	if (json_is_false(json_object_get(status, "enforcing")) &&
	    (daemon >= 0 || json_integer_value(json_object_get(status, "hooks"))))
		problem_add(
			status, PROBLEM_HOOKS,
			"some hooks are missing from the kernel; run `systemctl restart cordon`");
	if (daemon_is_unresponsive(daemon)) {
		json_object_set_new(status, "unresponsive", json_true());
		problem_add(status, PROBLEM_DAEMON, DAEMON_UNRESPONSIVE);
	} else if (daemon < 0 && json_array_size(json_object_get(status, "attached"))) {
		problem_add(status, PROBLEM_DAEMON,
		            "policies are attached, but without the daemon they have no proxy and "
		            "no log; "
		            "run `systemctl start cordon`");
	}
	/* A sandbox whose policy hides the file would have that refusal logged. */
	if (!getenv("CORDON_SANDBOX"))
		file_read_at(AT_FDCWD, UNAPPLIED_POLICIES, &unapplied);
	for (rest = unapplied; (line = strsep(&rest, "\n")) && rest;)
		problem_add(status, PROBLEM_POLICY, "%s", line);
}

int bpf_status(json_t **ret)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	int asked = daemon_exchange(daemon, STATUS_SECONDS, &(struct request){.verb = VERB_STATUS},
	                            &reply);
	json_t *status = NULL;
	int r = 0;

	if (asked >= 0)
		r = reply_check(&reply);
	else if (!is_absent(asked) && !daemon_is_unresponsive(asked))
		r = log_daemon_unreachable(asked);
	else if (geteuid() == 0)
		r = status_from_kernel(&status);
	else
		status = must(json_pack("{s[] s[]}", "sandboxes", "attached"));
	if (r < 0)
		return r;
	if (asked >= 0)
		status = must(json_loadfd(reply.fd, 0, NULL));
	json_object_set_new(status, "daemon", json_boolean(asked >= 0));
	add_problems(status, asked);
	*ret = status;
	return 0;
}

int bpf_stop(const char *id)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	struct request request = {.verb = VERB_STOP};
	const struct bpf_module *module;
	int r;

	snprintf(request.id, sizeof(request.id), "%s", id);
	if (!is_absent(daemon))
		return daemon_call(daemon, REPLY_SECONDS, &request, &reply);
	if (geteuid() != 0)
		return -ENOMEDIUM;
	r = bpf_module_load(&module);
	return r < 0 ? r : module->stop(request.id);
}

/* The daemon leaves a marker for most of what it attaches. */
static void warn_if_attached(void)
{
	_cleanup_(globfree) glob_t markers = {};

	if (glob(ATTACHED_UNITS "/*", GLOB_NOSORT, NULL, &markers) == 0)
		log_notice("warning: this leaves out the host's attached policies, which only a "
		           "running daemon of this release can tell");
}

static int ask_for_refusals(struct request *request, const int *fds, size_t count, json_t **ret)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	int r = daemon < 0 ? daemon : daemon_send(daemon, request, fds, count);

	if (r >= 0 || r == -EPIPE)
		r = daemon_await(daemon, STATUS_SECONDS, NULL, NULL, &reply);
	if (r == -EACCES)
		log_daemon_unreachable(r);
	/* An earlier release's daemon does not know the verb. */
	if (is_absent(r) || r == -EACCES || (r >= 0 && reply.message.error == -EBADMSG)) {
		warn_if_attached();
		*ret = NULL;
		return 0;
	}
	r = r < 0 ? log_daemon_unreachable(r) : reply_check(&reply);
	if (r < 0)
		return r;
	*ret = reply.fd < 0 ? NULL : must(json_loadfd(reply.fd, 0, NULL));
	return 0;
}

int bpf_explain(enum op op, const char *target, uid_t uid, json_t **ret)
{
	_cleanup_close_ int question = memfd_with(target, strlen(target));

	if (question < 0)
		return log_error(question, "cannot hand the question to the daemon: %m");
	return ask_for_refusals(&(struct request){.verb = VERB_EXPLAIN, .op = op, .uid = uid},
	                        &question, 1, ret);
}

int bpf_why(json_t **ret)
{
	return ask_for_refusals(&(struct request){.verb = VERB_WHY}, NULL, 0, ret);
}

/* A child writes the events into a pipe, as the daemon's child would. */
static int read_journal_directly(const struct request *request, journal_consumer_fn *consume,
                                 void *context)
{
	const struct bpf_module *module;
	int ends[2], status, r = bpf_module_load(&module);
	pid_t reader;

	if (r < 0)
		return r;
	reader = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (reader < 0)
		return log_error(errno, "cannot fork: %m");
	if (!reader)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
		      module->export_journal(must(fdopen(ends[1], "w")), request, 0, NULL) < 0);
	closep(&ends[1]);
	r = consume(ends[0], context);
	return waitpid(reader, &status, 0) < 0 || status ? -EIO : r;
}

int bpf_read_journal(const struct journal_filter *filter, journal_consumer_fn *consume,
                     void *context)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	struct request request = {
		.verb = VERB_LOG,
		.query = {.since = filter->since,
	                  .last = filter->last,
	                  .verdict = filter->verdict,
	                  .follow = filter->follow},
	};
	int r;

	snprintf(request.id, sizeof(request.id), "%s", filter->sandbox ?: "");
	if (is_absent(daemon) && geteuid() == 0)
		return read_journal_directly(&request, consume, context);
	r = daemon_call(daemon, REPLY_SECONDS, &request, &reply);
	if (r < 0)
		return r;
	r = consume(TAKE_FD(reply.fd), context);
	if (r < 0)
		return r;
	/* If the daemon could not read the journal, it has sent a second reply. */
	if (poll(&(struct pollfd){.fd = daemon, .events = POLLIN}, 1, 0) > 0 &&
	    daemon_await(daemon, REPLY_SECONDS, NULL, NULL, &reply) >= 0) {
		r = reply_check(&reply);
		if (r < 0)
			return r;
	}
	return filter->follow ? log_error(EPIPE, "the daemon has ended") : 0;
}

int bpf_reload(bool force)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	int r = daemon_call(daemon, 0, &(struct request){.verb = VERB_RELOAD, .force = force},
	                    &reply);

	if (r >= 0)
		reply_log(&reply);
	return r;
}

int bpf_check_reload(bool force, FILE *out)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	_cleanup_free_ char *report = NULL;
	int r = daemon_exchange(
		daemon, 0, &(struct request){.verb = VERB_CHECK_RELOAD, .force = force}, &reply);

	if (r < 0)
		return log_daemon_unreachable(r);
	r = reply.fd < 0 ? 0 : fd_read(reply.fd, MAX_POLICY_BLOB, &report, NULL);
	if (r < 0)
		return log_error(r, "cannot read the daemon's report: %m");
	fputs(report ?: "", out);
	fflush(out);
	reply_log(&reply);
	return reply.message.error ? negative(reply.message.error) : 0;
}

static int unload_directly(bool force)
{
	const struct bpf_module *module;
	int r;

	if (geteuid() != 0)
		return log_error(EPERM, "unloading takes root; use sudo");
	r = bpf_module_load(&module);
	return r < 0 ? r : module->unload(force);
}

int bpf_unload(bool force)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	_cleanup_close_ int daemon = daemon_connect();
	int r;

	if (daemon < 0)
		return unload_directly(force);
	r = daemon_call(daemon, 0, &(struct request){.verb = VERB_UNLOAD, .force = force}, &reply);
	if (r < 0)
		return r;
	/* The daemon keeps the maps open, so wait until it has exited. */
	daemon_await(daemon, 0, NULL, NULL, &reply);
	return 0;
}

int bpf_run_daemon(const char *policy_directory, const char *audit_file)
{
	const struct bpf_module *module;

	if (bpf_module_load(&module) < 0)
		return EXIT_CORDON;
	return module->run_daemon(policy_directory, audit_file);
}
