// SPDX-License-Identifier: GPL-2.0-only

#include "gate/call.h"

#include "base/file.h"
#include "base/process.h"
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define PIDFD_THREAD O_EXCL /* from Linux 6.9 */
#define ERESTARTSYS 512     /* the kernel turns this into EINTR or a restart, as the handler asks */
#define SMALLEST_PAGE 4096
#define USUAL_STRING 256
#define KEPT_CALLERS 16

/*
 * Each worker keeps the pidfds of its latest callers. Such a pidfd never leads outside the caller's
 * process. But that of a first thread passes to a sibling that executes a program.
 */
static _Thread_local struct kept_caller {
	pid_t tid;
	int pidfd;
} kept_callers[KEPT_CALLERS];

/* Held for reading during each write. */
static pthread_rwlock_t writes_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static VEC(pid_t) suspended;

void call_writes_suspend(pid_t pid)
{
	HOLD_FOR_WRITING(&writes_lock);

	vec_push(&suspended, pid);
}

void call_writes_resume(pid_t pid)
{
	HOLD_FOR_WRITING(&writes_lock);

	vec_remove(&suspended, pid);
}

int gate_thread_create(pthread_t *ret, const pthread_attr_t *attributes, void *(*function)(void *),
                       void *context)
{
	struct timespec deadline;
	int error;

	/* A write can wait for a page of a file, and the gate's first thread must not. */
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec++;
	if (pthread_rwlock_clockwrlock(&writes_lock, CLOCK_MONOTONIC, &deadline))
		return -EAGAIN;
	error = pthread_create(ret, attributes, function, context);
	pthread_rwlock_unlock(&writes_lock);
	return -error;
}

bool call_is_waiting(const struct call *call)
{
	return ioctl(GATE_SECCOMP_FD, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

struct iovec call_buffer(uint64_t address, size_t size)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
	return (struct iovec){.iov_base = (void *)(uintptr_t)address, .iov_len = size};
}

static int read_memory(const struct call *call, uint64_t address, void *ret, size_t size)
{
	struct iovec local = {.iov_base = ret, .iov_len = size},
		     remote = call_buffer(address, size);
	ssize_t got = size ? process_vm_readv(call->tid, &local, 1, &remote, 1, 0) : 0;

	if (got < 0)
		return last_error();
	return (size_t)got == size ? 0 : -EFAULT;
}

int call_read(const struct call *call, uint64_t address, void *ret, size_t size)
{
	int r = read_memory(call, address, ret, size);

	return r < 0 || call_is_waiting(call) ? r : -ESRCH;
}

/* Returns -EAGAIN while writes to the caller are suspended. */
static int try_write(const struct call *call, uint64_t address, const void *data, size_t size)
{
	struct iovec local = {.iov_base = (void *)data, .iov_len = size},
		     remote = call_buffer(address, size);
	HOLD_FOR_READING(&writes_lock);

	if (!call_is_waiting(call))
		return -ESRCH;
	for_each(pid, &suspended)
		if (*pid == call->tid)
			return -EAGAIN;
	return !size || process_vm_writev(call->tid, &local, 1, &remote, 1, 0) == (ssize_t)size
	               ? 0
	               : -EFAULT;
}

int call_write(const struct call *call, uint64_t address, const void *data, size_t size)
{
	int r;

	while ((r = try_write(call, address, data, size)) == -EAGAIN)
		poll(NULL, 0, 1);
	return r;
}

/* The page after a string's end may not be mapped, so no read crosses from one page to the next. */
int call_read_string(const struct call *call, uint64_t address, char *ret, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t part = MIN(size - done, SMALLEST_PAGE - (address + done) % SMALLEST_PAGE);
		int r;

		part = done ? part : MIN(part, USUAL_STRING);
		r = read_memory(call, address + done, ret + done, part);
		if (r < 0)
			return r;
		if (memchr(ret + done, 0, part))
			return call_is_waiting(call) ? 0 : -ESRCH;
		done += part;
	}
	return -ENAMETOOLONG;
}

int call_open_fd(const struct call *call, int fd)
{
	_cleanup_close_ int opened = -EBADF;
	char link[48];

	if (fd == AT_FDCWD)
		snprintf(link, sizeof(link), "%d/cwd", call->tid);
	else
		snprintf(link, sizeof(link), "%d/fd/%d", call->tid, fd);
	opened = openat(gate.proc, link, O_PATH | O_CLOEXEC);
	if (opened < 0)
		return errno == ENOENT ? -EBADF : last_error();
	return call_is_waiting(call) ? TAKE_FD(opened) : -ESRCH;
}

/* Returns -EOPNOTSUPP before Linux 6.9, where only a process has a pidfd. */
static int dup_from_thread(const struct call *call, int fd)
{
	struct kept_caller *kept = &kept_callers[call->tid % KEPT_CALLERS];
	_cleanup_close_ int pidfd = -EBADF;
	long r = kept->tid == call->tid ? or_errno(syscall(SYS_pidfd_getfd, kept->pidfd, fd, 0))
	                                : -ESRCH;

	if (r != -ESRCH)
		return (int)r;
	pidfd = (int)syscall(SYS_pidfd_open, call->tid, PIDFD_THREAD);
	if (pidfd < 0)
		return errno == EINVAL ? -EOPNOTSUPP : last_error();
	if (!call_is_waiting(call))
		return -ESRCH;
	if (kept->tid)
		close(kept->pidfd);
	*kept = (struct kept_caller){.tid = call->tid, .pidfd = TAKE_FD(pidfd)};
	return (int)or_errno(syscall(SYS_pidfd_getfd, kept->pidfd, fd, 0));
}

void call_forget_callers(void)
{
	for (size_t i = 0; i < KEPT_CALLERS; i++)
		if (TAKE_AS(kept_callers[i].tid, 0))
			close(kept_callers[i].pidfd);
}

int call_open_directory(struct call *call, int fd)
{
	int r = fd == AT_FDCWD ? -EOPNOTSUPP : dup_from_thread(call, fd);

	return r == -EOPNOTSUPP ? call_open_fd(call, fd) : r;
}

/* The descriptors of a process are those of its first thread. */
static int dup_from_process(struct call *call, int fd)
{
	_cleanup_close_ int pidfd = process_open(call_pid(call));

	if (pidfd < 0 || !call_is_waiting(call))
		return -ESRCH;
	return (int)or_errno(syscall(SYS_pidfd_getfd, pidfd, fd, 0));
}

int call_dup_fd(struct call *call, int fd)
{
	_cleanup_close_ int copy = dup_from_thread(call, fd);

	if (copy == -EOPNOTSUPP)
		copy = dup_from_process(call, fd);
	/* Otherwise it could be one that the kernel has opened for a program that is not checked
	 * yet. */
	return copy < 0 || call_is_waiting(call) ? TAKE_FD(copy) : -ESRCH;
}

void call_answer(const struct call *call, long result)
{
	struct seccomp_notif_resp response = {.id = call->id};

	if (result == CALL_CONTINUE)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		response.error = (int)result;
	else
		response.val = result;
	TEMP_FAILURE_RETRY(ioctl(GATE_SECCOMP_FD, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

long call_return_fd(const struct call *call, int fd, int open_flags)
{
	/*
	 * While the gate has a file open for writing, executing it fails with ETXTBSY. So then the
	 * answer is sent only after the close, although that takes one more switch of tasks.
	 */
	bool with_answer = gate.addfd_can_answer && (open_flags & O_ACCMODE) == O_RDONLY;
	struct seccomp_notif_addfd request = {
		.id = call->id,
		.flags = with_answer ? SECCOMP_ADDFD_FLAG_SEND : 0,
		.srcfd = fd,
		.newfd_flags = open_flags & O_CLOEXEC,
	};
	long r = or_errno(ioctl(GATE_SECCOMP_FD, SECCOMP_IOCTL_NOTIF_ADDFD, &request));

	close(fd);
	return r >= 0 && with_answer ? CALL_ANSWERED : r;
}

uint64_t call_status_number(struct call *call, const char *key, int base)
{
	char name[32];

	if (!call->status) {
		snprintf(name, sizeof(name), "%d/status", call->tid);
		if (file_read_at(gate.proc, name, &call->status) < 0 || !call_is_waiting(call))
			replace(&call->status, xstrdup(""));
	}
	return strtoull(field_of(call->status, key) ?: "", NULL, base);
}

static atomic_bool fds_may_be_shared;

void call_note_shared_fds(void)
{
	fds_may_be_shared = true;
}

bool call_fds_are_stable(const struct call *call)
{
	struct stat tasks;
	char name[32];

	/* That directory has two links, and one more for each thread. */
	snprintf(name, sizeof(name), "%d/task", call->tid);
	return fstatat(gate.proc, name, &tasks, 0) == 0 && tasks.st_nlink == 3 &&
	       !fds_may_be_shared;
}

/*
 * Once the gate has received a call, only a fatal signal ends the caller's wait. Any other signal,
 * and a stop of its process, turns its interruptible sleep into a killable one, shown as state D.
 * That tells which thread the kernel chose. Any other would get ERESTARTSYS as its errno.
 */
bool call_must_retry(struct call *call, long *result)
{
	uint64_t pending;

	if (*result != -EINTR || !call_is_waiting(call))
		return false;
	replace(&call->status, NULL);
	pending = call_status_number(call, "SigPnd:", 16);
	if (call_status_number(call, "Threads:", 10) == 1)
		pending |= call_status_number(call, "ShdPnd:", 16);
	if (!(pending & ~call_status_number(call, "SigBlk:", 16)) &&
	    !startswith(field_of(call->status, "State:") ?: "", "D"))
		return true;
	*result = -ERESTARTSYS;
	return false;
}

void call_clear(struct call *call)
{
	free(call->status);
}
