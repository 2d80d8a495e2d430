// SPDX-License-Identifier: GPL-2.0-only

#include "host/cgroup_limits.h"

#include "base/file.h"
#include "base/process.h"
#include "host/cgroup.h"
#include <inttypes.h>

#define CPU_PERIOD 100000 /* microseconds */
#define DISKS "/sys/block"

/* A cgroup can enable a controller only once all its ancestors have. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the cgroup
static int enable_controller(const char *path, const char *controller)
{
	_cleanup_free_ char *word = xformat("+%s", controller), *parent = path_parent(path);
	_cleanup_close_ int cgroup = cgroup_open(path);
	int r = cgroup < 0 ? cgroup : file_write_at(cgroup, "cgroup.subtree_control", word);

	if (r != -ENOENT || streq(path, "/"))
		return r;
	r = enable_controller(parent, controller);
	if (r < 0)
		return r;
	return file_write_at(cgroup, "cgroup.subtree_control", word);
}

/* `limit` is the name of the policy's key, and of its option. */
static int log_unenforceable(int error, const char *limit, const char *path)
{
	const char *why = strerror(-error);

	if (error == -ENOENT || error == -EINVAL)
		why = "the kernel's cgroup v2 has no such controller here (see cgroup.controllers, "
		      "and cgroup_disable= among the boot settings)";
	else if (error == -EBUSY || error == -EOPNOTSUPP)
		why = "a cgroup above it holds processes of its own";
	else if (error == -EACCES && geteuid() != 0)
		why = "its controller is not delegated to you (see Delegate= in user@.service)";
	return log_error(error, "cannot limit %s in %s: %s; --%s none does without", limit, path,
	                 why, limit);
}

static int set_limit(const char *path, int cgroup, const char *controller, uint64_t value)
{
	_cleanup_free_ char *file = xformat("%s.max", controller),
			    *text = xformat("%" PRIu64, value);
	int r;

	if (!value)
		return 0;
	r = enable_controller(path, controller);
	if (r >= 0)
		r = file_write_at(cgroup, file, text);
	return r < 0 ? log_unenforceable(r, controller, path) : 0;
}

/* Returns the lower of two limits, where 0 means none. */
static uint64_t tighter(uint64_t a, uint64_t b)
{
	return a && (a < b || !b) ? a : b;
}

/* Reads a limit, or 0 if there is none. The quota in cpu.max is scaled to CPU_PERIOD. */
static int read_limit(int cgroup, const char *file, uint64_t *ret)
{
	_cleanup_free_ char *text = NULL;
	int r = file_read_at(cgroup, file, &text);
	uint64_t period;
	char *rest;

	*ret = 0;
	if (r < 0)
		return r == -ENOENT ? 0 : log_error(r, "cannot read the caller's %s: %m", file);
	*ret = strtoull(text, &rest, 10);
	period = strtoull(rest, NULL, 10);
	if (period)
		*ret = *ret * CPU_PERIOD / period;
	return 0;
}

static int forbid_swap(int cgroup)
{
	_cleanup_free_ char *meminfo = NULL;
	int r = file_write_at(cgroup, "memory.swap.max", "0");

	if (r == -ENOENT && file_read("/proc/meminfo", 1 << 16, &meminfo, NULL) >= 0 &&
	    !number_of(meminfo, "SwapTotal:"))
		return 0;
	return r < 0 ? log_error(r, "cannot limit memory, as this host swaps and does not account "
	                            "for it: %m")
	             : 0;
}

/* Writes a disk's line of io.max. Where its line in `inherited` is lower, that counts. */
static int throttle_disk(int cgroup, const char *disk, const char *inherited,
                         const struct limits *limits)
{
	const struct {
		const char *key;
		uint64_t limit;
	} rates[] = {{.key = "rbps=", .limit = limits->io},
	             {.key = "wbps=", .limit = limits->io},
	             {.key = "riops=", .limit = limits->iops},
	             {.key = "wiops=", .limit = limits->iops}};
	_cleanup_free_ char *file = xformat(DISKS "/%s/dev", disk), *line = NULL;
	const char *before;
	int r = file_read_at(AT_FDCWD, file, &line);

	/* A path of a multipath NVMe disk has no number, and a disk may just have been removed. */
	if (r < 0)
		return r == -ENOENT || r == -ENODEV ? 0 : r;
	replace(&line, xformat("%.*s ", (int)strcspn(line, "\n"), line));
	before = field_of(inherited, line);
	for (size_t i = 0; i < ELEMENTS(rates); i++) {
		const char *old = strstr(before ?: "", rates[i].key);
		uint64_t ceiling = old ? strtoull(old + strlen(rates[i].key), NULL, 10) : 0;

		if (rates[i].limit)
			replace(&line, xformat("%s %s%" PRIu64, line, rates[i].key,
			                       tighter(rates[i].limit, ceiling)));
	}
	r = file_write_at(cgroup, "io.max", line);
	return r == -ENODEV ? 0 : r;
}

/* io.max has no line for all disks, and takes no partition. */
static int throttle_disks(int cgroup, const char *inherited, const struct limits *limits)
{
	_cleanup_(closedirp) DIR *disks = opendir(DISKS);
	const struct dirent *entry;

	if (!disks)
		return log_error(errno, "cannot list the disks in " DISKS ", to limit them: %m");
	while (errno = 0, (entry = readdir(disks))) {
		int r = entry->d_name[0] == '.'
		                ? 0
		                : throttle_disk(cgroup, entry->d_name, inherited, limits);

		if (r < 0)
			return log_error(r, "cannot limit the disk %s: %m", entry->d_name);
	}
	return errno ? log_error(errno, "cannot list the disks in " DISKS ", to limit them: %m")
	             : 0;
}

/* The kernel charges the writing back of a page to the memory cgroup that owns the page. */
static int set_io_limits(const char *path, int cgroup, const struct limits *limits)
{
	_cleanup_free_ char *inherited = NULL;
	int r;

	if (!limits->io && !limits->iops)
		return 0;
	r = enable_controller(path, "memory");
	if (r >= 0)
		r = enable_controller(path, "io");
	if (r >= 0)
		r = file_read_at(cgroup, "io.max", &inherited);
	if (r < 0)
		return log_unenforceable(r, limits->io ? "io" : "iops", path);
	return throttle_disks(cgroup, inherited, limits);
}

/* These settings of the caller's cgroup are copied, unless they have the kernel's default. */
static const struct copied_setting {
	const char *file, *unset;
} copied_settings[] = {
	{.file = "memory.high", .unset = "max"},       {.file = "memory.swap.max", .unset = "max"},
	{.file = "cpu.weight", .unset = "100"},        {.file = "cpuset.cpus", .unset = ""},
	{.file = "cpuset.mems", .unset = ""},          {.file = "io.max", .unset = ""},
	{.file = "io.weight", .unset = "default 100"},
};

/* The files of the io controller have a line for each device, and take one line at a time. */
static int copy_setting(const char *path, int cgroup, int callers,
                        const struct copied_setting *setting)
{
	_cleanup_free_ char *controller = xstrndup(setting->file, strcspn(setting->file, ".")),
			    *text = NULL;
	int r = file_read_at(callers, setting->file, &text);
	char *rest = text, *line;

	if (r == -ENOENT)
		return 0;
	while (r >= 0 && (line = strsep(&rest, "\n")) && rest) {
		if (streq(line, setting->unset))
			continue;
		r = enable_controller(path, controller);
		if (r >= 0)
			r = file_write_at(cgroup, setting->file, line);
	}
	return r < 0 ? log_error(r, "cannot carry the caller's %s over to %s: %m", setting->file,
	                         path)
	             : 0;
}

int cgroup_limit(const char *path, int cgroup, int callers, struct limits limits)
{
	uint64_t memory, pids, cpu;
	int r;

	for (size_t i = 0; i < ELEMENTS(copied_settings); i++) {
		r = copy_setting(path, cgroup, callers, &copied_settings[i]);
		if (r < 0)
			return r;
	}
	r = read_limit(callers, "memory.max", &memory);
	if (r < 0)
		return r;
	r = read_limit(callers, "pids.max", &pids);
	if (r < 0)
		return r;
	r = read_limit(callers, "cpu.max", &cpu);
	if (r < 0)
		return r;

	memory = tighter(limits.memory, memory);
	r = set_limit(path, cgroup, "memory", memory);
	if (r < 0)
		return r;
	r = memory ? forbid_swap(cgroup) : 0;
	if (r < 0)
		return r;
	r = set_limit(path, cgroup, "pids", tighter(limits.pids, pids));
	if (r < 0)
		return r;
	r = set_limit(path, cgroup, "cpu", tighter(limits.cpu_percent * CPU_PERIOD / 100, cpu));
	if (r < 0)
		return r;
	return set_io_limits(path, cgroup, &limits);
}
