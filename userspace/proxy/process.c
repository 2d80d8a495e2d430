// SPDX-License-Identifier: GPL-2.0-only
/* The proxy as its parent sees it. */

#include "base/file.h"
#include "proxy/server.h"
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define NOBODY 65534
#define REPORT_BUFFER (4 << 20)

static int open_door(bool ipv6, bool udp, struct door *ret)
{
	_cleanup_close_ int fd =
		socket(ipv6 ? AF_INET6 : AF_INET,
	               (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct endpoint loopback = {{0, ipv6 ? 1 : IPV4_MAPPED | INADDR_LOOPBACK}};
	union socket_address address;
	socklen_t size = endpoint_to_socket(&loopback, &address), cookie_size = sizeof(ret->cookie);

	if (fd < 0 || bind(fd, &address.any, size) < 0 || (!udp && listen(fd, SOMAXCONN) < 0) ||
	    getsockname(fd, &address.any, &size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &ret->cookie, &cookie_size) < 0)
		return last_error();
	endpoint_from_socket(&address.any, &loopback);
	ret->port = loopback.port;
	return TAKE_FD(fd);
}

static int shed_privilege(const struct user *user, const int *keep, size_t count)
{
	const struct user nobody = {NOBODY, NOBODY};
	struct rlimit files;
	sigset_t signals;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	if (setsid() < 0 || chdir("/") < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
		return last_error();
	return fds_close_others(keep, count) ?: fds_detach_streams(STDERR_FILENO)
		?: user_become(user->uid ? user : &nobody)
		?: prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "cordon-proxy") < 0 ? last_error() : 0;
}

/* The first message says whether it is ready. */
static _Noreturn void run(struct server *server, const struct user *user, const int fds[DOORS + 1])
{
	int r = shed_privilege(user, fds, DOORS + 1) ?: server_init(server, fds);

	if (send(server->reports, &r, sizeof(r), 0) == sizeof(r) && r >= 0)
		server_run(server);
	_exit(r < 0);
}

static int spawn(const struct ruleset *ruleset, const struct user *user, int fds[DOORS + 1],
                 struct proxy *proxy)
{
	int channel[2], size = REPORT_BUFFER, r = -ECHILD;

	proxy->standins = mmap(NULL, sizeof(standin_names), PROT_READ | PROT_WRITE,
	                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (proxy->standins == MAP_FAILED) {
		proxy->standins = NULL;
		return last_error();
	}
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
		return last_error();
	proxy->reports = channel[0];
	fds[DOORS] = channel[1];
	if (setsockopt(channel[1], SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
		setsockopt(channel[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));

	proxy->pid = fork();
	if (proxy->pid < 0)
		return last_error();
	if (!proxy->pid)
		run(&(struct server){ruleset, proxy->standins, channel[1]}, user, fds);
	closep(&fds[DOORS]);
	return recv(proxy->reports, &r, sizeof(r), 0) < 0 ? last_error() : r;
}

int proxy_start(const struct ruleset *ruleset, const struct user *user, struct proxy *ret)
{
	int fds[DOORS + 1] = {[0 ... DOORS] = -EBADF}, r = 0;

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		for (int udp = 0; udp < 2; udp++) {
			int door = DOOR(ipv6, udp);

			fds[door] = open_door(ipv6, udp, &ret->doors[door]);
			/* A host may lack IPv6, or have its loopback down: there is nothing to
			 * serve. */
			if (fds[door] < 0 && fds[door] != -EAFNOSUPPORT &&
			    fds[door] != -EADDRNOTAVAIL)
				r = fds[door];
		}
	}
	r = r ?: spawn(ruleset, user, fds, ret);
	/* Only the proxy holds its sockets, so they die with it. */
	for (size_t i = 0; i < ELEMENTS(fds); i++)
		closep(&fds[i]);
	return r < 0 ? log_error(r, "cannot start the proxy: %m") : 0;
}

void proxy_stop(struct proxy *proxy)
{
	struct pollfd gone = {proxy->reports};

	if (proxy->pid <= 0)
		return;
	/* It gets a moment to pass on what the sandbox sent last. */
	shutdown(proxy->reports, SHUT_WR);
	if (poll(&gone, 1, PROXY_GRACE_MS + 500) <= 0)
		kill(proxy->pid, SIGKILL);
	waitpid(TAKE_AS(proxy->pid, 0), NULL, 0);
}

void proxy_clear(struct proxy *proxy)
{
	proxy_stop(proxy);
	closep(&proxy->reports);
	if (proxy->standins)
		munmap(TAKE_PTR(proxy->standins), sizeof(standin_names));
}

int proxy_receive(const struct proxy *proxy, struct proxy_report *ret)
{
	ssize_t size = recv(proxy->reports, ret, sizeof(*ret), MSG_DONTWAIT);

	if (size < 0)
		return last_error();
	if (size != sizeof(*ret) || ret->op >= OP_START || ret->verdict >= VERDICTS)
		return -EPIPE;
	ret->host[sizeof(ret->host) - 1] = 0;
	ret->detail[sizeof(ret->detail) - 1] = 0;
	return 0;
}
