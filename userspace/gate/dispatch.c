// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every call that scripts/generate-filters.c does not list comes here. One that is not listed here
 * either fails with ENOSYS, as it would on an older kernel. That goes for the calls that keep their
 * flags in memory (openat2, clone3), for io_uring, and for whatever Linux gains next.
 */

#include "gate/dispatch.h"

#include "gate/attributes.h"
#include "gate/descriptor.h"
#include "gate/entries.h"
#include "gate/exec.h"
#include "gate/ipc.h"
#include "gate/messages.h"
#include "gate/metadata.h"
#include "gate/open.h"
#include "gate/priorities.h"
#include "gate/process_memory.h"
#include "gate/processes.h"
#include "gate/report.h"
#include "gate/restart.h"
#include "gate/socket_calls.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define SYS_FCHMODAT2 452 /* from Linux 6.6 */
#define IOPRIO_WHO_PROCESS 1

/* A dispatch_*() function returns this for a call that is not one of its own. */
#define UNKNOWN_CALL (LONG_MIN + 2)

#define INT(index) ((int)call->args[index])
#define ARG(index) (call->args[index])

/* The path in an argument, from the working directory or from the descriptor before it. */
#define PATH(index) ((struct path_argument){.dirfd = AT_FDCWD, .address = ARG(index)})
#define PATH_AT(index) ((struct path_argument){.dirfd = INT((index)-1), .address = ARG(index)})

/* The file in the first argument, or in the first two. */
#define BY_PATH(at_flags)                                                                          \
	((struct file_argument){.dirfd = AT_FDCWD, .path = ARG(0), .flags = (at_flags)})
#define BY_PATH_AT(at_flags)                                                                       \
	((struct file_argument){.dirfd = INT(0), .path = ARG(1), .flags = (at_flags)})
#define BY_FD ((struct file_argument){.dirfd = INT(0), .by_fd = true})

static long make_node(struct call *call, struct path_argument path, mode_t mode)
{
	return S_ISDIR(mode) ? -EPERM : gate_mknod(call, path, mode);
}

static long make_directory(struct call *call, struct path_argument path, mode_t mode)
{
	return gate_mknod(call, path, S_IFDIR | (mode & 07777));
}

static long dispatch_file_call(struct call *call)
{
	switch (call->number) {
	case SYS_openat:
		return gate_open(call, INT(0), ARG(1), INT(2), INT(3));
	case SYS_flock:
		return gate_flock();
	case SYS_truncate:
		return gate_truncate(call, ARG(0), (off_t)ARG(1));
	case SYS_execve:
		return gate_execve(call, AT_FDCWD, ARG(0), ARG(1), 0);
	case SYS_execveat:
		return gate_execve(call, INT(0), ARG(1), ARG(2), INT(4));
	case SYS_inotify_add_watch:
		return gate_inotify_add_watch(call, INT(0), ARG(1), INT(2));
	case SYS_mkdirat:
		return make_directory(call, PATH_AT(1), INT(2));
	case SYS_mknodat:
		return make_node(call, PATH_AT(1), INT(2));
	case SYS_symlinkat:
		return gate_symlink(call, ARG(0), PATH_AT(2));
	case SYS_unlinkat:
		return gate_unlink(call, PATH_AT(1), INT(2));
	case SYS_renameat:
		return gate_rename(call, PATH_AT(1), PATH_AT(3), 0);
	case SYS_renameat2:
		return gate_rename(call, PATH_AT(1), PATH_AT(3), INT(4));
	case SYS_linkat:
		return gate_link(call, PATH_AT(1), PATH_AT(3), INT(4));
	case SYS_ioctl:
		return gate_ioctl(call);
	case SYS_fcntl:
		return gate_fcntl(call);
	default:
		return UNKNOWN_CALL;
	}
}

static long dispatch_attribute_call(struct call *call)
{
	switch (call->number) {
	case SYS_fchmod:
		return gate_chmod(call, BY_FD, INT(1));
	case SYS_fchmodat:
		return gate_chmod(call, BY_PATH_AT(0), INT(2));
	case SYS_FCHMODAT2:
		return gate_chmod(call, BY_PATH_AT(INT(3)), INT(2));
	case SYS_fchown:
		return gate_chown(call, BY_FD, INT(1), INT(2));
	case SYS_fchownat:
		return gate_chown(call, BY_PATH_AT(INT(4)), INT(2), INT(3));
	case SYS_utimensat:
		return gate_utimes(call, ARG(1) ? BY_PATH_AT(INT(3)) : BY_FD, ARG(2),
		                   TIME_NANOSECONDS);
	case SYS_getxattr:
		return gate_getxattr(call, BY_PATH(0));
	case SYS_lgetxattr:
		return gate_getxattr(call, BY_PATH(AT_SYMLINK_NOFOLLOW));
	case SYS_setxattr:
		return gate_setxattr(call, BY_PATH(0));
	case SYS_lsetxattr:
		return gate_setxattr(call, BY_PATH(AT_SYMLINK_NOFOLLOW));
	case SYS_fsetxattr:
		return gate_setxattr(call, BY_FD);
	case SYS_removexattr:
		return gate_removexattr(call, BY_PATH(0));
	case SYS_lremovexattr:
		return gate_removexattr(call, BY_PATH(AT_SYMLINK_NOFOLLOW));
	case SYS_fremovexattr:
		return gate_removexattr(call, BY_FD);
	default:
		return UNKNOWN_CALL;
	}
}

static long dispatch_metadata_call(struct call *call)
{
	switch (call->number) {
	case SYS_newfstatat:
		return gate_stat(call, BY_PATH_AT(INT(3)), ARG(2));
	case SYS_fstat:
		return gate_stat(call, BY_FD, ARG(1));
	case SYS_statx:
		return gate_statx(call, BY_PATH_AT(INT(2)), INT(3), ARG(4));
	case SYS_readlinkat:
		return gate_readlink(call, INT(0), ARG(1), ARG(2), INT(3));
	case SYS_listxattr:
		return gate_listxattr(call, BY_PATH(0), ARG(1), ARG(2));
	case SYS_llistxattr:
		return gate_listxattr(call, BY_PATH(AT_SYMLINK_NOFOLLOW), ARG(1), ARG(2));
	case SYS_flistxattr:
		return gate_listxattr(call, BY_FD, ARG(1), ARG(2));
	default:
		return UNKNOWN_CALL;
	}
}

/* Newer architectures, arm64 among them, have only the calls that take a directory. */
static long dispatch_legacy_call(struct call *call)
{
	switch (call->number) {
#ifdef SYS_open
	case SYS_open:
		return gate_open(call, AT_FDCWD, ARG(0), INT(1), INT(2));
	case SYS_stat:
		return gate_stat(call, BY_PATH(0), ARG(1));
	case SYS_lstat:
		return gate_stat(call, BY_PATH(AT_SYMLINK_NOFOLLOW), ARG(1));
	case SYS_readlink:
		return gate_readlink(call, AT_FDCWD, ARG(0), ARG(1), INT(2));
	case SYS_creat:
		return gate_open(call, AT_FDCWD, ARG(0), O_WRONLY | O_CREAT | O_TRUNC, INT(1));
	case SYS_mkdir:
		return make_directory(call, PATH(0), INT(1));
	case SYS_mknod:
		return make_node(call, PATH(0), INT(1));
	case SYS_symlink:
		return gate_symlink(call, ARG(0), PATH(1));
	case SYS_unlink:
		return gate_unlink(call, PATH(0), 0);
	case SYS_rmdir:
		return gate_unlink(call, PATH(0), AT_REMOVEDIR);
	case SYS_rename:
		return gate_rename(call, PATH(0), PATH(1), 0);
	case SYS_link:
		return gate_link(call, PATH(0), PATH(1), 0);
	case SYS_chmod:
		return gate_chmod(call, BY_PATH(0), INT(1));
	case SYS_chown:
		return gate_chown(call, BY_PATH(0), INT(1), INT(2));
	case SYS_lchown:
		return gate_chown(call, BY_PATH(AT_SYMLINK_NOFOLLOW), INT(1), INT(2));
	case SYS_utime:
		return gate_utimes(call, BY_PATH(0), ARG(1), TIME_SECONDS);
	case SYS_utimes:
		return gate_utimes(call, BY_PATH(0), ARG(1), TIME_MICROSECONDS);
	case SYS_futimesat:
		return gate_utimes(call, ARG(1) ? BY_PATH_AT(0) : BY_FD, ARG(2), TIME_MICROSECONDS);
#endif
	default:
		return UNKNOWN_CALL;
	}
}

static long dispatch_socket_call(struct call *call)
{
	switch (call->number) {
	case SYS_socket:
	case SYS_socketpair:
		return gate_socket(call);
	case SYS_setsockopt:
		return gate_setsockopt(call);
	case SYS_connect:
		return gate_connect(call);
	case SYS_bind:
		return gate_bind(call);
	case SYS_listen:
		return gate_listen(call);
	case SYS_shutdown:
		return gate_shutdown(call);
	case SYS_getpeername:
		return gate_getpeername(call);
	case SYS_sendto:
		return gate_sendto(call);
	case SYS_sendmsg:
		return gate_sendmsg(call);
	case SYS_sendmmsg:
		return gate_sendmmsg(call);
	case SYS_recvfrom:
		return gate_recvfrom(call);
	case SYS_recvmsg:
		return gate_recvmsg(call);
	default:
		return UNKNOWN_CALL;
	}
}

static long dispatch_process_call(struct call *call)
{
	long r;

	switch (call->number) {
	case SYS_kill:
		return gate_kill(call);
	case SYS_rt_sigqueueinfo:
		return gate_signal_process(call, INT(0), INT(1), ARG(2));
	case SYS_tkill:
		return gate_signal_thread(call, 0, INT(0), INT(1), 0);
	case SYS_tgkill:
		return gate_signal_thread(call, INT(0), INT(1), INT(2), 0);
	case SYS_rt_tgsigqueueinfo:
		return gate_signal_thread(call, INT(0), INT(1), INT(2), ARG(3));
	case SYS_pidfd_send_signal:
		return gate_pidfd_send_signal(call);
	case SYS_ptrace:
		return gate_ptrace(call);
	case SYS_pidfd_getfd:
		return gate_pidfd_getfd(call);
	case SYS_process_vm_readv:
	case SYS_process_vm_writev:
		return gate_process_vm(call, call->number == SYS_process_vm_writev);
	case SYS_kcmp:
		r = gate_process_call(call, INT(0), OP_PTRACE, "inspect");
		return r == CALL_CONTINUE ? gate_process_call(call, INT(1), OP_PTRACE, "inspect")
		                          : r;
	case SYS_setpriority:
		return gate_priority_call(call, INT(0) == PRIO_PROCESS, "priority");
	case SYS_ioprio_set:
		return gate_priority_call(call, INT(0) == IOPRIO_WHO_PROCESS, "I/O priority");
	case SYS_sched_setaffinity:
	case SYS_sched_setattr:
	case SYS_sched_setparam:
	case SYS_sched_setscheduler:
		return gate_scheduler_call(call);
	case SYS_clone:
		/* The verdict depends on registers alone. */
		if (ARG(0) &
		    ~(uint64_t)(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED | CSIGNAL))
			return UNKNOWN_CALL;
		call_note_shared_fds();
		return CALL_CONTINUE;
	case SYS_prlimit64:
		return gate_prlimit(call);
	case SYS_rt_sigaction:
		return gate_sigaction(call);
	case SYS_prctl:
		/* The gate could not read the memory of a process that is not dumpable. */
		return INT(0) == PR_SET_DUMPABLE && ARG(1) == 0 ? 0 : CALL_CONTINUE;
	default:
		return UNKNOWN_CALL;
	}
}

static long dispatch_ipc_call(struct call *call)
{
	switch (call->number) {
	case SYS_shmget:
		return gate_ipc_get(call, IPC_MEMORY, ARG(1), INT(2));
	case SYS_semget:
		return gate_ipc_get(call, IPC_SEMAPHORES, ARG(1), INT(2));
	case SYS_msgget:
		return gate_ipc_get(call, IPC_QUEUE, 0, INT(1));
	case SYS_shmctl:
		return gate_ipc_control(call, IPC_MEMORY, INT(1));
	case SYS_semctl:
		return gate_ipc_control(call, IPC_SEMAPHORES, INT(2));
	case SYS_msgctl:
		return gate_ipc_control(call, IPC_QUEUE, INT(1));
	case SYS_shmat:
		return gate_ipc_use(call, IPC_MEMORY);
	case SYS_semop:
	case SYS_semtimedop:
		return gate_ipc_use(call, IPC_SEMAPHORES);
	case SYS_msgsnd:
	case SYS_msgrcv:
		return gate_ipc_use(call, IPC_QUEUE);
	default:
		return UNKNOWN_CALL;
	}
}

static int forbid(struct call *call, enum op op, uint32_t rule, const char *detail, int error)
{
	return refuse_always(call, (struct event){.op = op, .rule = rule, .detail = detail}, error);
}

static long dispatch_forbidden_call(struct call *call)
{
	switch (call->number) {
	case SYS_bpf:
		return forbid(call, OP_PRIVILEGE, BUILTIN_KERNEL, "bpf", -EPERM);
	case SYS_perf_event_open:
		return forbid(call, OP_PRIVILEGE, BUILTIN_KERNEL, "perf", -EACCES);
	case SYS_add_key:
	case SYS_request_key:
	case SYS_keyctl:
		return forbid(call, OP_PRIVILEGE, BUILTIN_KERNEL, "keyring", -EPERM);
	/* These get here if they ask for a namespace, a tracer, or some rare kinds of sharing. */
	case SYS_clone:
	case SYS_unshare:
	case SYS_setns:
		return forbid(call, OP_MOUNT, BUILTIN_MOUNT, "namespace", -EPERM);
	/* The filter lets this through unless it asks for a listener, of which there can be one. */
	case SYS_seccomp:
		return -EBUSY;
	/* Each of these takes a capability, so the kernel would say the same. */
	case SYS_mount:
	case SYS_umount2:
	case SYS_pivot_root:
	case SYS_chroot:
	case SYS_open_by_handle_at:
	case SYS_init_module:
	case SYS_finit_module:
	case SYS_delete_module:
	case SYS_reboot:
	case SYS_swapon:
	case SYS_swapoff:
	case SYS_sethostname:
	case SYS_setdomainname:
	case SYS_settimeofday:
	case SYS_clock_settime:
	case SYS_acct:
		return -EPERM;
	default:
		return UNKNOWN_CALL;
	}
}

long dispatch(struct call *call)
{
	static long (*const groups[])(struct call *) = {
		dispatch_file_call,     dispatch_legacy_call,    dispatch_attribute_call,
		dispatch_socket_call,   dispatch_process_call,   dispatch_ipc_call,
		dispatch_metadata_call, dispatch_forbidden_call,
	};

	for (size_t i = 0; i < ELEMENTS(groups); i++) {
		long result = groups[i](call);

		if (result != UNKNOWN_CALL)
			return result;
	}
	return -ENOSYS;
}
