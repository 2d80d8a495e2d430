// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints the C source of the rootless back end's seccomp programs, and of those for checked
 * writes under BPF, for the architecture in its argument. libseccomp takes milliseconds to build
 * them, which is too long for each start.
 */

#include "checked/protocol.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define LIBSECCOMP_API_NOTIFY 5
#define BINARY_TREE 2
#define KVM_IOCTLS 0xae
#define SYS_STATMOUNT 457
#define SYS_LISTMOUNT 458

#define NAMESPACE_FLAGS                                                                            \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |             \
	 CLONE_NEWPID | CLONE_NEWNET)
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

/*
 * The sandbox may make these with any arguments. Each acts on the caller itself, on a descriptor
 * with no more access than that has, or reads only metadata. The last few can name another process,
 * and then pass a ptrace check, where Landlock refuses.
 */
static const char sandbox_calls[] =
	/* Descriptors. */
	"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek "
	"close_range "
	"dup dup2 dup3 pipe pipe2 sendfile splice tee vmsplice copy_file_range ftruncate fallocate "
	"fadvise64 readahead fsync fdatasync sync syncfs sync_file_range getdents getdents64 "
	"fgetxattr cachestat memfd_create memfd_secret "
	"io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
	/* Metadata that no rule hides. */
	"statfs fstatfs access faccessat faccessat2 name_to_handle_at getcwd chdir fchdir umask "
	/* Waiting. */
	"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
	"epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
	"timerfd_gettime "
	"inotify_init inotify_init1 inotify_rm_watch futex futex_waitv futex_wait futex_wake "
	"futex_requeue "
	"nanosleep clock_nanosleep pause restart_syscall wait4 waitid "
	/* Sockets. */
	"accept accept4 recvmmsg getsockname getsockopt "
	/* Memory. */
	"brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
	"munlockall "
	"remap_file_pages mbind get_mempolicy set_mempolicy set_mempolicy_home_node membarrier "
	"pkey_alloc pkey_free pkey_mprotect map_shadow_stack mseal shmdt "
	/* The process itself. */
	"fork vfork exit exit_group set_tid_address set_robust_list rseq arch_prctl "
	"set_thread_area "
	"get_thread_area personality getrlimit setrlimit getrusage times setsid setpgid "
	"rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
	"sigaltstack "
	"alarm getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun "
	"timer_delete "
	"sched_yield "
	/* Identities. With no capability, a process can take none but its own. */
	"getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getresuid "
	"getresgid "
	"getgroups capget capset setuid setgid setreuid setregid setresuid setresgid setfsuid "
	"setfsgid "
	"setgroups "
	/* What any user may know. */
	"uname sysinfo getcpu getrandom time gettimeofday clock_gettime clock_getres adjtimex "
	"clock_adjtime "
	"syslog getpriority ioprio_get sched_getaffinity sched_getattr sched_getparam "
	"sched_getscheduler "
	"sched_get_priority_max sched_get_priority_min sched_rr_get_interval pidfd_open "
	/* Those with a ptrace check. */
	"get_robust_list move_pages migrate_pages process_madvise";

/* The gate may make these with any arguments. */
static const char gate_calls[] =
	"read write close openat openat2 statx newfstatat fstat statfs fstatfs lseek readlinkat "
	"getdents64 "
	"pwrite64 dup2 dup3 fcntl ioctl truncate mkdirat mknodat symlinkat unlinkat renameat "
	"renameat2 "
	"linkat chmod fchmod fchmodat fchownat utimensat getxattr setxattr removexattr "
	"listxattr "
	"inotify_add_watch "
	"chdir fchdir memfd_create name_to_handle_at pread64 "
	"socket bind listen accept4 connect getsockname getpeername getsockopt setsockopt sendto "
	"sendmsg "
	"recvfrom recvmsg shutdown epoll_create1 epoll_ctl poll ppoll "
	"process_vm_readv process_vm_writev pidfd_open pidfd_getfd pidfd_send_signal kill tgkill "
	"wait4 waitid ptrace rt_tgsigqueueinfo clock_nanosleep "
	"setpriority ioprio_set prlimit64 sched_setaffinity sched_setattr sched_setparam "
	"sched_setscheduler "
	"getrusage getpid getppid gettid getsid getpgid getuid geteuid shmget shmctl "
	"semget semctl msgget msgctl "
	"landlock_create_ruleset landlock_add_rule landlock_restrict_self "
	"brk munmap mremap madvise futex rseq set_robust_list rt_sigaction rt_sigprocmask "
	"rt_sigreturn "
	"sigaltstack restart_syscall timer_create timer_settime timer_delete clock_gettime "
	"getrandom "
	"sched_getaffinity sched_yield exit exit_group";

static scmp_filter_ctx filter;

static void check(int result, const char *what)
{
	if (result >= 0)
		return;
	fprintf(stderr, "generate-filters: %s: %s\n", what, strerror(-result));
	exit(EXIT_FAILURE);
}

static void begin(const char *machine, uint32_t default_action)
{
	uint32_t architecture = seccomp_arch_resolve_name(machine);

	check(architecture ? 0 : -EINVAL, machine);
	filter = seccomp_init(default_action);
	check(filter ? 0 : -EINVAL, "seccomp_init");
	if (architecture != seccomp_arch_native()) {
		check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "seccomp_arch_remove");
		check(seccomp_arch_add(filter, architecture), machine);
	}
	/* The entry points of another architecture, such as the 32-bit ones, have other numbers. */
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)),
	      "ACT_BADARCH");
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE), "CTL_OPTIMIZE");
}

/* A call that this libseccomp does not know is left out, and so fails. */
static void allow_all(const char *names)
{
	char *copy = strdup(names), *rest = copy;

	check(copy ? 0 : -ENOMEM, "strdup");
	for (const char *name; (name = strsep(&rest, " "));) {
		int number = seccomp_syscall_resolve_name(name);

		if (number != __NR_SCMP_ERROR)
			check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0), name);
	}
	free(copy);
}

/* These allow a call, or stop it for the listener, if all the comparisons hold. */
#define ALLOW_IF(name, ...) ADD_RULE(SCMP_ACT_ALLOW, name, __VA_ARGS__)
#define NOTIFY_IF(name, ...) ADD_RULE(SCMP_ACT_NOTIFY, name, __VA_ARGS__)
#define ADD_RULE(action, name, ...)                                                                \
	check(seccomp_rule_add_array(filter, action, SCMP_SYS(name),                               \
	                             sizeof((struct scmp_arg_cmp[]){__VA_ARGS__}) /                \
	                                     sizeof(struct scmp_arg_cmp),                          \
	                             (struct scmp_arg_cmp[]){__VA_ARGS__}),                        \
	      #name)

/* The kernel ignores the upper half of an int. A call that sets it matches no IS(), and is checked.
 */
#define IS(index, value)                                                                           \
	{                                                                                          \
		.arg = (index), .op = SCMP_CMP_EQ, .datum_a = (value)                              \
	}
#define IS_NOT(index, value)                                                                       \
	{                                                                                          \
		.arg = (index), .op = SCMP_CMP_NE, .datum_a = (value)                              \
	}
#define BITS(index, mask, value)                                                                   \
	{                                                                                          \
		.arg = (index), .op = SCMP_CMP_MASKED_EQ, .datum_a = (mask), .datum_b = (value)    \
	}

/* These spare the gate the commonest calls that it would let continue. */
static void allow_shortcuts(void)
{
	static const unsigned ioctls[] = {TCGETS,     TCSETS,     TCSETSW,   TCSETSF,
	                                  TIOCGWINSZ, TIOCSWINSZ, TIOCGPGRP, TIOCSPGRP,
	                                  FIONREAD,   FIONBIO,    FIOCLEX,   FIONCLEX};
	static const unsigned fcntls[] = {F_DUPFD,     F_DUPFD_CLOEXEC, F_GETFD,     F_SETFD,
	                                  F_GETFL,     F_GETLK,         F_SETLK,     F_SETLKW,
	                                  F_OFD_GETLK, F_OFD_SETLK,     F_OFD_SETLKW};
	static const unsigned options[] = {SO_KEEPALIVE, SO_SNDBUF, SO_RCVBUF, SO_RCVTIMEO,
	                                   SO_SNDTIMEO};
	static const unsigned prctls[] = {PR_SET_NAME, PR_GET_NAME, PR_SET_PDEATHSIG,
	                                  PR_CAPBSET_READ, PR_SET_VMA};

	for (size_t i = 0; i < ELEMENTS(ioctls); i++)
		ALLOW_IF(ioctl, IS(1, ioctls[i]));
	ALLOW_IF(ioctl, BITS(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, KVM_IOCTLS << _IOC_TYPESHIFT));
	for (size_t i = 0; i < ELEMENTS(fcntls); i++)
		ALLOW_IF(fcntl, IS(1, fcntls[i]));
	ALLOW_IF(fcntl, IS(1, F_SETFL), BITS(2, O_ASYNC, 0));
	for (size_t i = 0; i < ELEMENTS(options); i++)
		ALLOW_IF(setsockopt, IS(1, SOL_SOCKET), IS(2, options[i]));
	ALLOW_IF(setsockopt, IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY));
	for (size_t i = 0; i < ELEMENTS(prctls); i++)
		ALLOW_IF(prctl, IS(0, prctls[i]));
	ALLOW_IF(socket, IS(0, AF_UNIX));
	ALLOW_IF(socketpair, IS(0, AF_UNIX));
	ALLOW_IF(open, BITS(1, O_PATH, O_PATH));
	ALLOW_IF(openat, BITS(2, O_PATH, O_PATH));
	ALLOW_IF(flock, BITS(1, LOCK_UN, LOCK_UN));
	ALLOW_IF(recvfrom, IS(4, 0));
	ALLOW_IF(rt_sigaction, IS_NOT(0, SIGCHLD));
	ALLOW_IF(rt_sigaction, IS(1, 0));
	ALLOW_IF(prlimit64, IS(0, 0));
	/* The requests from 1 to 15 act on a process that is traced already. */
	ALLOW_IF(ptrace, BITS(0, ~7ULL, 8));
	for (unsigned request = PTRACE_PEEKTEXT; request <= PTRACE_CONT; request++)
		ALLOW_IF(ptrace, IS(0, request));
}

static void add_sandbox_rules(void)
{
	allow_all(sandbox_calls);
	allow_shortcuts();
	ALLOW_IF(close, IS_NOT(0, CHECKED_FD));
	ALLOW_IF(sendto, IS(4, 0));
	ALLOW_IF(shutdown, IS(1, SHUT_WR));
	/*
	 * A namespace would give paths another meaning. See call_fds_are_stable() for CLONE_FILES.
	 * With CLONE_PTRACE a child would get a tracer, with options, that the gate has not noted.
	 */
	ALLOW_IF(clone, BITS(0, NAMESPACE_FLAGS | CLONE_PTRACE | CLONE_FILES, 0));
	ALLOW_IF(clone, BITS(0, NAMESPACE_FLAGS | CLONE_PTRACE | CLONE_THREAD, CLONE_THREAD));
	ALLOW_IF(unshare, BITS(0, ~(unsigned)(CLONE_FS | CLONE_FILES | CLONE_SYSVSEM), 0));
	/*
	 * The kernel refuses a second listener only while the gate lives. After that, a new one
	 * would receive the checked calls and could let them continue.
	 */
	ALLOW_IF(seccomp, BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0));
	/* glibc tries this for each thread, and then falls back to clone(). */
	check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0), "clone3");
}

/* The sandbox may make these too, unless its policy has hide_metadata. */
static void allow_metadata(void)
{
	allow_all("stat lstat statx readlink readlinkat listxattr llistxattr flistxattr");
	ALLOW_IF(fstat, IS_NOT(0, CHECKED_FD));
	ALLOW_IF(newfstatat, IS_NOT(0, CHECKED_FD));
}

static void add_gate_rules(void)
{
	allow_all(gate_calls);
	/* libseccomp 2.5.4 knows no names for these. Where it takes no number, the gate does
	 * without. */
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_STATMOUNT, 0);
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_LISTMOUNT, 0);
	ALLOW_IF(clone, BITS(0, NAMESPACE_FLAGS | CLONE_THREAD, CLONE_THREAD));
	ALLOW_IF(mmap, BITS(2, PROT_EXEC, 0));
	ALLOW_IF(mprotect, BITS(2, PROT_EXEC, 0));
}

/* The calls as git makes them. Most others, such as those of `rm -r`, start at a descriptor and
 * pass. */
static void add_checked_rules(void)
{
	static const unsigned creations[] = {O_WRONLY | O_CREAT | O_EXCL,
	                                     O_WRONLY | O_CREAT | O_TRUNC};
	const struct scmp_arg_cmp from_cwd = BITS(0, UINT32_MAX, (uint32_t)AT_FDCWD),
				  always = BITS(0, 0, 0);

	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW), "ACT_BADARCH");
	for (size_t i = 0; i < ELEMENTS(creations); i++) {
		NOTIFY_IF(open, IS(1, creations[i]), BITS(2, 0666, 0666));
		NOTIFY_IF(openat, from_cwd, IS(2, creations[i]), BITS(3, 0666, 0666));
	}
	NOTIFY_IF(rename, always);
	NOTIFY_IF(renameat, always);
	NOTIFY_IF(renameat2, from_cwd, IS(4, 0));
	NOTIFY_IF(link, always);
	NOTIFY_IF(linkat, from_cwd, IS(4, 0));
	NOTIFY_IF(unlink, always);
	NOTIFY_IF(rmdir, always);
	NOTIFY_IF(unlinkat, from_cwd);
	NOTIFY_IF(mkdir, always);
	NOTIFY_IF(mkdirat, from_cwd);
	/* git passes the type of the file along with the mode. */
	NOTIFY_IF(chmod, BITS(1, S_IFMT, S_IFREG));
	NOTIFY_IF(fchmodat, from_cwd, BITS(2, S_IFMT, S_IFREG));
	NOTIFY_IF(symlink, always);
	NOTIFY_IF(symlinkat, BITS(1, UINT32_MAX, (uint32_t)AT_FDCWD));
	NOTIFY_IF(close, IS(0, CHECKED_FD));
	NOTIFY_IF(fstat, IS(0, CHECKED_FD));
	NOTIFY_IF(newfstatat, IS(0, CHECKED_FD));
}

/* The calls as gVisor makes them. The self-test's mkdir() tells that the listener is served. */
static void add_gofer_rules(void)
{
	const struct scmp_arg_cmp always = BITS(0, 0, 0);

	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW), "ACT_BADARCH");
	NOTIFY_IF(openat, BITS(2, O_CREAT | O_EXCL, O_CREAT | O_EXCL));
	NOTIFY_IF(openat, BITS(2, O_CREAT | O_TRUNC, O_TRUNC));
	NOTIFY_IF(pwrite64, IS(3, 0));
	NOTIFY_IF(pwritev2, IS(3, 0));
	NOTIFY_IF(renameat, always);
	NOTIFY_IF(renameat2, IS(4, 0));
	NOTIFY_IF(linkat, IS(4, 0));
	NOTIFY_IF(unlinkat, always);
	NOTIFY_IF(mkdir, always);
	NOTIFY_IF(mkdirat, always);
	NOTIFY_IF(symlinkat, always);
	NOTIFY_IF(fchmod, always);
	NOTIFY_IF(fchownat, always);
}

static void print_program(const char *name)
{
	struct sock_filter instruction;
	FILE *binary = tmpfile();

	check(binary ? 0 : -errno, "tmpfile");
	check(seccomp_export_bpf(filter, fileno(binary)), "seccomp_export_bpf");
	rewind(binary);
	printf("\nstatic struct sock_filter %s_code[] = {\n", name);
	while (fread(&instruction, sizeof(instruction), 1, binary) == 1)
		printf("\t{%#x, %u, %u, %#x},\n", instruction.code, instruction.jt, instruction.jf,
		       instruction.k);
	printf("};\n\nconst struct sock_fprog %1$s = {sizeof(%1$s_code) / sizeof(*%1$s_code), "
	       "%1$s_code};\n",
	       name);
	fclose(binary);
	seccomp_release(filter);
}

int main(int argc, char **argv)
{
	check(argc == 2 ? 0 : -EINVAL, "name a machine, such as x86_64");
	/* Otherwise libseccomp would ask the kernel of the machine that builds. */
	check(seccomp_api_set(LIBSECCOMP_API_NOTIFY), "seccomp_api_set");
	puts("#include \"checked/filter.h\"\n#include \"gate/filters.h\"");
	begin(argv[1], SCMP_ACT_NOTIFY);
	add_sandbox_rules();
	allow_metadata();
	print_program("sandbox_filter");
	begin(argv[1], SCMP_ACT_NOTIFY);
	add_sandbox_rules();
	print_program("metadata_hiding_filter");
	begin(argv[1], SCMP_ACT_ERRNO(ENOSYS));
	add_gate_rules();
	print_program("gate_filter");
	begin(argv[1], SCMP_ACT_ALLOW);
	add_checked_rules();
	print_program("checked_filter");
	begin(argv[1], SCMP_ACT_ALLOW);
	add_gofer_rules();
	print_program("gofer_filter");
	return fflush(stdout) != 0 || ferror(stdout);
}
