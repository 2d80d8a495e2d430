// SPDX-License-Identifier: GPL-2.0-only

#include "backend/rootless/sandbox.h"

#include "backend/rootless/cgroup.h"
#include "backend/rootless/confine.h"
#include "backend/rootless/marker.h"
#include "base/file.h"
#include "base/landlock.h"
#include "base/process.h"
#include "gate/process_tree.h"
#include "gate/protocol.h"
#include "host/libexec.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

/* Before this, Landlock refused every rename from one directory to another. */
#define LANDLOCK_ABI_NEEDED 2

#define EVENT_PIPE_SIZE (1 << 20)
#define DISPATCH_BATCH 1024
#define KILL_MS 10000

/* Nothing can be made there, on any host and under any policy. */
#define ROOTLESS_SELF_TEST_PATH "/proc" SELF_TEST_NAME

enum {
	CHILD_FD_CONTROL,
	CHILD_FD_PROGRAM,
};

struct rootless_sandbox {
	struct backend_sandbox common;
	struct gate_setup setup;
	int gate;    /* a pidfd */
	int control; /* the socket to the gate; negative once that has gone */
	int events;
	int marker;  /* a bound socket, by which rootless_sandboxes_list() finds this one */
	int reports; /* the proxy's; borrowed, and negative once that has gone */
	struct gate_state *state;
	uint64_t lost_events; /* as many as have been logged */
	bool has_wait_status, command_ended;
	int wait_status;
};

static struct rootless_sandbox *rootless_of(const struct backend_sandbox *common)
{
	return (struct rootless_sandbox *)common;
}

static int check_host(const struct plan *plan)
{
	if (landlock_abi() < LANDLOCK_ABI_NEEDED)
		return log_error(
			EOPNOTSUPP,
			"the rootless back end needs Linux 6.1 with Landlock; add landlock to the "
			"lsm= boot setting, and in a container allow its system calls");
	return rootless_cgroup_check(plan);
}

static int prepare(struct rootless_sandbox *sandbox)
{
	int *child_fds = sandbox->common.child_fds, ends[2];
	uint32_t number;

	child_fds[CHILD_FD_PROGRAM] = libexec_open(GATE_PROGRAM);
	if (child_fds[CHILD_FD_PROGRAM] < 0)
		return child_fds[CHILD_FD_PROGRAM];
	if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot prepare the gate: %m");
	snprintf(sandbox->common.id, sizeof(sandbox->common.id), "%06x", number & 0xffffff);
	sandbox->control = ends[0];
	child_fds[CHILD_FD_CONTROL] = ends[1];
	sandbox->marker = rootless_marker_bind(sandbox->common.id);
	return sandbox->marker < 0 ? log_error(sandbox->marker, "cannot reserve the id %s: %m",
	                                       sandbox->common.id)
	                           : 0;
}

static int create(const struct plan *plan, struct backend_sandbox **ret)
{
	struct rootless_sandbox *sandbox;
	int r = check_host(plan);

	if (r < 0)
		return r;
	sandbox = xcalloc(1, sizeof(*sandbox));
	*sandbox = (struct rootless_sandbox){
		.common = BACKEND_SANDBOX_INIT(&rootless_backend),
		.gate = -EBADF,
		.control = -EBADF,
		.events = -EBADF,
		.marker = -EBADF,
		.reports = -EBADF,
	};
	r = prepare(sandbox);
	if (r < 0) {
		backend_destroy(&sandbox->common);
		return r;
	}
	*ret = &sandbox->common;
	return 0;
}

/* The first socket is the gate's end of a pair, by which it hands connections to the proxy. */
static int open_proxy_sockets(struct ancillary_data *sockets)
{
	int *ends = sockets->fds;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	sockets->count = 2;
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct endpoint loopback = {.address.low =
		                                    ipv6 ? 1 : IPV4_MAPPED | INADDR_LOOPBACK};
		union socket_address address;
		socklen_t size = endpoint_to_socket(&loopback, &address);
		_cleanup_close_ int fd =
			socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

		/* A host may lack IPv6, or have its loopback interface down. */
		if (fd >= 0 && bind(fd, &address.any, size) == 0)
			sockets->fds[sockets->count++] = TAKE_FD(fd);
		else if (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL)
			return last_error();
	}
	return 0;
}

/* `fds` has room for the rules at GATE_FD_RULES. */
static int send_rules(struct rootless_sandbox *sandbox, const struct tables *tables, int *fds,
                      size_t count)
{
	_cleanup_close_ int rules = memfd_with(tables->rows, tables->count * sizeof(union row));
	int r = rules;

	sandbox->setup.layout = tables->layout;
	sandbox->setup.rows = tables->count;
	fds[GATE_FD_RULES] = rules;
	if (r >= 0)
		r = message_send(sandbox->control, &sandbox->setup, sizeof(sandbox->setup), fds,
		                 count, 0);
	return r < 0 ? log_error(r, "cannot hand the policy to the gate: %m") : 0;
}

/* Returns the memfd. */
static int map_state(struct rootless_sandbox *sandbox)
{
	_cleanup_close_ int fd = memfd_with("", 0);
	void *state;

	if (fd < 0 || ftruncate(fd, sizeof(*sandbox->state)) < 0)
		return last_error();
	state = mmap(NULL, sizeof(*sandbox->state), PROT_READ, MAP_SHARED, fd, 0);
	if (state == MAP_FAILED)
		return last_error();
	sandbox->state = state;
	return TAKE_FD(fd);
}

static int make_cgroup(struct rootless_sandbox *sandbox, const struct plan *plan)
{
	_cleanup_free_ char *directory = NULL;
	int r = rootless_cgroup_make(plan, sandbox->common.id, sandbox->gate, &directory);

	if (r < 0 || !directory)
		return r;
	if (strlen(directory) >= sizeof(sandbox->setup.cgroup))
		return log_error(ENAMETOOLONG, "cannot use the cgroup %s: %m", directory);
	stpcpy(sandbox->setup.cgroup, directory);
	return 0;
}

static int start(struct backend_sandbox *common, const struct plan *plan,
                 const struct ancillary_data *listeners, int child)
{
	struct rootless_sandbox *sandbox = rootless_of(common);
	_cleanup_close_ int state = map_state(sandbox), events = -EBADF;
	int fds[GATE_FD_DNS + 2], ends[2], r;

	closep(&common->child_fds[CHILD_FD_CONTROL]);
	sandbox->gate = fcntl(child, F_DUPFD_CLOEXEC, 0);
	/* If the gate dies, the sandbox's processes become this one's children, to be killed. */
	if (state < 0 || sandbox->gate < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
		return log_error(state < 0 ? state : errno, "cannot prepare the gate: %m");
	sandbox->events = ends[0];
	events = ends[1];
	fcntl(events, F_SETPIPE_SZ, EVENT_PIPE_SIZE);
	sandbox->reports = common->proxy->reports;
	sandbox->setup = (struct gate_setup){
		.mode = plan->policy->mode,
		.listen = policy_listen(plan->policy),
		.ephemeral = plan->policy->ephemeral,
		.limits = plan->policy->limits,
	};
	stpcpy(sandbox->setup.id, common->id);
	r = make_cgroup(sandbox, plan);
	if (r < 0)
		return r;
	assert(listeners->count >= 2 && listeners->count <= 4);
	fds[GATE_FD_EVENTS] = events;
	fds[GATE_FD_STATE] = state;
	fds[GATE_FD_CHECKED] = common->checked_socket >= 0 ? common->checked_socket : state;
	fds[GATE_FD_PROXY] = listeners->fds[0];
	memcpy(fds + GATE_FD_DNS, listeners->fds + 2, (listeners->count - 2) * sizeof(int));
	return send_rules(sandbox, &plan->ruleset.tables, fds, GATE_FD_DNS + listeners->count - 2);
}

static int enter(const struct backend_sandbox *sandbox, const struct plan *plan)
{
	return confine_and_start_gate(&plan->ruleset, sandbox->child_fds[CHILD_FD_CONTROL],
	                              sandbox->child_fds[CHILD_FD_PROGRAM]);
}

/* Takes the gate's next message. Returns its type, or a negative errno. */
static int receive(struct rootless_sandbox *sandbox, int flags)
{
	struct gate_message message;
	ssize_t size = recv(sandbox->control, &message, sizeof(message), flags);

	if (size < 0 && errno == EAGAIN)
		return -EAGAIN;
	if (size != sizeof(message)) {
		closep(&sandbox->control);
		return -EPIPE;
	}
	if (message.type == GATE_WAIT_STATUS) {
		sandbox->has_wait_status = true;
		sandbox->wait_status = message.value;
		sandbox->command_ended = !WIFSTOPPED(message.value);
	} else if (sandbox->common.command < 0) {
		/* The command waits to be told to go on, so its pid is still its own. */
		sandbox->common.command = process_open(message.value);
	}
	return (int)message.type;
}

static int await_rules_in_force(struct rootless_sandbox *sandbox)
{
	int r;

	do
		r = receive(sandbox, 0);
	while (r >= 0 && r != GATE_RULES_IN_FORCE);
	return r < 0 ? log_error(r, "the gate has ended") : 0;
}

static const char *next_text(const char **at)
{
	const char *text = *at;

	*at += strlen(text) + 1;
	return *text ? text : NULL;
}

static bool take_event(struct rootless_sandbox *sandbox)
{
	char texts[PIPE_BUF + GATE_TEXTS] = "";
	const char *at = texts;
	struct gate_event head;

	if (read(sandbox->events, &head, sizeof(head)) != sizeof(head) ||
	    head.texts_size > PIPE_BUF ||
	    read(sandbox->events, texts, head.texts_size) != head.texts_size)
		return false;
	head.event.actor.comm = next_text(&at);
	head.event.actor.exe = next_text(&at);
	head.event.path = next_text(&at);
	head.event.new_path = next_text(&at);
	head.event.detail = next_text(&at);
	decoder_take_event(sandbox->common.decoder, head.event);
	return true;
}

/* The gate announces a client before the proxy can see it, so a report waits for the gate's events.
 */
static bool dispatch(struct backend_sandbox *common)
{
	struct rootless_sandbox *sandbox = rootless_of(common);
	uint64_t lost = sandbox->state
	                        ? __atomic_load_n(&sandbox->state->lost_events, __ATOMIC_RELAXED)
	                        : 0;
	struct proxy_report report;
	int count = 0, r;

	do {
		r = sandbox->reports < 0 ? -EAGAIN : proxy_receive(sandbox->reports, &report);
		if (r == -EPIPE)
			sandbox->reports = -EBADF;
		while (count < DISPATCH_BATCH && take_event(sandbox))
			count++;
		if (r >= 0)
			decoder_take_report(common->decoder, &report);
	} while (r >= 0 && ++count < DISPATCH_BATCH);
	decoder_count_lost(common->decoder, lost - sandbox->lost_events);
	sandbox->lost_events = lost;
	return count >= DISPATCH_BATCH;
}

static int self_test(struct backend_sandbox *common, int result)
{
	const char *cgroup = rootless_of(common)->setup.cgroup;
	int r = await_rules_in_force(rootless_of(common));

	if (r < 0)
		return r;
	dispatch(common);
	if (result != -EACCES || !common->decoder->self_test_path || common->command < 0)
		return log_error(EOPNOTSUPP,
		                 "the gate did not refuse and log a forbidden operation (%s), so "
		                 "nothing was started",
		                 strerror(-result));
	return *cgroup ? rootless_cgroup_enter(cgroup, common->command) : 0;
}

static int watch(const struct backend_sandbox *common, struct pollfd ret[BACKEND_FDS])
{
	const struct rootless_sandbox *sandbox = rootless_of(common);
	const int fds[] = {sandbox->control, sandbox->events, sandbox->reports};

	for (size_t i = 0; i < BACKEND_FDS; i++)
		ret[i] = (struct pollfd){.fd = i < ELEMENTS(fds) ? fds[i] : -EBADF,
		                         .events = POLLIN};
	return sandbox->has_wait_status ? 0 : -1;
}

static bool wait_for_command(struct backend_sandbox *common, int *ret_status)
{
	struct rootless_sandbox *sandbox = rootless_of(common);

	while (sandbox->control >= 0 && receive(sandbox, MSG_DONTWAIT) >= 0)
		;
	if (sandbox->control < 0 && !sandbox->command_ended) {
		log_notice("the gate has died, so the sandbox ends");
		*ret_status = W_EXITCODE(0, SIGKILL);
		return true;
	}
	/* If `run` stopped for a command that has ended since, nothing would continue it. */
	if (!sandbox->command_ended &&
	    poll(&(struct pollfd){.fd = common->command, .events = POLLIN}, 1, 0) > 0)
		sandbox->has_wait_status = false;
	*ret_status = sandbox->wait_status;
	return TAKE_AS(sandbox->has_wait_status, false);
}

static void emit(struct backend_sandbox *sandbox, struct event event)
{
	decoder_emit(sandbox->decoder, event);
}

/* The gate makes every connection of the sandbox's, so that is who a request from inside comes
 * from. */
static bool is_outside(const struct backend_sandbox *sandbox, const struct ancillary_data *message)
{
	return backend_sender_is_outside(message) &&
	       message->sender.pid != process_id(rootless_of(sandbox)->gate) &&
	       process_descends_from(message->sender.pid, getpid()) == 0;
}

static int update(struct backend_sandbox *common, const struct ruleset *ruleset)
{
	int fds[GATE_FD_RULES + 1], r;

	rootless_of(common)->setup.listen = policy_listen(ruleset->policy);
	r = send_rules(rootless_of(common), &ruleset->tables, fds, ELEMENTS(fds));
	return r < 0 ? r : await_rules_in_force(rootless_of(common));
}

/* The gate ends when the last process has. */
static bool is_populated(const struct backend_sandbox *sandbox)
{
	return poll(&(struct pollfd){.fd = rootless_of(sandbox)->gate, .events = POLLIN}, 1, 0) <=
	       0;
}

/* The gate stops with the command's process group. */
static void signal_gate(const struct backend_sandbox *sandbox, int signal)
{
	process_signal(rootless_of(sandbox)->gate, signal);
	process_signal(rootless_of(sandbox)->gate, SIGCONT);
}

static void terminate(const struct backend_sandbox *sandbox)
{
	signal_gate(sandbox, GATE_SIGNAL_TERMINATE);
}

static uint64_t count_filters(pid_t pid)
{
	_cleanup_free_ char *path = xformat("/proc/%d/status", pid), *status = NULL;

	return file_read(path, 1 << 16, &status, NULL) < 0 ? 0
	                                                   : number_of(status, "Seccomp_filters:");
}

static bool is_proxy(const struct proxy *proxy, pid_t pid)
{
	for_each(old, &proxy->draining)
		if (old->pid == pid)
			return true;
	return proxy->pid == pid;
}

/* Kills what a dead gate has left to this process. Returns false once there is no such thing. */
static bool kill_orphans(const struct backend_sandbox *sandbox)
{
	_cleanup_(process_list_clear) process_list processes = {};
	uint64_t own_filters = count_filters(getpid());
	bool found = false;

	process_list_descendants(getpid(), &processes);
	for_each(process, &processes) {
		if (is_proxy(sandbox->proxy, process->pid) ||
		    count_filters(process->pid) <= own_filters)
			continue;
		process_info_signal(process, SIGKILL);
		waitpid(process->pid, NULL, WNOHANG | __WALL);
		found = true;
	}
	return found;
}

static int kill_all(const struct backend_sandbox *common)
{
	const struct rootless_sandbox *sandbox = rootless_of(common);
	uint64_t deadline = monotonic_now() + KILL_MS;
	bool empty;

	if (sandbox->gate < 0)
		return 0;
	signal_gate(common, GATE_SIGNAL_KILL);
	empty = poll(&(struct pollfd){.fd = sandbox->gate, .events = POLLIN}, 1, KILL_MS) > 0;
	while (empty && !sandbox->state->emptied && kill_orphans(common))
		empty = monotonic_now() < deadline;
	return empty ? 0
	             : log_error(EBUSY, "cannot end all of sandbox %s, which stays confined",
	                         common->id);
}

static void collect_usage(struct backend_sandbox *sandbox, struct usage *ret)
{
	ret->cpu_milliseconds = rootless_of(sandbox)->state->cpu_milliseconds;
	ret->peak_memory = rootless_of(sandbox)->state->peak_memory;
}

static int has_created(const struct backend_sandbox *sandbox, const char *path)
{
	const struct inode_set *created = &rootless_of(sandbox)->state->created;
	struct statx status;

	if (!created->count)
		return 0;
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_IDENTITY, &status) <
	    0)
		return last_error();
	return inode_set_has(created, &status);
}

static void finish(struct backend_sandbox *sandbox, int status)
{
	while (dispatch(sandbox) && !is_populated(sandbox))
		;
	decoder_emit(sandbox->decoder, (struct event){.op = OP_EXIT, .status = status});
}

static void destroy(struct backend_sandbox *common)
{
	struct rootless_sandbox *sandbox = rootless_of(common);

	/* The gate is this process's child, except in the watchdog. */
	if (sandbox->gate >= 0)
		waitid(P_PIDFD, sandbox->gate, &(siginfo_t){}, WEXITED | WNOHANG);
	closep(&sandbox->gate);
	closep(&sandbox->control);
	closep(&sandbox->events);
	closep(&sandbox->marker);
	if (sandbox->state)
		munmap(sandbox->state, sizeof(*sandbox->state));
}

const struct backend rootless_backend = {
	.name = "rootless",
	.forbids_nesting = true,
	.self_test_path = ROOTLESS_SELF_TEST_PATH,
	.create = create,
	.listen = open_proxy_sockets,
	.own_listeners = 1,
	.start = start,
	.enter = enter,
	.self_test = self_test,
	.watch = watch,
	.dispatch = dispatch,
	.wait = wait_for_command,
	.emit = emit,
	.is_outside = is_outside,
	.update = update,
	.is_populated = is_populated,
	.terminate = terminate,
	.kill = kill_all,
	.collect_usage = collect_usage,
	.has_created = has_created,
	.finish = finish,
	.destroy = destroy,
};
