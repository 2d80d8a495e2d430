// SPDX-License-Identifier: GPL-2.0-only
/* The gate's first thread. It takes rules from `run`, reaps the sandbox's processes, and ends them.
 */

#include "base/file.h"
#include "base/landlock.h"
#include "base/message.h"
#include "base/process.h"
#include "gate/children.h"
#include "gate/datagram_route.h"
#include "gate/file_rule.h"
#include "gate/filters.h"
#include "gate/host_mounts.h"
#include "gate/limits.h"
#include "gate/own_sockets.h"
#include "gate/port_reservation.h"
#include "gate/process_tree.h"
#include "gate/redirect.h"
#include "gate/workers.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/utsname.h>

#define TICK_MS 200
#define KILL_AGAIN_MS 5
#define REAP_AGAIN_MS 1

struct gate gate = {.tables_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};

static int confirm_rules(void)
{
	struct gate_message message = {.type = GATE_RULES_IN_FORCE, .value = gate.command};

	return message_send(GATE_CONTROL_FD, &message, sizeof(message), NULL, 0, MSG_DONTWAIT);
}

static int install_tables(const struct gate_setup *setup, int memfd)
{
	size_t size = setup->rows * sizeof(union row);
	union row *rows = mmap(NULL, size, PROT_READ, MAP_PRIVATE, memfd, 0);
	HOLD_FOR_WRITING(&gate.tables_lock);

	if (rows == MAP_FAILED)
		return last_error();
	if (gate.tables.rows)
		munmap(gate.tables.rows, gate.tables.count * sizeof(union row));
	gate.tables = (struct tables){.layout = setup->layout, .rows = rows, .count = setup->rows};
	return 0;
}

/* Takes the next message from `run`, and puts its rules in force. */
static int receive_rules(struct gate_setup *ret, struct ancillary_data *ret_fds)
{
	ssize_t size = message_receive(GATE_CONTROL_FD, ret, sizeof(*ret), ret_fds, 0);

	if (size != sizeof(*ret) || !ret_fds->count)
		return -EPIPE;
	return install_tables(ret, ret_fds->fds[GATE_FD_RULES]);
}

static int open_proc(void)
{
	char self[32] = "";

	gate.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	gate.own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (gate.own_fds < 0 || readlinkat(gate.proc, "self", self, sizeof(self) - 1) < 0)
		return log_error(errno, "the rootless back end needs /proc: %m");
	if (strtol(self, NULL, 10) != gate.pid)
		return log_error(EINVAL,
		                 "/proc shows another PID namespace; mount this one's there");
	return 0;
}

/* The gate holds no secret, but a process that could trace it could do all that it can. */
static int confine_self(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* Each caller's own umask is applied instead. */
	umask(0);
	if (chdir("/") < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, GATE_PROGRAM) < 0)
		return last_error();
	return (int)or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &gate_filter));
}

/* The command names the descriptor, and keeps it open until it gets an answer. */
static int fetch_listener(void)
{
	_cleanup_close_ int pidfd = process_open(gate.command), listener = -EBADF;
	int number;

	/* A command that could not confine itself has said why. */
	if (read(GATE_SECCOMP_FD, &number, sizeof(number)) != sizeof(number))
		return -ECHILD;
	listener = (int)syscall(SYS_pidfd_getfd, pidfd, number, 0);
	if (listener < 0)
		return log_error(errno,
		                 "cannot use the command's descriptors: %m; the rootless back end "
		                 "needs pidfd_getfd(), which takes kernel.yama.ptrace_scope of 0 "
		                 "or 1, and under Docker --cap-add SYS_PTRACE");
	if (write(GATE_SECCOMP_FD, &number, sizeof(number)) < 0 ||
	    dup2(listener, GATE_SECCOMP_FD) < 0)
		return log_error(errno, "cannot take over the seccomp listener: %m");
	return 0;
}

static int set_up(void)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	static int (*const steps[])(void) = {host_mounts_open, own_sockets_open,
	                                     datagram_routes_open, confine_self};
	struct utsname system;
	int r;

	gate.pid = getpid();
	gate.signals_are_scoped = landlock_abi() >= LANDLOCK_ABI_SCOPES;
	/* Before that, the caller's open() returns 0 if the gate is stopped meanwhile. */
	gate.addfd_can_answer = uname(&system) == 0 && strverscmp(system.release, "7.3") >= 0;
	r = open_proc();
	if (r < 0)
		return r;
	r = receive_rules(&gate.setup, &fds);
	if (r >= 0 && fds.count < GATE_FD_DNS)
		r = -EBADMSG;
	if (r < 0) {
		log_error(r, "the gate got no rules: %m");
		return r;
	}
	/* If this fails, the client lists no name and asks for nothing. */
	checked_client_init(&gate.checked, TAKE_FD(fds.fds[GATE_FD_CHECKED]), GATE_SECCOMP_FD);
	gate.checked.leaves_stat = true;
	gate.events = TAKE_FD(fds.fds[GATE_FD_EVENTS]);
	gate.state = mmap(NULL, sizeof(*gate.state), PROT_READ | PROT_WRITE, MAP_SHARED,
	                  fds.fds[GATE_FD_STATE], 0);
	r = gate.state == MAP_FAILED ? last_error() : redirect_open(&fds);
	for (size_t i = 0; r >= 0 && i < ELEMENTS(steps); i++)
		r = steps[i]();
	if (r < 0)
		return log_error(r, "cannot start the gate: %m");
	r = fetch_listener();
	if (r < 0)
		return r;
	r = workers_start();
	return r < 0 ? log_error(r, "cannot start the gate's threads: %m") : 0;
}

static void signal_all(int signal)
{
	_cleanup_(process_list_clear) process_list processes = {};

	/* With Landlock's scope this reaches the sandbox alone, and no fork can outrun it. */
	if (gate.signals_are_scoped && kill(getppid(), 0) < 0 && errno == EPERM) {
		kill(-1, signal);
		return;
	}
	process_list_descendants(gate.pid, &processes);
	for_each(process, &processes) {
		/* A session that the sandbox began has no other process, so all in its groups can
		 * go. */
		if (signal == SIGKILL && process->session != getsid(0) && process->group > 1)
			kill(-process->group, signal);
		process_info_signal(process, signal);
	}
}

/* Returns true if the sandbox is to be killed. */
static bool read_signals(int signals)
{
	struct signalfd_siginfo signal;
	bool kill_all = false;

	while (read(signals, &signal, sizeof(signal)) == sizeof(signal)) {
		kill_all |= (int)signal.ssi_signo == GATE_SIGNAL_KILL;
		if ((int)signal.ssi_signo == GATE_SIGNAL_TERMINATE) {
			signal_all(SIGTERM);
			signal_all(SIGCONT);
		}
	}
	return kill_all;
}

/* Fails if `run` and its watchdog are both gone. */
static int update_rules(void)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	struct gate_setup setup;
	int r = receive_rules(&setup, &fds);

	if (r < 0)
		return r;
	__atomic_store_n(&gate.setup.listen, setup.listen, __ATOMIC_RELAXED);
	return confirm_rules();
}

/* Returns when the sandbox is empty, or is to be killed. */
static void supervise(int signals)
{
	struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
	                           {.fd = GATE_CONTROL_FD, .events = POLLIN}};
	uint64_t last_tick = monotonic_now();

	for (enum children children; (children = children_reap()) != CHILDREN_NONE;) {
		poll(watched, ELEMENTS(watched),
		     children == CHILDREN_TRACED ? REAP_AGAIN_MS : TICK_MS);
		if (read_signals(signals) || (watched[1].revents && update_rules() < 0))
			return;
		if (monotonic_now() - last_tick >= TICK_MS) {
			workers_check_progress();
			limits_enforce();
			port_reservations_expire();
			last_tick = monotonic_now();
		}
	}
}

static void record_usage(void)
{
	struct rusage usage;
	struct timeval cpu;

	getrusage(RUSAGE_CHILDREN, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
	assert(gate.state);
	gate.state->cpu_milliseconds = cpu.tv_sec * 1000 + cpu.tv_usec / 1000;
	gate.state->peak_memory = MAX(gate.state->peak_memory, (uint64_t)usage.ru_maxrss * 1024);
	gate.state->emptied = true;
}

int main(int argc, char **argv)
{
	sigset_t all;
	int signals;

	gate.command = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	if (gate.command <= 0) {
		log_notice(GATE_PROGRAM " is started by `cordon run`, and is of no use alone");
		return EXIT_CORDON;
	}
	/* The gate shares the command's process group, so it must sit out the terminal's signals.
	 */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	children_set_command(gate.command);
	file_rule_record_streams();
	signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0 || set_up() < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    confirm_rules() < 0)
		return EXIT_CORDON;
	supervise(signals);
	while (children_reap() != CHILDREN_NONE) {
		signal_all(SIGKILL);
		poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, KILL_AGAIN_MS);
		read_signals(signals);
	}
	limits_finish();
	record_usage();
	_exit(EXIT_SUCCESS);
}
