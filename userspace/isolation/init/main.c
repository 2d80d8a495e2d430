// SPDX-License-Identifier: GPL-2.0-only
/*
 * cordon-init microvm|gvisor
 *
 * The first process on the other kernel. It reads its settings from the shim, forks the spawner,
 * and then runs the link. When `run` hangs up, the spawner exits and every process gets SIGTERM.
 * Once all have gone, so does the kernel.
 */

#include "base/file.h"
#include "base/log.h"
#include "base/message.h"
#include "base/process.h"
#include "isolation/init/boot.h"
#include "isolation/init/file_relay.h"
#include "isolation/init/mounts.h"
#include "isolation/init/network.h"
#include "isolation/init/socket_calls.h"
#include "isolation/init/user.h"
#include "isolation/link/settings.h"
#include "spawner/protocol.h"
#include "spawner/spawner.h"
#include <limits.h>
#include <linux/random.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_SEED_WORDS 16
#define MAX_OPEN_FILES 16384

struct init {
	bool is_microvm;
	int transport, files;
	strings settings;
	struct socket_calls calls;
	pid_t spawner;
};

/* A guest that was restored has the same random state as all the others from the same saved one. */
static int reseed(const strings *settings)
{
	_cleanup_close_ int device = open("/dev/random", O_WRONLY | O_CLOEXEC);
	struct {
		int bits, size;
		uint64_t words[MAX_SEED_WORDS];
	} seed = {};
	const char *word;
	size_t count = 0;

	settings_for_each(word, settings, SET_SEED)
		seed.words[count++ % MAX_SEED_WORDS] ^= strtoull(word, NULL, 10);
	seed.size = sizeof(seed.words);
	seed.bits = (int)count * 64;
	if (!count || ioctl(device, RNDADDENTROPY, &seed) < 0 || ioctl(device, RNDRESEEDCRNG) < 0)
		return log_error(errno, "cannot seed the random number generator: %m");
	return 0;
}

/* The kernel makes the secrets of its network stack at their first use, so the seed comes first. */
static int set_up_microvm(struct init *init)
{
	const char *hostname = settings_get(&init->settings, SET_HOSTNAME);
	int64_t now = (int64_t)settings_number(&init->settings, SET_NANOSECONDS);
	int r = reseed(&init->settings);

	if (r < 0)
		return r;
	init->calls.proc = open("/proc", O_PATH | O_CLOEXEC);
	if (init->calls.proc < 0 || sethostname(hostname, strlen(hostname)) < 0 ||
	    clock_settime(CLOCK_REALTIME, &(struct timespec){.tv_sec = now / 1000000000,
	                                                     .tv_nsec = now % 1000000000}) < 0)
		return log_error(errno, "cannot set the guest's name and time: %m");
	/* Init holds a descriptor for each channel. */
	setrlimit(RLIMIT_NOFILE,
	          &(struct rlimit){.rlim_cur = MAX_OPEN_FILES, .rlim_max = MAX_OPEN_FILES});
	/* Only root may have use for more of the kernel than is loaded. */
	if (!settings_get(&init->settings, SET_ROOT))
		file_write_at(init->calls.proc, "sys/kernel/modprobe", "\n");
	r = network_set_up(init->calls.proc);
	if (r >= 0)
		r = file_relay_start(HOST_FILES, init->files, init->calls.proc);
	return r < 0 ? r : mounts_set_up(&init->settings);
}

/* A port reads as ended until the host's side has connected. The guest is saved while it waits
 * here. */
static int receive_settings(struct init *init)
{
	int r;

	if (init->is_microvm)
		log_plain(INIT_BOOTED);
	while ((r = stream_read(init->transport, &(char){0}, 1)) == -EPIPE && init->is_microvm)
		usleep(1000);
	if (r >= 0)
		r = stream_write(init->transport, "", 1);
	if (r >= 0)
		r = settings_read(init->transport, &init->settings);
	return r < 0 ? log_error(r, "cannot read the settings: %m") : 0;
}

/* Tells init on `socket` that all is well, along with the seccomp listener if there is one. */
static int become_spawner(const struct init *init, int socket)
{
	int listener = init->is_microvm ? socket_calls_filter() : 0;

	if (listener < 0) {
		log_message(listener, "cannot install the seccomp filter: %m");
		return EXIT_CORDON;
	}
	if ((init->is_microvm ? user_enter_microvm : user_enter_gvisor)(&init->settings) < 0 ||
	    user_take_surroundings(&init->settings) < 0 ||
	    message_send(socket, "", 1, &listener, init->is_microvm, 0) < 0 ||
	    dup2(socket, SPAWNER_SOCKET) < 0 || close_range(STDERR_FILENO + 1, INT_MAX, 0) < 0)
		return EXIT_CORDON;
	return spawner_main();
}

/* Returns the socket to the spawner. */
static int start_spawner(struct init *init)
{
	struct ancillary_data passed;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
	    (init->spawner = fork()) < 0)
		return log_error(errno, "cannot start the spawner: %m");
	if (!init->spawner)
		_exit(become_spawner(init, ends[1]));
	close(ends[1]);
	if (message_receive(ends[0], &(char){0}, 1, &passed, 0) <= 0)
		return -ECHILD;
	init->calls.listener = passed.count ? passed.fds[0] : -EBADF;
	return ends[0];
}

/* Neither kernel shares abstract names with the host, and `cordon why` needs this one. */
static int forward_control_socket(const struct init *init)
{
	const char *name = settings_get(&init->settings, SET_CONTROL_SOCKET);
	struct link_address address = {.type = SOCK_SEQPACKET, .socket.ss_family = AF_UNIX};
	char *path = ((struct sockaddr_un *)&address.socket)->sun_path;
	int listener;

	address.size = sizeof(sa_family_t) +
	               snprintf(path, sizeof(((struct sockaddr_un *)0)->sun_path), "%s", name);
	path[0] = 0;
	listener = link_socket_listen(&address);
	if (listener < 0)
		return log_error(listener, "cannot listen at %s: %m", name);
	link_add_listener(init->calls.link, listener, &address);
	return 0;
}

/* Returns false once no process is left. */
static bool reap(const struct init *init, int signals)
{
	int status;
	pid_t pid;

	while (read(signals, &(struct signalfd_siginfo){}, sizeof(struct signalfd_siginfo)) > 0)
		;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
		if (pid != init->spawner)
			continue;
		if (!WIFSTOPPED(status))
			kill(-1, SIGTERM);
		kill(WIFSTOPPED(status) ? pid : -1, SIGCONT);
	}
	return pid == 0;
}

static int serve(struct init *init, int signals)
{
	struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
	                           {.fd = init->calls.listener, .events = POLLIN}};
	uint64_t next_check = 0;
	int timeout = -1;

	link_announce(init->calls.link);
	for (;;) {
		int r = link_run(init->calls.link, watched, ELEMENTS(watched), timeout);

		if (r < 0)
			return log_error(r, "the link to the host has failed: %m");
		if (watched[0].revents && !reap(init, signals))
			return 0;
		if (watched[1].revents & POLLIN)
			socket_calls_serve(&init->calls);
		if (init->calls.ports.count && (timeout < 0 || monotonic_now() >= next_check)) {
			timeout = socket_calls_close_ports(&init->calls);
			next_check = monotonic_now() + timeout;
		}
	}
}

/* gVisor knows the user as its root. */
static uid_t user_of_commands(const struct init *init)
{
	return init->is_microvm && !settings_get(&init->settings, SET_ROOT)
	               ? settings_number(&init->settings, SET_UID)
	               : 0;
}

static int run(struct init *init)
{
	int r = init->is_microvm ? boot(&init->transport, &init->files) : 0, signals;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (r >= 0)
		r = receive_settings(init);
	if (r >= 0 && init->is_microvm)
		r = set_up_microvm(init);
	if (r >= 0)
		r = start_spawner(init);
	if (r < 0)
		return r;
	init->calls.link = link_new(&(struct link_params){.transport = init->transport,
	                                                  .first = r,
	                                                  .is_guest = true,
	                                                  .pipe_owner = user_of_commands(init),
	                                                  .connect = socket_calls_connect,
	                                                  .listen = link_socket_listen});
	signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0)
		return log_error(errno, "cannot watch signals: %m");
	r = forward_control_socket(init);
	return r < 0 ? r : serve(init, signals);
}

int main(int argc, char **argv)
{
	static struct init init = {.transport = RUNTIME_LINK_FD};
	int r;

	if (argc != 2 || getpid() != 1) {
		log_notice(INIT_PROGRAM " is started by cordon, and is of no use alone");
		return EXIT_CORDON;
	}
	prctl(PR_SET_NAME, INIT_PROGRAM);
	init.is_microvm = streq(argv[1], "microvm");
	r = run(&init);
	if (init.is_microvm) {
		tcdrain(STDERR_FILENO);
		reboot(RB_AUTOBOOT);
	}
	return r < 0 ? EXIT_CORDON : EXIT_SUCCESS;
}
