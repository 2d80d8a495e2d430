// SPDX-License-Identifier: GPL-2.0-only

#include "gate/process_tree.h"

#include "base/file.h"
#include "base/process.h"
#include <dirent.h>
#include <fcntl.h>

#define MAX_STEPS 4096

/* Flags of a task, from the kernel's linux/sched.h. */
#define PF_EXITING 0x4
#define PF_SIGNALED 0x400

int process_info_read(pid_t pid, struct process_info *ret)
{
	unsigned long long fields[25] = {};
	_cleanup_close_ int fd = -EBADF;
	char text[1024], *rest, state;
	ssize_t size;

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	size = read(fd, text, sizeof(text) - 1);
	/* The second field is the process's name in parentheses, which may hold any bytes. */
	rest = size > 0 ? memrchr(text, ')', size) : NULL;
	if (!rest || text + size - rest < (ssize_t)sizeof(") S "))
		return -ESRCH;
	text[size] = 0;
	state = rest[strlen(") ")];
	rest += strlen(") S");
	/* The fields are numbered as in proc_pid_stat(5). */
	for (size_t i = 4; i < ELEMENTS(fields); i++)
		fields[i] = strtoull(rest, &rest, 10);
	/* A process that is being reaped shows no session, and a parent of 0 as if it had none. */
	if ((pid_t)fields[6] < 0)
		return -ESRCH;
	*ret = (struct process_info){
		.pid = pid,
		.parent = (pid_t)fields[4],
		.group = (pid_t)fields[5],
		.session = (pid_t)fields[6],
		.state = state,
		.is_ending = fields[9] & (PF_EXITING | PF_SIGNALED),
		.terminal = (unsigned)fields[7],
		.threads = fields[20],
		.started = fields[22],
		.resident_pages = fields[24],
	};
	return 0;
}

int64_t process_status_number(pid_t tid, const char *key, int base)
{
	_cleanup_free_ char *path = xformat("/proc/%d/status", tid), *status = NULL;
	const char *field =
		file_read_at(AT_FDCWD, path, &status) < 0 ? NULL : field_of(status, key);

	return field ? (int64_t)strtoull(field, NULL, base) : -ESRCH;
}

pid_t process_of_thread(pid_t tid)
{
	return (pid_t)process_status_number(tid, "Tgid:", 10) ?: -ESRCH;
}

pid_t process_tracer(pid_t tid)
{
	return (pid_t)process_status_number(tid, "TracerPid:", 10);
}

struct process_info process_live_thread(const struct process_info *process)
{
	_cleanup_(closedirp) DIR *threads = NULL;
	const struct dirent *entry;
	struct process_info thread;
	char path[32];

	if (process->resident_pages || process->threads < 2)
		return *process;
	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
	threads = opendir(path);
	while (threads && (entry = readdir(threads)))
		if (process_info_read((pid_t)strtol(entry->d_name, NULL, 10), &thread) >= 0 &&
		    thread.resident_pages)
			return thread;
	return *process;
}

int process_descends_from(pid_t pid, pid_t ancestor)
{
	struct process_info process, parent;
	int r = process_info_read(pid, &process);

	for (int step = 0; r >= 0 && step < MAX_STEPS; step++) {
		if (process.parent == ancestor)
			return 1;
		if (process.parent <= 1)
			return 0;
		/* If the parent has died, its pid may be a younger process's by now. Start again.
		 */
		if (process_info_read(process.parent, &parent) >= 0 &&
		    parent.started <= process.started)
			process = parent;
		else
			r = process_info_read(pid, &process);
	}
	return r;
}

static int compare_parents(const void *a, const void *b)
{
	return COMPARE(((const struct process_info *)a)->parent,
	               ((const struct process_info *)b)->parent);
}

/* `all` is sorted by parent. */
static void append_children(const process_list *all, struct process_info parent, process_list *out)
{
	size_t low = 0, high = all->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (all->items[middle].parent < parent.pid)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < all->count && all->items[low].parent == parent.pid; low++)
		if (all->items[low].started >= parent.started)
			vec_push(out, all->items[low]);
}

void process_list_descendants(pid_t ancestor, process_list *out)
{
	_cleanup_(closedirp) DIR *proc = opendir("/proc");
	_cleanup_(process_list_clear) process_list all = {};
	size_t first = out->count;
	const struct dirent *entry;

	while (proc && (entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process_info process;

		if (pid > 0 && pid != ancestor && process_info_read(pid, &process) >= 0)
			vec_push(&all, process);
	}
	vec_sort(&all, compare_parents);
	append_children(&all, (struct process_info){.pid = ancestor}, out);
	for (size_t i = first; i < out->count; i++)
		append_children(&all, out->items[i], out);
}

int process_info_signal(const struct process_info *process, int signal)
{
	_cleanup_close_ int pidfd = process_open(process->pid);
	struct process_info now;

	if (pidfd < 0 || process_info_read(process->pid, &now) < 0 ||
	    now.started != process->started)
		return -ESRCH;
	return process_signal(pidfd, signal);
}

void process_list_clear(process_list *list)
{
	free(list->items);
	*list = (process_list){};
}
