// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sequence of a run. Each step is done before the next begins, and if one fails nothing is
 * started:
 *
 *  1. The back end reserves an id.
 *  2. The plan is compiled, with the TMPDIR and the control socket that carry that id.
 *  3. The command's environment is built, and the credentials are fetched.
 *  4. The proxy starts, and the child process is forked.
 *  5. The back end puts the rules in force for the child.
 *  6. The child tries something forbidden, and the back end checks that it was refused and logged.
 *  7. The watchdog starts, and the child executes the command.
 *
 * The child of a lasting sandbox executes the spawner in place of a command. With isolation the
 * child executes the shim, which has the command started on another kernel.
 *
 * supervise() then runs until the command ends, and finish() empties the sandbox.
 */

#include "run/run.h"

#include "backend/select.h"
#include "base/file.h"
#include "base/process.h"
#include "host/credentials.h"
#include "host/installation.h"
#include "host/own_sandboxes.h"
#include "policy/resolve/exposure.h"
#include "run/child.h"
#include "run/control_client.h"
#include "run/environment.h"
#include "run/keep.h"
#include "run/name.h"
#include "run/questions.h"
#include "run/scratch.h"
#include "run/supervisor.h"
#include <sys/signalfd.h>

/* The parts of a run. Only this file sees them together. */
struct run {
	struct plan *plan;
	const struct run_options *options;
	struct backend_sandbox *sandbox;
	char *tmpdir;
	bool has_tmpdir;
	bool keeps_changes; /* --keep was given, and the sandbox has run */
	struct event_log log;
	struct control_socket control;
	struct checked_server checked;
	strings environment, arguments;
	struct secrets *secrets; /* NULL without credentials */
	struct proxy_options proxy_options;
	struct proxy proxy;
	struct overlays overlays;
	struct spawner spawner;
	struct isolation isolation;
	struct result_file result_file;
	struct usage usage;
	struct command command;
	struct child child;
	struct watchdog watchdog;
	int signals;
	uint64_t started;
};

/* Destroys the back end's sandbox. A process stays behind with the changes, if they are kept. */
static void destroy_sandbox(struct run *run)
{
	const char *backend = run->sandbox->backend->name;
	_cleanup_free_ char *id = xstrdup(run->sandbox->id);
	const char *name = run->options->name ?: id;

	backend_destroy(TAKE_PTR(run->sandbox));
	if (run->keeps_changes && keep_changes(&run->control, &run->overlays, id, backend) >= 0 &&
	    !run->options->quiet)
		log_notice("the changes are kept for `cordon diff %1$s` and `cordon apply %1$s`, "
		           "until `cordon stop %1$s`",
		           name);
}

static void run_clear(struct run *run)
{
	/* The watchdog goes first, or it might export again from layers that are half gone. */
	watchdog_stop(&run->watchdog);
	child_clear(&run->child);
	spawner_clear(&run->spawner);
	isolation_clear(&run->isolation);
	closep(&run->command.monitor);
	result_file_clear(&run->result_file);
	questions_free(TAKE_PTR(run->control.questions));
	proxy_clear(&run->proxy);
	secrets_free(run->secrets);
	checked_server_clear(&run->checked);
	if (run->has_tmpdir)
		tmpdir_remove(run->tmpdir, &run->plan->user);
	if (run->sandbox)
		destroy_sandbox(run);
	overlays_clear(&run->overlays, &run->plan->user);
	control_close(&run->control);
	event_log_clear(&run->log);
	strings_clear(&run->environment);
	strings_clear(&run->arguments);
	free(run->tmpdir);
	closep(&run->signals);
}

static int check_options(const struct plan *plan, const struct run_options *options)
{
	int r = plan_check(plan, plan->policy);

	if (r < 0)
		return r;
	if (geteuid() && plan->user.uid != geteuid())
		return log_error(EPERM, "only root can run a command as another user");
	if (options->export_file && !plan->policy->ephemeral)
		return log_error(EINVAL,
		                 "--export writes what an ephemeral run changed; add --ephemeral");
	if (options->keep && !plan->policy->ephemeral)
		return log_error(EINVAL,
		                 "--keep keeps what an ephemeral run changed; add --ephemeral");
	if (options->lasting && options->audit_file && path_is_descriptor(options->audit_file))
		return log_error(EINVAL, "a lasting sandbox keeps none of the caller's streams; "
		                         "name a file for --audit");
	return options->name ? sandbox_name_check(options->name) : 0;
}

static int compile_rules(struct run *run)
{
	const struct run_options *options = run->options;
	struct backend_sandbox *sandbox = run->sandbox;
	_cleanup_free_ char *control_socket = xformat(CONTROL_SOCKET_PREFIX "%s", sandbox->id);
	_cleanup_free_ char *audit_path = NULL;
	int r;

	if (options->audit_file)
		audit_path = path_absolute(run->plan->scope.directory, options->audit_file);
	/* A rule on /dev/stderr would follow the link, and lock the command's own stream. */
	if (audit_path && !path_is_descriptor(audit_path))
		protected_files_add(&sandbox->protect, audit_path, "builtin:audit-file");
	protected_files_add(&sandbox->protect, options->policy_file, "builtin:policy-file");
	run->tmpdir = tmpdir_path(sandbox->id);
	r = isolation_find(&run->isolation, run->plan, !sandbox->backend->forbids_nesting);
	if (r < 0)
		return r;
	r = spawner_find(&run->spawner, run->isolation.runtime);
	if (r < 0)
		return r;
	run->log.spawner = run->spawner.path;
	r = plan_compile(run->plan, &(struct plan_additions){.tmpdir = run->tmpdir,
	                                                     .control_socket = control_socket,
	                                                     .spawner = run->spawner.path,
	                                                     .readable = &run->isolation.readable,
	                                                     .writable = &run->isolation.writable,
	                                                     .protect = &sandbox->protect,
	                                                     .learn = options->learn});
	if (r < 0)
		return r;
	r = installation_check(&run->plan->ruleset);
	if (r < 0)
		return r;
	r = result_file_open(&run->result_file, options->result_file, &run->plan->ruleset);
	if (r < 0)
		return r;
	return event_log_open(&run->log, run->plan, sandbox->id, audit_path);
}

/* A guest may have to boot first, so Ctrl-C still works here. */
static int prepare_isolation(struct run *run)
{
	_cleanup_free_ char *control_socket = xformat(CONTROL_SOCKET_PREFIX "%s", run->sandbox->id);

	if (!run->isolation.runtime)
		return 0;
	return isolation_prepare(&run->isolation, run->plan, run->tmpdir, control_socket);
}

/* From here on signals wait, and are passed to the command once it runs. */
static int block_signals(struct run *run)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &run->command.signal_mask);
	run->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->signals < 0 ? log_error(errno, "cannot watch signals: %m") : 0;
}

static int turn_own_sandboxes_off(struct run *run)
{
	if (run->command.arguments) {
		own_sandboxes_adjust(run->command.arguments, &run->arguments);
		run->command.arguments = run->arguments.items;
	}
	return own_sandboxes_wrap(run->tmpdir, &run->environment);
}

static int prepare_command(struct run *run)
{
	struct plan *plan = run->plan;
	int r = tmpdir_make(run->tmpdir, &plan->user);

	if (r < 0)
		return r;
	run->has_tmpdir = true;
	environment_build(plan, run->sandbox->id, run->tmpdir, &run->log.summary,
	                  &run->environment);
	r = credentials_prepare(plan, run->tmpdir, &run->environment, &run->secrets);
	if (r < 0)
		return r;
	r = run->sandbox->backend->forbids_nesting && !run->isolation.runtime
	            ? turn_own_sandboxes_off(run)
	            : 0;
	if (r < 0)
		return r;
	run->command.environment = run->environment.items;
	r = spawner_prepare(&run->spawner, plan, run->options->lasting || run->isolation.runtime);
	if (r >= 0 && run->isolation.runtime && !run->options->lasting)
		r = run->command.monitor = spawner_connect(&run->spawner);
	if (r < 0)
		return r;
	if (!plan->policy->ephemeral)
		return 0;
	run->command.overlays = &run->overlays;
	return overlays_plan(plan, run->sandbox->id, &run->overlays);
}

static int confine_child(struct run *run)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data listeners = {};
	int r;

	run->proxy_options.secrets = run->secrets;
	run->proxy_options.open_listeners = run->sandbox->backend->listen;
	run->proxy_options.unserved_listeners = run->sandbox->backend->own_listeners;
	r = questions_open(&run->control, &run->proxy_options);
	if (r < 0)
		return r;
	r = proxy_start(&run->proxy_options, &run->proxy, &listeners);
	if (r == -EACCES)
		log_notice("no run can start in a cgroup whose policy has 'listen: none'");
	if (r < 0)
		return r;
	run->log.decoder.synthetic_names = run->proxy.synthetic_names;
	r = checked_server_open(&run->checked, run->plan, run->sandbox);
	if (r >= 0 && run->sandbox->backend->prepare_child)
		r = run->sandbox->backend->prepare_child(run->sandbox);
	if (r < 0)
		return r;
	r = child_fork(&run->command, &run->child);
	closep(&run->spawner.child_socket);
	closep(&run->command.monitor);
	closep(&run->isolation.memory);
	if (r < 0)
		return r;
	return run->sandbox->backend->start(run->sandbox, run->plan, &listeners, run->child.pidfd);
}

static int self_test(struct run *run)
{
	int result, r = child_prepare(&run->child, &run->command, &result);

	if (r < 0)
		return r;
	if (!run->sandbox->backend->wait)
		run->sandbox->command = TAKE_FD(run->child.pidfd);
	return run->sandbox->backend->self_test(run->sandbox, result);
}

static int start_checked_writes(struct run *run)
{
	run->log.checked = &run->checked;
	return checked_server_start(&run->checked);
}

/* Ends all in the sandbox, cleans up after it, and logs the last events. */
static void finish(struct run *run, int status)
{
	struct backend_sandbox *sandbox = run->sandbox;
	bool empty = sandbox->backend->kill(sandbox) >= 0;
	struct usage usage = {};

	while (empty && sandbox->backend->dispatch(sandbox))
		;
	proxy_stop(&run->proxy);
	watchdog_read(&run->watchdog, sandbox);
	sandbox->backend->collect_usage(sandbox, &usage);
	if (!run->watchdog.out_of_room && overlays_are_too_large(&run->overlays))
		backend_report_limit(sandbox, "size");
	usage.milliseconds = monotonic_now() - run->started;
	run->usage = usage;
	if (run->log.limit_was_hit)
		run->log.summary.usage = usage;
	jobs_finish(&run->control.jobs);
	run->keeps_changes = run->options->keep;
	if (run->options->export_file)
		overlays_export(&run->overlays, run->plan, sandbox->id, run->options->export_file,
		                run->options->quiet);
	scratch_clear(run->plan, sandbox);
	tmpdir_remove(run->tmpdir, &run->plan->user);
	run->has_tmpdir = false;
	checked_server_finish(&run->checked, run->options->quiet);
	sandbox->backend->finish(sandbox, status);
	audit_writer_flush(&run->log.writer);
}

/* The watchdog calls this if `run` has died. It cannot know the command's status. */
static void finish_in_watchdog(void *context)
{
	struct run *run = context;

	if (run->sandbox->backend->take_over)
		run->sandbox->backend->take_over(run->sandbox);
	finish(run, -1);
	/* The control socket has gone with `run`. If the name is taken by now, the id still serves.
	 */
	run->control.fd = run->control.name_fd = -EBADF;
	if (run->keeps_changes && control_open(&run->control) < 0)
		run->keeps_changes = run->control.fd >= 0;
	secrets_free(TAKE_PTR(run->secrets));
	destroy_sandbox(run);
	overlays_clear(&run->overlays, &run->plan->user);
}

static int start_watchdog(struct run *run)
{
	run->started = monotonic_now();
	return watchdog_start(
		&run->watchdog,
		&(struct watchdog_params){
			.sandbox = run->sandbox,
			.overlays = &run->overlays,
			.milliseconds = run->plan->policy->limits.milliseconds,
			.command = run->sandbox->command,
			.spawner = run->isolation.runtime ? run->spawner.socket : -EBADF,
			.unwanted_fds = {run->child.channel, run->control.fd, run->control.name_fd,
	                                 run->isolation.runtime ? -EBADF : run->spawner.socket,
	                                 run->options->lasting ? run->options->ready : -EBADF},
			.clean_up = finish_in_watchdog,
			.context = run,
		});
}

static int create_sandbox(struct run *run)
{
	int r = backend_create(run->plan, &run->log.decoder, &run->proxy, &run->sandbox);

	if (r < 0)
		return r;
	run->command.sandbox = run->control.sandbox = run->sandbox;
	return control_open(&run->control);
}

/* These warnings come before the command starts, while its user can still stop it. */
static void warn_of_open_secrets(const struct plan *plan)
{
	if (!ruleset_hides_a_credential(&plan->ruleset))
		log_notice("warning: this policy denies no credentials, not even ~/.ssh; add -p "
		           "default or -p credentials");
	for_each(relocation, &plan->scope.relocations)
		if (ruleset_misses_relocation(&plan->ruleset, relocation))
			log_notice("warning: %s names the project, the home or a directory above "
			           "them, so it is not denied as %s is",
			           relocation->variable, relocation->usual);
}

/* If the caller has gone, nobody would know of the sandbox. */
static int announce_ready(const struct run *run)
{
	_cleanup_close_ int ready = run->options->ready;
	int r = fds_detach_streams(STDERR_FILENO);

	if (r < 0)
		return log_error(r, "cannot open /dev/null: %m");
	return message_send(ready, run->sandbox->id, ID_SIZE, NULL, 0, 0);
}

static void write_result(struct run *run, int status)
{
	json_auto_t *refusals = NULL, *result = NULL;

	if (!run->result_file.path)
		return;
	refusals = refusal_list_since(&run->log.refusals, 0, &run->log.summary, run->sandbox->id);
	result = result_make(status, refusals, &run->usage);
	json_set_bytes(result, "sandbox", run->sandbox->id);
	json_object_set_new(result, "timed_out", json_boolean(run->watchdog.out_of_time));
	result_file_write(&run->result_file, result);
}

static int execute(struct run *run)
{
	char *const *arguments = run->options->arguments;
	const struct plan *plan = run->plan;

	if (run->options->ret_backend)
		*run->options->ret_backend = run->sandbox->backend->name;
	if ((arguments || run->options->lasting) && !run->options->quiet)
		warn_of_open_secrets(plan);
	if (run->isolation.warning && !run->options->quiet)
		log_notice("warning: %s", run->isolation.warning);
	run->sandbox->backend->emit(run->sandbox,
	                            (struct event){
					    .op = OP_START,
					    .backend = run->sandbox->backend->name,
					    .isolation = isolation_names[plan->policy->isolation],
					    .path = plan->scope.directory,
					    .detail = arguments ? arguments[0] : NULL,
					    .actor = {.pid = process_id(run->sandbox->command),
	                                              .ppid = getpid(),
	                                              .uid = plan->user.uid,
	                                              .cgroup = run->sandbox->cgroup},
				    });
	audit_writer_flush(&run->log.writer);
	if (child_exec(&run->child, &run->command) < 0 ||
	    (run->options->lasting && announce_ready(run) < 0))
		return EXIT_CORDON;
	return supervise(&(struct supervisor){
		.child = run->child.pid,
		.signals = run->signals,
		.sandbox = run->sandbox,
		.watchdog = &run->watchdog,
		.control = &run->control,
		.checked = &run->checked,
		.log = &run->log,
		.spawner = &run->spawner,
		.options = run->options,
	});
}

int run_sandbox(struct plan *plan, const struct run_options *options)
{
	static int (*const steps[])(struct run *) = {
		create_sandbox, compile_rules,        prepare_isolation,
		block_signals,  prepare_command,      confine_child,
		self_test,      start_checked_writes, start_watchdog,
	};
	_cleanup_(run_clear) struct run run = {
		.plan = plan,
		.options = options,
		.control = {.fd = -EBADF,
	                    .name_fd = -EBADF,
	                    .spawner = &run.spawner,
	                    .jobs = {.plan = plan, .overlays = &run.overlays},
	                    .plan = plan,
	                    .log = &run.log,
	                    .watchdog = &run.watchdog,
	                    .proxy = &run.proxy,
	                    .proxy_options = &run.proxy_options},
		.proxy_options = {.ruleset = &plan->ruleset, .user = &plan->user},
		.checked = CHECKED_SERVER_NONE,
		.proxy = PROXY_NONE,
		.spawner = SPAWNER_NONE,
		.isolation = ISOLATION_NONE,
		.command = {.arguments = options->arguments,
	                    .plan = plan,
	                    .spawner = &run.spawner,
	                    .isolation = &run.isolation,
	                    .monitor = -EBADF,
	                    .is_spawner = options->lasting},
		.child = {.pidfd = -EBADF, .channel = -EBADF},
		.watchdog.socket = -EBADF,
		.signals = -EBADF,
	};
	int status;

	event_log_init(&run.log, plan, options);
	run.command.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	if (check_options(plan, options) < 0)
		return EXIT_CORDON;
	for (size_t i = 0; i < ELEMENTS(steps); i++)
		if (steps[i](&run) < 0)
			return EXIT_CORDON;
	status = execute(&run);
	finish(&run, status);
	event_log_print(&run.log, status);
	write_result(&run, status);
	return status;
}
