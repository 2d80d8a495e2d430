// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/daemon.h"

#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/instance.h"
#include "backend/bpf/kernel.h"
#include "backend/bpf/requirements.h"
#include "base/file.h"
#include "base/process.h"
#include "daemon/attached.h"
#include "daemon/event_pipeline.h"
#include "daemon/managed_sandbox.h"
#include "daemon/namespaces.h"
#include "daemon/reload.h"
#include "daemon/server.h"
#include "daemon/sinks.h"
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define DAEMON_LOCK RUNTIME_DIRECTORY "/daemon"
#define EXIT_NOT_CONFIGURED 6 /* tells cordon.service that another try would end alike */
#define TICK_USEC 1000000
#define TICKS_PER_ORPHAN_SCAN 10 /* the scan reads every record */

static int on_hangup(sd_event_source *event, const struct signalfd_siginfo *signal, void *daemon)
{
	reload_request(daemon, &(struct reload_params){.kind = RELOAD_FILES});
	return 0;
}

static void flush_all(struct daemon *daemon)
{
	sinks_reopen_if_rotated(&daemon->sinks);
	pipeline_flush(&daemon->own_events);
	for_each(managed, &daemon->managed_sandboxes)
		pipeline_flush(&(*managed)->pipeline);
	for (int i = 0; i < MAX_ATTACHED; i++)
		pipeline_flush(&daemon->attachments[i].pipeline);
}

static int on_tick(sd_event_source *event, uint64_t now, void *context)
{
	struct daemon *daemon = context;

	if (++daemon->ticks % TICKS_PER_ORPHAN_SCAN == 0) {
		managed_sandboxes_adopt_orphans(daemon);
		/* glibc would keep the memory that many sandboxes once needed. */
		malloc_trim(0);
	}
	/* The loop runs backwards, because removing a sandbox moves the last one into its place. */
	for (size_t i = daemon->managed_sandboxes.count; i--;)
		managed_sandbox_check(daemon->managed_sandboxes.items[i]);
	reload_tick(daemon);
	server_reap_children();
	flush_all(daemon);
	sd_event_source_set_time_relative(event, TICK_USEC);
	return sd_event_source_set_enabled(event, SD_EVENT_ONESHOT);
}

static int make_loop(struct daemon *daemon)
{
	sigset_t signals;
	int r;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	r = sd_event_new(&daemon->loop);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGTERM, NULL, NULL);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGINT, NULL, NULL);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGHUP, on_hangup, daemon);
	if (r >= 0)
		r = sd_event_add_time_relative(daemon->loop, NULL, CLOCK_MONOTONIC, 0,
		                               TICK_USEC / 10, on_tick, daemon);
	return r < 0 ? log_error(r, "cannot make the event loop: %m") : 0;
}

/*
 * Takes the lock that allows only one daemon, for good, and tells the hooks which process this is.
 */
static int lock_and_register(struct daemon *daemon)
{
	_cleanup_close_ int self = process_open(getpid());
	int lock = open(DAEMON_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600), r;
	struct rlimit files;

	if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
		return log_error(errno, errno == EWOULDBLOCK ? "a daemon is running already"
		                                             : "cannot lock " DAEMON_LOCK ": %m");
	r = process_cgroup(self, &daemon->cgroup);
	if (r < 0)
		return log_error(r, "cannot find this process's cgroup: %m");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE,
		          &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
	daemon->kernel.state->daemon = getpid();
	return 0;
}

/*
 * These errors mean that the kernel lacks something or refuses the programs, so a retry is
 * useless.
 */
static bool is_permanent_error(int r)
{
	return r == -EOPNOTSUPP || r == -ENOENT || r == -EPERM || r == -EACCES || r == -EINVAL ||
	       r == -E2BIG;
}

static int open_host(struct daemon *daemon)
{
	int r;

	r = make_loop(daemon);
	if (r < 0)
		return r;
	r = instances_open_kernel(&daemon->kernel);
	if (r < 0)
		return r;
	return namespaces_check();
}

static int open_logs(struct daemon *daemon, const char *audit_file)
{
	int r;

	r = sinks_open(&daemon->sinks, audit_file);
	if (r < 0)
		return r;
	return pipeline_open(&daemon->own_events, NULL, daemon->loop, &daemon->kernel, false);
}

/* Adopts what the last daemon left, attaches the policies, and serves until it is told to stop. */
static int serve(struct daemon *daemon)
{
	int r;

	attached_adopt(daemon);
	r = managed_sandboxes_adopt(daemon);
	if (r < 0)
		return r;
	r = reload_at_start(daemon);
	if (r < 0)
		return r;
	r = server_listen(daemon);
	if (r < 0)
		return r;
	/* Loading the programs took far more memory than serving ever will. */
	malloc_trim(0);
	sd_notify(0, "READY=1");
	sd_event_set_watchdog(daemon->loop, true);
	r = sd_event_loop(daemon->loop);
	sd_notify(0, "STOPPING=1");
	unlink(DAEMON_SOCKET);
	return r;
}

int daemon_run(const char *policies, const char *audit_file)
{
	_cleanup_free_ char *directory = getcwd(NULL, 0);
	/* A thread that compiles policies may still read this when the function returns. */
	static struct daemon daemon;
	int r;

	daemon = (struct daemon){
		.policies = path_absolute(directory ?: "/", policies ?: DEFAULT_POLICIES),
		.kernel = KERNEL_CLOSED,
		.own_events.sinks = &daemon.sinks};
	umask(022);
	r = open_host(&daemon);
	if (is_permanent_error(r) && sd_notifyf(0, "ERRNO=%d", -r) > 0)
		return EXIT_NOT_CONFIGURED;
	if (r < 0 || lock_and_register(&daemon) < 0 || open_logs(&daemon, audit_file) < 0)
		return EXIT_FAILURE;
	/*
	 * The first proxy may be needed only after an upgrade has replaced the file. A failure here
	 * is logged, and is no reason to leave unbound the policies that need no proxy.
	 */
	(void)proxy_open_program();
	daemon.enforces = kernel_confirm_lsm() >= 0;
	r = serve(&daemon);
	flush_all(&daemon);
	daemon.kernel.state->daemon = 0;
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
