// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/shim/server.h"

#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "isolation/link/link.h"
#include "isolation/link/settings.h"
#include "isolation/shim/file_server.h"
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>

#define START_MS 120000
#define LAST_WORDS_MS 500
#define SEED_WORDS 8

enum socket_to_runtime {
	TO_LINK,
	TO_FILES,
	TO_CONTROL,
	TO_ERRORS,
	SOCKETS,
};

struct server {
	strings settings;
	int ours[SOCKETS], theirs[SOCKETS];
	char errors[4096]; /* the last that the runtime and init have printed */
};

static int prepare_files(const strings *settings)
{
	const char *path, *contents = settings_get(settings, SET_CONTENTS);
	int r;

	settings_for_each(path, settings, SET_DIRECTORY) {
		r = directories_make(path);
		if (r < 0)
			return log_error(r, "cannot make %s: %m", path);
	}
	path = settings_get(settings, SET_FILE);
	r = path ? file_replace(path, contents, strlen(contents)) : 0;
	return r < 0 ? log_error(r, "cannot write %s: %m", path) : 0;
}

/*
 * The runtime gets neither the command's variables, some of which would change what it does, nor
 * its working directory, where QEMU would look for firmware. It gets one that any policy lets it
 * read.
 */
static _Noreturn void become_runtime(const struct server *server)
{
	static const int numbers[SOCKETS] = {[TO_LINK] = RUNTIME_LINK_FD,
	                                     [TO_FILES] = RUNTIME_FILES_FD,
	                                     [TO_CONTROL] = RUNTIME_CONTROL_FD,
	                                     [TO_ERRORS] = STDERR_FILENO};
	char *tmpdir = xformat("TMPDIR=%s", getenv("TMPDIR") ?: "/tmp");
	strings arguments = {};
	const char *word;
	sigset_t none;

	settings_for_each(word, &server->settings, SET_ARGUMENT)
		vec_push(&arguments, xstrdup(word));
	vec_push(&arguments, NULL);
	for (int i = 0; i < SOCKETS; i++)
		dup2(server->theirs[i], numbers[i]);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	if (!settings_get(&server->settings, SET_SERVE_FILES))
		close_range(STDERR_FILENO + 1, ~0U, 0);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (chdir("/proc/self") == 0)
		execve(arguments.items[0] ?: "", arguments.items, (char *[]){tmpdir, NULL});
	log_message(errno, "%s: %m", arguments.items[0]);
	_exit(EXIT_CORDON);
}

/* Their ends get numbers above those that they are to have in the runtime. */
static int make_sockets(struct server *server)
{
	for (int i = 0; i < SOCKETS; i++) {
		int ends[2];

		if (i == TO_ERRORS ? pipe2(ends, O_CLOEXEC) < 0
		                   : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
			return last_error();
		server->ours[i] = ends[0];
		server->theirs[i] = fcntl(ends[1], F_DUPFD_CLOEXEC, SHIM_FDS_END);
		closep(&ends[1]);
		if (server->theirs[i] < 0)
			return last_error();
	}
	return 0;
}

/* Returns a pidfd of the file server. */
static int start_file_server(const struct server *server)
{
	pid_t pid = fork();

	if (pid)
		return pid < 0 ? last_error() : process_open(pid);
	dup2(server->theirs[TO_ERRORS], STDERR_FILENO);
	fds_close_others(&server->ours[TO_FILES], 1);
	_exit(file_server_main(server->ours[TO_FILES], &server->settings));
}

static int start_runtime(struct server *server)
{
	const char *control = settings_get(&server->settings, SET_CONTROL) ?: "";
	pid_t pid = fork();

	if (pid < 0)
		return last_error();
	if (!pid)
		become_runtime(server);
	return stream_write(server->ours[TO_CONTROL], control, strlen(control));
}

/* Guests that were restored from one saved guest differ only by the seed. */
static int add_seed(strings *settings)
{
	uint64_t seed[SEED_WORDS];

	if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
		return last_error();
	for (size_t i = 0; i < SEED_WORDS; i++)
		settings_add(settings, SET_SEED, "%llu", (unsigned long long)seed[i]);
	return 0;
}

/* The commands on the other kernel start as this process did. */
static int describe_self(strings *settings)
{
	_cleanup_free_ gid_t *groups = xcalloc(NGROUPS_MAX, sizeof(*groups));
	_cleanup_free_ char *cwd = getcwd(NULL, 0);
	int count = getgroups(NGROUPS_MAX, groups);
	struct utsname system;
	struct rlimit files;

	if (!cwd || count < 0 || uname(&system) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
		return last_error();
	for (char **variable = environ; *variable; variable++)
		settings_add(settings, SET_VARIABLE, "%s", *variable);
	for (int i = 0; i < count; i++)
		settings_add(settings, SET_GROUP, "%u", groups[i]);
	settings_add(settings, SET_UID, "%u", getuid());
	settings_add(settings, SET_GID, "%u", getgid());
	settings_add(settings, SET_CWD, "%s", cwd);
	settings_add(settings, SET_HOSTNAME, "%s", system.nodename);
	settings_add(settings, SET_OPEN_FILES, "%lu", files.rlim_cur);
	settings_add(settings, SET_MAX_OPEN_FILES, "%lu", files.rlim_max);
	/* The link and the file server hold a descriptor for each of the guest's. */
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	return add_seed(settings);
}

/* Returns false once the pipe has ended. */
static bool read_errors(struct server *server)
{
	char *errors = server->errors;
	size_t used = strlen(errors), half = sizeof(server->errors) / 2;
	ssize_t size;

	if (used > half) {
		memmove(errors, errors + used - half, half + 1);
		used = half;
	}
	size = read(server->ours[TO_ERRORS], errors + used, half - 1);
	errors[used + MAX(size, 0)] = 0;
	return size > 0;
}

static void print_errors(struct server *server)
{
	char *rest = server->errors;

	for (int i = 0; i < 64 &&
	                poll(&(struct pollfd){.fd = server->ours[TO_ERRORS], .events = POLLIN}, 1,
	                     LAST_WORDS_MS) > 0 &&
	                read_errors(server);
	     i++)
		;
	for (const char *line; (line = strsep(&rest, "\r\n"));)
		if (*line)
			log_notice("  %s", startswith(line, "cordon: ") ?: line);
}

/*
 * Init asks for the settings with one byte, so that the time in them is fresh. Until the link runs,
 * the guest is as `run` has prepared it, and no command has run there.
 */
static int send_settings(struct server *server)
{
	struct pollfd watched[] = {{.fd = server->ours[TO_LINK], .events = POLLIN},
	                           {.fd = server->ours[TO_ERRORS], .events = POLLIN}};
	struct timespec now;
	int r = stream_write(server->ours[TO_LINK], "", 1);

	while (r >= 0 && !watched[0].revents) {
		if (poll(watched, ELEMENTS(watched), START_MS) <= 0)
			return -ETIMEDOUT;
		if (watched[1].revents && !read_errors(server))
			watched[1].fd = -EBADF;
	}
	if (r >= 0)
		r = stream_read(server->ours[TO_LINK], &(char){0}, 1);
	if (r < 0)
		return r;
	clock_gettime(CLOCK_REALTIME, &now);
	settings_add(&server->settings, SET_NANOSECONDS, "%lld",
	             now.tv_sec * 1000000000LL + now.tv_nsec);
	return settings_write(&server->settings, server->ours[TO_LINK]);
}

/* Sets *ret_files to a pidfd of the file server, if there is one. */
static int start(struct server *server, int *ret_files)
{
	int r = settings_read(SHIM_SETTINGS_FD, &server->settings);

	close(SHIM_SETTINGS_FD);
	if (r >= 0)
		r = describe_self(&server->settings);
	if (r >= 0)
		r = prepare_files(&server->settings);
	if (r >= 0)
		r = make_sockets(server);
	if (r >= 0)
		r = start_runtime(server);
	if (r >= 0 && settings_get(&server->settings, SET_SERVE_FILES))
		r = *ret_files = start_file_server(server);
	if (r < 0)
		return r;
	for (int i = 0; i < SOCKETS; i++)
		closep(&server->theirs[i]);
	closep(&server->ours[TO_FILES]);
	return send_settings(server);
}

/* Runs the link until the guest is ready, or else until its end. */
static int run_link(struct server *server, struct link *link, int files, bool until_ready)
{
	struct pollfd watched[] = {{.fd = server->ours[TO_ERRORS], .events = POLLIN},
	                           {.fd = files, .events = POLLIN}};
	uint64_t deadline = monotonic_now() + START_MS;

	while (!until_ready || !link_peer_is_ready(link)) {
		int r = link_run(link, watched, ELEMENTS(watched), until_ready ? START_MS : -1);

		if (r < 0)
			return r;
		if (watched[0].revents && !read_errors(server))
			watched[0].fd = -EBADF;
		if (watched[1].revents)
			return -EPIPE;
		if (until_ready && monotonic_now() >= deadline)
			return -ETIMEDOUT;
	}
	return 0;
}

static bool run_has_hung_up(int spawner)
{
	struct pollfd watched = {.fd = spawner, .events = POLLRDHUP};

	return poll(&watched, 1, 0) > 0;
}

int server_main(int ready)
{
	struct server server = {.ours[TO_ERRORS] = -EBADF};
	_cleanup_(link_freep) struct link *link = NULL;
	_cleanup_close_ int files = -EBADF;
	int r;

	signal(SIGCHLD, SIG_DFL);
	setsid();
	fcntl(SHIM_SPAWNER_FD, F_SETFD, FD_CLOEXEC);
	fcntl(ready, F_SETFD, FD_CLOEXEC);
	r = fds_detach_streams(STDOUT_FILENO);
	if (r >= 0)
		r = start(&server, &files);
	if (r >= 0) {
		link = link_new(&(struct link_params){.transport = server.ours[TO_LINK],
		                                      .first = dup(SHIM_SPAWNER_FD),
		                                      .connect = link_socket_connect,
		                                      .listen = link_socket_listen});
		r = run_link(&server, link, files, true);
	}
	if (r < 0) {
		log_message(r,
		            r == -EPIPE || r == -ECONNRESET ? "%s did not start:"
		                                            : "%s did not start: %m",
		            settings_get(&server.settings, SET_ARGUMENT) ?: SHIM_PROGRAM);
		print_errors(&server);
		log_notice("%s",
		           settings_get(&server.settings, SET_ADVICE) ?: "nothing was started");
		stream_write(ready, &r, sizeof(r));
		strings_clear(&server.settings);
		return EXIT_CORDON;
	}
	strings_clear(&server.settings);
	/* A lasting sandbox keeps none of the caller's streams. */
	if (ready == SHIM_CALLER_FD)
		fds_detach_streams(STDERR_FILENO);
	close(ready);
	r = run_link(&server, link, files, false);
	if (run_has_hung_up(SHIM_SPAWNER_FD))
		return EXIT_SUCCESS;
	log_notice(r == -EBADMSG ? "the sandbox's kernel has broken the protocol, so it is ended"
	                         : "the sandbox's kernel has ended");
	print_errors(&server);
	return EXIT_CORDON;
}
