// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The proxy parses what a sandbox sends, holds secrets, and runs outside the sandbox, often as the
 * user. So that a bug in it gives little away, it loses its rights in three stages:
 *
 *   1. Before the exec, cordon drops root and every capability, and sets no_new_privs.
 *   2. Once it is set up, Landlock leaves it the resolver's files and the trusted roots to read,
 *      and nothing to write or execute.
 *   3. Then seccomp leaves it the calls of its event loop. Any other call fails with EPERM.
 *
 * Only after that does it read from a listener. The filter alone rules out writing files, running
 * programs, unix sockets and signals to others, so a kernel without Landlock loses only the limit
 * on reading.
 */

#include "proxy/core/confine.h"

#include "base/file.h"
#include "base/landlock.h"
#include "policy/resolve/pattern.h"
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/netlink.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define WITH_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(WITH_ASAN)
#define WITH_ASAN
#endif

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* A path that the proxy's user cannot reach needs no rule, and is no error. */
static int allow_reading(int ruleset, const char *path)
{
	int r = landlock_allow_path(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE);

	return r == -ENOENT || r == -ENOTDIR || r == -EACCES || r == -ELOOP ? 0 : r;
}

/*
 * A Landlock rule sticks to an inode, and network managers replace the resolver's files by rename.
 * So the rule goes on the directory into which `path` leads. Early in boot that directory may not
 * exist yet, and the rule then goes on its nearest ancestor, but never on "/".
 */
static int allow_replaced_file(int ruleset, const char *path)
{
	_cleanup_free_ char *target = path_resolve(path, NULL, NULL);
	_cleanup_free_ char *directory = path_parent(target);

	while (!streq(directory, "/") && access(directory, F_OK) < 0)
		replace(&directory, path_parent(directory));
	return allow_reading(ruleset, streq(directory, "/") ? target : directory);
}

/* OpenSSL opens a root by its hashed name on demand. Such a name is a link to anywhere. */
static int allow_roots(int ruleset, const char *directory)
{
	_cleanup_(closedirp) DIR *listing = opendir(directory);
	int r = allow_reading(ruleset, directory);

	for (const struct dirent *entry; r >= 0 && listing && (entry = readdir(listing));) {
		_cleanup_free_ char *path = xformat("%s/%s", directory, entry->d_name);

		if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0)
			r = allow_reading(ruleset, path);
	}
	return r;
}

static int allow_needed_files(int ruleset, const char *root_directories)
{
	/* /etc/resolv.conf can become a file, or a link into one of the others, at any time. */
	static const char *const directories[] = {
		"/etc",         "/run/systemd/resolve", "/run/NetworkManager", "/run/resolvconf",
		"/dev/urandom", /* an old c-ares takes its queries' ids from there */
	};
	static const char *const files[] = {"/etc/resolv.conf", "/etc/hosts"};
	_cleanup_free_ char *list = xstrdup(root_directories ?: "");
	char *rest = list;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ELEMENTS(directories); i++)
		r = allow_reading(ruleset, directories[i]);
	for (size_t i = 0; r >= 0 && i < ELEMENTS(files); i++)
		r = allow_replaced_file(ruleset, files[i]);
	while (r >= 0 && rest)
		r = allow_roots(ruleset, strsep(&rest, ":"));
	return r;
}

static int apply_landlock(const char *root_directories)
{
	_cleanup_close_ int ruleset = -EBADF;
	struct landlock_rights handled;
	int abi = landlock_abi(), r;

	if (abi <= 0)
		return abi;
	handled = landlock_known_rights(abi);
	handled.net &= ~LANDLOCK_ACCESS_NET_CONNECT_TCP;
	ruleset = landlock_create(&handled);
	if (ruleset < 0)
		return ruleset;
	r = allow_needed_files(ruleset, root_directories);
	if (r < 0)
		return r;
	return landlock_restrict(ruleset);
}

/* These calls are allowed with any arguments. libseccomp skips those that a machine lacks. */
/* clang-format off */
static const int plain_calls[] = {
	/* The event loop, and the relay's pipes. */
	SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),
	SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close),
	SCMP_SYS(pipe2), SCMP_SYS(splice),
	/* Sockets. getifaddrs() binds its netlink socket. */
	SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(bind), SCMP_SYS(shutdown),
	SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(sendmsg),
	SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
	/* The resolver's files, and the roots. */
	SCMP_SYS(stat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(lseek),
	/* The C library. */
	SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
	SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(getrandom),
	SCMP_SYS(uname), SCMP_SYS(sysinfo), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall), SCMP_SYS(exit_group),
#ifdef WITH_ASAN
	SCMP_SYS(sigaltstack), SCMP_SYS(sched_yield), SCMP_SYS(pipe), SCMP_SYS(readlink),
#endif
};
/* clang-format on */

#define EQUALS(index, value)                                                                       \
	{                                                                                          \
		.arg = (index), .op = SCMP_CMP_EQ, .datum_a = (value)                              \
	}
#define MASKED(index, mask, value)                                                                 \
	{                                                                                          \
		.arg = (index), .op = SCMP_CMP_MASKED_EQ, .datum_a = (mask), .datum_b = (value)    \
	}
#define IP_SOCKET(family, type)                                                                    \
	{                                                                                          \
		EQUALS(0, family), MASKED(1, ~(uint32_t)SOCKET_FLAGS, type), EQUALS(2, 0)          \
	}

static int add_rules(scmp_filter_ctx filter)
{
	/* Each call is allowed if all the tests of one of its rows hold. */
	const struct limited_call {
		int call;
		struct scmp_arg_cmp tests[3];
	} limited_calls[] = {
		{SCMP_SYS(socket), IP_SOCKET(AF_INET, SOCK_STREAM)},
		{SCMP_SYS(socket), IP_SOCKET(AF_INET, SOCK_DGRAM)},
		{SCMP_SYS(socket), IP_SOCKET(AF_INET6, SOCK_STREAM)},
		{SCMP_SYS(socket), IP_SOCKET(AF_INET6, SOCK_DGRAM)},
		{SCMP_SYS(socket), {EQUALS(0, AF_NETLINK), EQUALS(2, NETLINK_ROUTE)}},
		{SCMP_SYS(open), {MASKED(1, WRITING_FLAGS, O_RDONLY)}},
		{SCMP_SYS(openat), {MASKED(2, WRITING_FLAGS, O_RDONLY)}},
		{SCMP_SYS(mmap), {MASKED(2, PROT_EXEC, 0)}},
		{SCMP_SYS(mprotect), {MASKED(2, PROT_EXEC, 0)}},
		{SCMP_SYS(ioctl), {EQUALS(1, FIONREAD)}},
		{SCMP_SYS(fcntl), {EQUALS(1, F_GETFD)}},
		{SCMP_SYS(fcntl), {EQUALS(1, F_SETFD)}},
		{SCMP_SYS(fcntl), {EQUALS(1, F_GETFL)}},
		{SCMP_SYS(fcntl), {EQUALS(1, F_SETFL)}},
		{SCMP_SYS(fcntl), {EQUALS(1, F_SETPIPE_SZ)}},
		/* abort() signals the process itself. */
		{SCMP_SYS(tgkill), {EQUALS(0, getpid())}},
	};
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ELEMENTS(plain_calls); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0);
	for (size_t i = 0; r >= 0 && i < ELEMENTS(limited_calls); i++) {
		const struct limited_call *row = &limited_calls[i];
		unsigned count = 0;

		while (count < ELEMENTS(row->tests) && row->tests[count].op)
			count++;
		r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, row->call, count, row->tests);
	}
	return r;
}

static int apply_seccomp(void)
{
	_cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r;

	if (!filter)
		return -ENOMEM;
	/* Without this, libseccomp turns every errno of the kernel into ECANCELED. */
	r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	if (r < 0)
		return r;
	r = add_rules(filter);
	if (r < 0)
		return r;
	return seccomp_load(filter);
}

int proxy_confine(const char *root_directories)
{
	int r;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return last_error();
	r = apply_landlock(root_directories);
	if (r < 0)
		return r;
	return apply_seccomp();
}
