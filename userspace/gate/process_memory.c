// SPDX-License-Identifier: GPL-2.0-only

#include "gate/process_memory.h"

#include "base/file.h"
#include "base/process.h"
#include "gate/process_lock.h"
#include "gate/process_tree.h"
#include "gate/processes.h"
#include <sys/param.h>

#define CHUNK_SIZE (64 << 10)
#define MAX_CMDLINE_SIZE (16 << 20)

bool is_process_memory(const struct file_request *request)
{
	return request->process &&
	       (endswith(request->path, "/mem") || endswith(request->path, "/cmdline"));
}

static pid_t thread_of(const struct file_request *request)
{
	const char *task = strstr(request->path, "/task/");

	return task ? (pid_t)strtol(task + strlen("/task/"), NULL, 10) : request->process;
}

/* In another sandbox, a process with an unchecked program is traced until it is being killed. */
static bool may_be_unchecked(pid_t tid)
{
	struct process_info thread;

	if (process_descends_from(tid, gate.pid) > 0 ||
	    process_status_number(tid, "Seccomp:", 10) == 0)
		return false;
	return process_tracer(tid) != 0 || process_info_read(tid, &thread) < 0 || thread.is_ending;
}

/* Each read of the real file shows whatever program the process has by then. */
static int copy_cmdline(int fd, pid_t tid, int flags)
{
	_cleanup_free_ char *text = NULL;
	_cleanup_close_ int copy = -EBADF;
	size_t size;
	int r = fd_read(fd, MAX_CMDLINE_SIZE, &text, &size);

	if (r < 0)
		return r;
	copy = memfd_with(text, may_be_unchecked(tid) ? 0 : size);
	return copy < 0 ? copy : (int)or_errno(open(fd_path(copy).text, flags));
}

/* An open mem file keeps to the program that the process had when it was opened. */
int process_memory_open(struct call *call, const struct file_request *request, int flags)
{
	_cleanup_(process_unlock) struct process_lock lock = {};
	pid_t tid = thread_of(request), pid = process_of_thread(tid);
	_cleanup_close_ int fd = -EBADF;

	if (pid < 0)
		return -ENOENT;
	process_lock(call, pid, &lock);
	fd = open(fd_path(request->file->fd).text, flags);
	if (fd < 0)
		return last_error();
	return endswith(request->path, "/mem") ? TAKE_FD(fd) : copy_cmdline(fd, tid, flags);
}

/* The directory stays that of one thread. So if the last step works, all were about that thread. */
static int open_memory_of(struct call *call, pid_t tid)
{
	_cleanup_(process_unlock) struct process_lock lock = {};
	_cleanup_free_ char *name = xformat("%d", tid);
	_cleanup_close_ int directory = openat(gate.proc, name, O_PATH | O_CLOEXEC);
	pid_t pid = process_of_thread(tid);
	int r = directory < 0 || pid < 0 ? -ESRCH : check_target(call, tid, OP_PTRACE, "attach");

	if (r < 0)
		return r;
	process_lock(call, pid, &lock);
	r = (int)or_errno(openat(directory, "mem", O_RDWR | O_CLOEXEC));
	return r == -ENOENT || r == -EACCES ? -ESRCH : r;
}

struct buffers {
	struct iovec items[UIO_MAXIOV];
	size_t count, next;
};

static int read_buffers(const struct call *call, uint64_t address, uint64_t count,
                        struct buffers *ret)
{
	if (count > ELEMENTS(ret->items))
		return -EINVAL;
	ret->count = count;
	ret->next = 0;
	return call_read(call, address, ret->items, count * sizeof(*ret->items));
}

/* Returns the first buffer that has room left, or NULL. */
static struct iovec *next_buffer(struct buffers *buffers)
{
	while (buffers->next < buffers->count && !buffers->items[buffers->next].iov_len)
		buffers->next++;
	return buffers->next < buffers->count ? &buffers->items[buffers->next] : NULL;
}

static void advance(struct iovec *buffer, size_t size)
{
	*buffer = call_buffer((uintptr_t)buffer->iov_base + size, buffer->iov_len - size);
}

/* Returns how many bytes it has copied, which is 0 at an address that is not mapped. */
static size_t copy_chunk(const struct call *call, int memory, const struct iovec *local,
                         const struct iovec *remote, bool writing)
{
	size_t size = MIN(CHUNK_SIZE, MIN(local->iov_len, remote->iov_len));
	uint64_t local_address = (uintptr_t)local->iov_base;
	off_t offset = (off_t)(uintptr_t)remote->iov_base;
	char chunk[CHUNK_SIZE];
	ssize_t done;

	if (writing && call_read(call, local_address, chunk, size) < 0)
		return 0;
	done = writing ? pwrite(memory, chunk, size, offset) : pread(memory, chunk, size, offset);
	if (done < 0 || (!writing && call_write(call, local_address, chunk, done) < 0))
		return 0;
	return done;
}

long gate_process_vm(struct call *call, bool writing)
{
	pid_t target = (pid_t)call->args[0];
	_cleanup_close_ int memory = -EBADF;
	struct buffers locals, remotes;
	long total = 0;
	int r;

	/* The caller's own process gets a new program only after the caller has been killed. */
	if (target <= 0 || is_caller(call, target))
		return CALL_CONTINUE;
	memory = open_memory_of(call, target);
	if (memory < 0 || call->args[5])
		return memory < 0 ? memory : -EINVAL;
	r = read_buffers(call, call->args[1], call->args[2], &locals);
	if (r < 0)
		return r;
	r = read_buffers(call, call->args[3], call->args[4], &remotes);
	if (r < 0)
		return r;
	for (struct iovec *local, *remote;
	     (local = next_buffer(&locals)) && (remote = next_buffer(&remotes));) {
		size_t done = copy_chunk(call, memory, local, remote, writing);

		if (!done)
			return total ?: -EFAULT;
		advance(local, done);
		advance(remote, done);
		total += (long)done;
	}
	return total;
}
