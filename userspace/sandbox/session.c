// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/session.h"

#include "base/file.h"
#include "policy/pattern.h"
#include <inttypes.h>
#include <sys/signalfd.h>

static void session_clear(struct session *session)
{
	launcher_clear(&session->launcher);
	proxy_clear(&session->proxy);
	witness_clear(&session->witness);
	lease_release(&session->lease);
	keeper_dismiss(session);
}

static int prepare_rules(struct session *session, const char *audit_file)
{
	_cleanup_free_ char *path = NULL, *resolv_conf = NULL, *error = NULL;
	struct plan *plan = session->plan;
	struct witness *witness = &session->witness;
	int r;

	plan_add_tmpdir(plan, session->lease.tmpdir);
	if (audit_file) {
		path = path_absolute(plan->scope.directory, audit_file);
		/* A rule on /dev/stderr would follow the link, and lock the command's own stream.
		 */
		if (!audit_file_is_descriptor(path))
			policy_add_builtin(&plan->policy, PATH_PROTECT, path, "builtin:audit-file");
	}
	r = plan_compile(plan);
	if (r < 0)
		return r;
	file_read("/etc/resolv.conf", 1 << 20, &resolv_conf, NULL);
	r = summary_init(&witness->summary, &plan->ruleset, resolv_conf, &error);
	if (r < 0)
		return log_error(r, "%s", error);

	witness->trail.sandbox = session->lease.id;
	witness->trail.policy = policy_name(&plan->policy);
	witness->trail.fd = path ? audit_file_open(plan, path) : -EBADF;
	return path && witness->trail.fd < 0 ? witness->trail.fd : 0;
}

static int publish(struct session *session)
{
	_cleanup_(enclosures_clear) struct enclosures doors = {};
	const struct plan *plan = session->plan;
	struct sandbox sandbox = {.audit = policy_audits(&plan->policy),
	                          .listen = policy_listen(&plan->policy)};

	if (proxy_start(&(struct proxy_options){&plan->ruleset, &plan->user}, &session->proxy,
	                &doors) < 0 ||
	    doors_identify(doors.fds, doors.count, plan->user.uid ?: 65534, sandbox.doors) < 0)
		return -EIO;
	return lease_publish(&session->lease, sandbox, &plan->ruleset.tables)
	               ?: reader_open(session->lease.ring, &session->witness.reader);
}

static void note_refused_path(const struct record *record, size_t size, void *path)
{
	struct record_texts texts;
	struct event event;

	if (event_from_record(record, size, &texts, &event) && event.verdict == VERDICT_DENY &&
	    event.path)
		replace(path, xstrdup(event.path));
}

/* Nothing starts until a real operation in this very cgroup has been refused, and logged. */
static int prove(struct session *session)
{
	_cleanup_free_ char *expected = path_resolve(PROBE_PATH, NULL, NULL), *refused = NULL;
	int r = launcher_probe(&session->launcher);

	reader_drain(session->witness.reader, note_refused_path, &refused);
	if (r != -EACCES || !refused)
		return log_error(
			EOPNOTSUPP,
			"the kernel did not refuse a forbidden operation (%s), so nothing is "
			"enforced; check that bpf is in the lsm= boot setting, run `cordon "
			"unload` and try again",
			strerror(-r));
	if (!streq(refused, expected))
		return log_error(EOPNOTSUPP,
		                 "the kernel sees %s as %s; cordon cannot work in a chroot",
		                 expected, refused);
	return 0;
}

static void note_start(struct session *session, char *const *arguments)
{
	const struct plan *plan = session->plan;

	witness_note(&session->witness,
	             (struct event){.op = OP_START,
	                            .path = plan->scope.directory,
	                            .detail = arguments ? arguments[0] : NULL,
	                            .actor = {session->launcher.pid, getpid(), plan->user.uid,
	                                      .cgroup = session->lease.cgroup}});
}

void session_finish(struct session *session, int status)
{
	struct witness *witness = &session->witness;
	bool empty = lease_kill(&session->lease) >= 0;

	while (empty && witness_drain(witness))
		;
	proxy_stop(&session->proxy);
	while (witness_drain(witness) && empty)
		;
	witness_note(witness, (struct event){.op = OP_EXIT, .status = status});
}

static void print_summary(const struct witness *witness, const struct run_options *options)
{
	if (!options->quiet)
		summary_print(&witness->summary, witness->lost, stderr);
	if (witness->trail.unwritten)
		log_message(witness->trail.error,
		            "%" PRIu64 " events could not be written to %s: %m",
		            witness->trail.unwritten, options->audit_file);
}

int session_run(struct plan *plan, const struct run_options *options)
{
	_cleanup_(strings_clear) strings environment = {};
	_cleanup_(session_clear) struct session session = {
		.plan = plan,
		.lease = LEASE_NONE,
		.proxy = PROXY_NONE,
		.launcher.channel = -EBADF,
		.witness = {&plan->ruleset, &session.lease, &session.proxy, .trail.fd = -EBADF},
		.keeper_line = -EBADF,
	};
	struct command command = {options->arguments, .user = &plan->user};
	_cleanup_close_ int signals = -EBADF;
	sigset_t all;
	int status;

	plan->policy.learns = options->learn;
	session.witness.on_event = options->on_event;
	session.witness.context = options->context;
	command.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	if (plan_check(plan) < 0 || lease_acquire(&plan->user, &session.lease) < 0)
		return EXIT_CORDON;

	/* From here on signals wait, and are the command's once it runs. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &command.signal_mask);
	signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0) {
		log_message(errno, "cannot watch signals: %m");
		return EXIT_CORDON;
	}
	environment_build(plan, &session.lease, &environment);
	command.environment = environment.items;

	if (prepare_rules(&session, options->audit_file) < 0 || publish(&session) < 0 ||
	    launcher_fork(&command, &session.launcher) < 0 ||
	    lease_admit(&session.lease, session.launcher.pid) < 0 || prove(&session) < 0 ||
	    keeper_start(&session) < 0)
		return EXIT_CORDON;

	note_start(&session, options->arguments);
	status = launcher_go(&session.launcher) < 0 ? EXIT_CORDON : supervise(&session, signals);
	session_finish(&session, status);
	print_summary(&session.witness, options);
	return status;
}
