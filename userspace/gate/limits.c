// SPDX-License-Identifier: GPL-2.0-only

#include "gate/limits.h"

#include "base/file.h"
#include "base/process.h"
#include "gate/process_tree.h"
#include "gate/report.h"
#include <sys/param.h>

/* Listing the processes takes at most one part in this many of the time. */
#define TIME_SHARE 20

static void report_limit(const char *limit)
{
	report(NULL, (struct event){.op = OP_LIMIT,
	                            .verdict = VERDICT_DENY,
	                            .rule = BUILTIN_LIMIT,
	                            .detail = limit});
}

/* While the whole host uses less than the limits allow, there is no need to list any process. */
static bool host_is_within_limits(const struct limits *limits)
{
	_cleanup_free_ char *meminfo = NULL, *loadavg = NULL;
	uint64_t used;

	if (file_read_at(gate.proc, "meminfo", &meminfo) < 0 ||
	    file_read_at(gate.proc, "loadavg", &loadavg) < 0 || !strchr(loadavg, '/'))
		return false;
	used = number_of(meminfo, "MemTotal:") - number_of(meminfo, "MemAvailable:") +
	       number_of(meminfo, "SwapTotal:") - number_of(meminfo, "SwapFree:");
	return (!limits->memory || used * 1024 <= limits->memory) &&
	       (!limits->pids || strtoull(strchr(loadavg, '/') + 1, NULL, 10) <= limits->pids);
}

/* The memory that the kernel could not take back, with a share of each page that others map too. */
static uint64_t memory_of(const struct process_info *process)
{
	struct process_info thread = process_live_thread(process);
	_cleanup_free_ char *name = xformat("%d/smaps_rollup", thread.pid), *text = NULL;

	if (file_read_at(gate.proc, name, &text) < 0)
		return thread.resident_pages * getpagesize();
	return 1024 * (number_of(text, "Pss_Anon:") + number_of(text, "Pss_Shmem:") +
	               number_of(text, "SwapPss:"));
}

static void enforce_memory(const process_list *processes, uint64_t limit)
{
	const struct process_info *largest = NULL;
	uint64_t resident = 0, total = 0, most = 0;

	/* Resident pages are quick to count, but count a shared page once for each process. */
	for_each(process, processes)
		resident += process_live_thread(process).resident_pages * getpagesize();
	if (resident <= limit)
		return;
	for_each(process, processes) {
		uint64_t memory = memory_of(process);

		total += memory;
		if (memory > most) {
			most = memory;
			largest = process;
		}
	}
	gate.state->peak_memory = MAX(gate.state->peak_memory, total);
	if (largest && total > limit && process_info_signal(largest, SIGKILL) >= 0)
		report_limit("memory");
}

static int compare_ages(const void *first, const void *second)
{
	const struct process_info *a = first, *b = second;

	return a->started != b->started ? COMPARE(a->started, b->started) : COMPARE(a->pid, b->pid);
}

static void enforce_pids(process_list *processes, uint64_t limit)
{
	uint64_t threads = 0;

	vec_sort(processes, compare_ages);
	for_each(process, processes) {
		threads += process->threads;
		if (threads > limit)
			process_info_signal(process, SIGKILL);
	}
	if (threads > limit)
		report_limit("pids");
}

static uint64_t cgroup_counter(const char *file, const char *key)
{
	_cleanup_free_ char *path = xformat("%s/%s", gate.setup.cgroup, file), *text = NULL;

	return file_read_at(AT_FDCWD, path, &text) < 0 ? 0 : number_of(text, key);
}

/* Before Linux 6.11 a refused fork counts where it was tried, and since then where the limit is. */
static void report_cgroup_events(void)
{
	static uint64_t kills_seen, forks_seen;
	uint64_t kills = cgroup_counter("memory.events", "oom_kill "),
		 at_limit = cgroup_counter("pids.events", "max "),
		 at_leaf = cgroup_counter("command/pids.events", "max ");

	for (; kills_seen < kills; kills_seen++)
		report_limit("memory");
	if (MAX(at_limit, at_leaf) > forks_seen)
		report_limit("pids");
	forks_seen = MAX(at_limit, at_leaf);
}

void limits_finish(void)
{
	if (!*gate.setup.cgroup)
		return;
	report_cgroup_events();
	if (cgroup_counter("cpu.stat", "nr_throttled "))
		report_limit("cpu");
	gate.state->peak_memory = cgroup_counter("memory.peak", "");
}

void limits_enforce(void)
{
	_cleanup_(process_list_clear) process_list processes = {};
	const struct limits *limits = &gate.setup.limits;
	uint64_t now = monotonic_now();
	static uint64_t next_time;

	if (*gate.setup.cgroup) {
		report_cgroup_events();
		return;
	}
	if ((!limits->memory && !limits->pids) || now < next_time || host_is_within_limits(limits))
		return;
	process_list_descendants(gate.pid, &processes);
	if (limits->memory)
		enforce_memory(&processes, limits->memory);
	if (limits->pids)
		enforce_pids(&processes, limits->pids);
	next_time = now + MIN(TIME_SHARE * (monotonic_now() - now), 2000);
}
