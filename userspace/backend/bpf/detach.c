// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/detach.h"

#include "backend/bpf/attach.h"
#include "base/file.h"
#include "host/cgroup.h"
#include <fts.h>
#include <sys/stat.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#define STOP_TIMEOUT_USEC 10000000

DEFINE_CLEANUP(FTS *, fts_close)

/* Counts the attached policies in the bit set `indexes` that bind a cgroup in one bank. */
static int count_policies(const struct kernel *kernel, unsigned bank, uint32_t indexes,
                          const char *cgroup)
{
	struct slots slots;
	int count = 0, r;

	if (!indexes)
		return 0;
	r = kernel_slots_in_bank(kernel, bank, cgroup, &slots);
	if (r < 0)
		return r;
	for (size_t i = 0; i < slots.count; i++)
		if (slots.items[i] < SLOT_FIRST_RUN)
			count += (int)(indexes >> ATTACHED_INDEX(slots.items[i]) & 1);
	return count;
}

static uint32_t deny_policies_in_force(const struct kernel *kernel)
{
	uint32_t indexes = 0;

	for (unsigned index = 0; kernel->sandboxes && index < MAX_ATTACHED; index++) {
		const struct sandbox *sandbox =
			&kernel->sandboxes[SLOT_ATTACHED(index, kernel_active_bank(kernel))];

		if (sandbox->id && !sandbox->config.guard)
			indexes |= 1U << index;
	}
	return indexes;
}

/* Policies are counted, not compared by name, so that renaming a file frees nothing. */
static int loses_policy(const struct kernel *kernel, uint32_t next, const char *cgroup)
{
	unsigned bank = kernel_active_bank(kernel);
	int before, after;

	before = count_policies(kernel, bank, deny_policies_in_force(kernel), cgroup);
	if (before <= 0)
		return before;
	after = count_policies(kernel, !bank, next, cgroup);
	return after < 0 ? after : after < before;
}

/* Returns whether the cgroup itself has a task. An error counts as yes. */
static bool has_tasks(const char *directory)
{
	_cleanup_free_ char *path = path_absolute(directory, "cgroup.threads"), *threads = NULL;
	int r = file_read(path, SIZE_MAX, &threads, NULL);

	return r < 0 ? r != -ENOENT && r != -ENODEV : *threads;
}

static bool has_tasks_within(const char *path)
{
	_cleanup_close_ int cgroup = cgroup_open(path);

	return cgroup != -ENOENT && cgroup_is_populated(cgroup);
}

static bool is_marked_slice(const char *name)
{
	_cleanup_free_ char *mark = path_absolute(ATTACHED_UNITS, name);

	return endswith(name, ".slice") && access(mark, F_OK) == 0;
}

/* Lists the cgroups with tasks that would lose a policy, and the marked slices that would. */
static int find_affected(const struct kernel *kernel, uint32_t next, strings *populated,
                         strings *slices)
{
	char *roots[] = {(char *)host_cgroup_root(), NULL};
	_cleanup_(fts_closep) FTS *tree = NULL;
	FTSENT *entry;

	if (!roots[0])
		return -ENOENT;
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	if (!tree)
		return last_error();
	while ((entry = fts_read(tree))) {
		const char *cgroup = entry->fts_path + strlen(roots[0]);
		/* A deeper cgroup has no policy of its own, and a user can nest thousands. */
		bool is_deepest = entry->fts_level == MAX_CGROUP_LEVEL;
		int r = 0;

		if (is_deepest)
			fts_set(tree, entry, FTS_SKIP);
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
			r = -entry->fts_errno;
		else if (entry->fts_info == FTS_D && entry->fts_level > 0 &&
		         !startswith(entry->fts_name, PROXY_CGROUP_PREFIX))
			r = loses_policy(kernel, next, cgroup);
		if (r < 0 && r != -ENOENT)
			return r;
		if (r > 0 && (is_deepest ? has_tasks_within(cgroup) : has_tasks(entry->fts_path)))
			vec_push(populated, xstrdup(cgroup));
		if (r > 0 && is_marked_slice(entry->fts_name))
			vec_push(slices, xstrdup(cgroup));
	}
	return -errno;
}

/* systemd checks AssertPathExists= only when a slice starts, so an idle slice must be stopped. */
static int stop_slice(const char *name)
{
	_cleanup_free_ char *mark = path_absolute(ATTACHED_UNITS, name);
	_cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
	int r;

	if (rmdir(mark) < 0)
		return last_error();
	r = sd_bus_open_system(&bus);
	if (r < 0)
		return r;
	sd_bus_set_method_call_timeout(bus, STOP_TIMEOUT_USEC);
	return sd_bus_call_method(bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
	                          "org.freedesktop.systemd1.Manager", "StopUnit", NULL, NULL, "ss",
	                          name, "replace-irreversibly");
}

/* The slices' policies stay in force after all, so their units may start again. */
static void mark_again(const strings *slices)
{
	for_each(slice, slices) {
		_cleanup_free_ char *mark = path_absolute(ATTACHED_UNITS, basename(*slice));

		mkdir(mark, 0755);
	}
}

/* Fails if a process would lose a deny policy. Lists the marked slices that would. */
static int check_affected(const struct kernel *kernel, uint32_t next, bool force, strings *slices)
{
	_cleanup_(strings_clear) strings populated = {};
	int r;

	if (!deny_policies_in_force(kernel))
		return 0;
	r = find_affected(kernel, next, &populated, slices);
	if (r < 0)
		strings_clear(slices);
	if (force)
		return 0;
	if (r < 0)
		return log_error(r, "cannot tell which cgroups would lose their policy: %m");
	if (populated.count)
		return log_error(EBUSY,
		                 "the processes in %s%s would lose a policy that confines them, so "
		                 "nothing was changed; stop them first, or add --force",
		                 populated.items[0],
		                 populated.count > 1 ? " and other cgroups" : "");
	return 0;
}

int detach_check(const struct kernel *kernel, uint32_t next, bool force)
{
	_cleanup_(strings_clear) strings slices = {};

	return check_affected(kernel, next, force, &slices);
}

int detach_prepare(const struct kernel *kernel, uint32_t next, bool force)
{
	_cleanup_(strings_clear) strings slices = {};
	int r = check_affected(kernel, next, force, &slices);

	if (r < 0)
		return r;
	for_each(slice, &slices) {
		_cleanup_close_ int cgroup = cgroup_open(*slice);
		const char *name = basename(*slice);

		if (sd_booted() <= 0 || cgroup == -ENOENT || cgroup_is_populated(cgroup))
			continue;
		r = stop_slice(name);
		if (r >= 0 || force)
			continue;
		mark_again(&slices);
		return log_error(r,
		                 "cannot stop %s, in which units would start unconfined: %m; "
		                 "run `systemctl stop %s` first, or add --force",
		                 name, name);
	}
	return 0;
}
