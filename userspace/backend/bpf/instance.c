// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/instance.h"

#include "backend/bpf/attach.h"
#include "backend/bpf/cgroup_programs.h"
#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/detach.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/kernel.h"
#include "backend/bpf/load.h"
#include "backend/bpf/publish.h"
#include "backend/bpf/requirements.h"
#include "base/file.h"
#include "host/cgroup.h"
#include "host/cgroup_enter.h"
#include "host/cgroup_limits.h"
#include "host/run_as_user.h"
#include <fcntl.h>
#include <sys/stat.h>

struct sandbox *instance_sandbox(const struct kernel *kernel, const struct instance *instance)
{
	if (!kernel->sandboxes || instance->abi != ABI_VERSION || instance->slot < SLOT_FIRST_RUN ||
	    instance->slot >= SLOTS)
		return NULL;
	return kernel->sandboxes[instance->slot].id == instance->kernel_id
	               ? &kernel->sandboxes[instance->slot]
	               : NULL;
}

int instance_open_cgroup(const struct instance *instance)
{
	_cleanup_close_ int fd = instance->cgroup ? cgroup_open(instance->cgroup) : -ENOENT;
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return last_error();
	/* A user who owns the parent cgroup may have put another one at this path. */
	return (instance->cgroup_id ? status.st_ino == instance->cgroup_id : !status.st_uid)
	               ? TAKE_FD(fd)
	               : -ENOENT;
}

int instance_open_kill_file(const struct instance *instance)
{
	_cleanup_close_ int cgroup = instance_open_cgroup(instance);
	int fd;

	if (cgroup < 0)
		return cgroup;
	fd = openat(cgroup, "cgroup.kill", O_WRONLY | O_CLOEXEC);
	return fd < 0 ? last_error() : fd;
}

/* Kills the sandbox's processes, and waits for them to exit. Its policy stays in force. */
static int instance_kill(const struct instance *instance)
{
	_cleanup_close_ int cgroup = instance_open_cgroup(instance),
			    kill_fd = instance_open_kill_file(instance);
	int r = cgroup < 0 ? cgroup : kill_fd < 0 ? kill_fd : cgroup_kill_and_wait(cgroup, kill_fd);

	if (r < 0 && r != -ENOENT)
		return log_error(r, "cannot end all of sandbox %s, which stays confined: %m",
		                 instance->id);
	return 0;
}

struct tmpdir_removal {
	const char *path;
	bool in_background;
};

static int remove_as_user(void *context)
{
	const struct tmpdir_removal *removal = context;

	if (removal->in_background && fork() != 0)
		return 0;
	_exit(fds_close_others(NULL, 0) < 0 || chdir("/") < 0 || tree_remove(removal->path) < 0);
}

/*
 * `run` removes the sandbox's TMPDIR unless it is killed. The user decided what is in it, so this
 * acts as the user, and removes nothing that the user could not have.
 */
static void remove_tmpdir(const struct instance *instance, bool in_background)
{
	struct tmpdir_removal removal = {.path = instance->tmpdir, .in_background = in_background};

	if (rmdir(removal.path) < 0 && errno != ENOENT)
		run_as_user(&(struct user){.uid = instance->uid, .gid = instance->gid},
		            remove_as_user, &removal);
}

/* The record goes last, so that an attempt which is cut short is made again. */
bool instance_destroy(const struct kernel *kernel, const struct instance *instance,
                      bool in_background)
{
	_cleanup_close_ int cgroup = instance_open_cgroup(instance);

	if (cgroup != -ENOENT &&
	    (instance_kill(instance) < 0 || cgroup_remove(instance->cgroup) < 0))
		return false;
	if (instance_sandbox(kernel, instance)) {
		rule_names_remove(instance->slot);
		kernel_free_slot(kernel, instance->slot);
	}
	remove_tmpdir(instance, in_background);
	record_remove(instance);
	return true;
}

/*
 * Destroys the instances whose records nobody has locked, and returns how many instances remain.
 * With `keep_managed`, it only kills those whose last events a daemon has yet to read. The caller
 * holds records_lock().
 */
static int remove_stale(const struct kernel *kernel, bool keep_managed)
{
	_cleanup_(instances_clear) instances list = {};
	int remaining = 0, older = 0, r = records_list(&list);

	if (r < 0)
		return r;
	for_each(instance, &list) {
		_cleanup_close_ int lock = record_try_lock(instance);

		if (lock >= 0 && keep_managed && instance->daemon_managed &&
		    instance->abi == ABI_VERSION)
			instance_kill(instance);
		else if (lock == -ENOENT ||
		         (lock >= 0 && instance_destroy(kernel, instance, false)))
			continue;
		remaining++;
		older += instance->abi != ABI_VERSION;
	}
	if (!older)
		kernel_drop_version_1();
	return remaining;
}

int instances_open_kernel(struct kernel *ret)
{
	_cleanup_close_ int lock = -EBADF;
	int r = kernel_check_requirements();

	if (r < 0)
		return r;
	lock = records_lock();
	if (lock < 0)
		return lock;
	r = kernel_open(ret);
	if (r < 0)
		return r;
	r = remove_stale(ret, true);
	return r < 0 ? r : 0;
}

static unsigned level_of(const char *cgroup)
{
	unsigned level = 0;

	for (; *cgroup; cgroup++)
		level += *cgroup == '/';
	return level;
}

/* Fails if the new sandbox would be nested more deeply than the hooks can follow. */
static int check_nesting(const struct kernel *kernel, const struct instance *instance,
                         const char *origin)
{
	struct slots slots;
	int r = kernel_slots_of(kernel, origin, &slots);

	if (r < 0 && r != -E2BIG)
		return log_error(r, "cannot find the policies that bind %s: %m", origin);
	if (slots.count >= MAX_LAYERS)
		return log_error(E2BIG, "%d policies bind the caller already, which is the limit",
		                 MAX_LAYERS);
	if (level_of(instance->cgroup) > MAX_CGROUP_LEVEL)
		return log_error(ELOOP, "the cgroup %s is more than %d deep, which is the limit",
		                 instance->cgroup, MAX_CGROUP_LEVEL);
	return 0;
}

static int take_slot(const struct kernel *kernel, struct instance *instance)
{
	_cleanup_close_ int lock = records_lock();
	int r;

	if (lock < 0)
		return lock;
	r = kernel_find_free_slot(kernel);
	if (r < 0)
		return r;
	instance->slot = r;
	instance->kernel_id = kernel_new_id(kernel);
	r = record_write(instance);
	if (r >= 0)
		kernel->sandboxes[instance->slot] = (struct sandbox){.id = instance->kernel_id,
		                                                     .slot = instance->slot,
		                                                     .ring_slot = instance->slot};
	return r;
}

static int publish(const struct kernel *kernel, const struct instance *instance,
                   const struct create_params *params)
{
	struct sandbox *sandbox = &kernel->sandboxes[instance->slot];
	int r;

	assert(sandbox->id == instance->kernel_id && instance->cgroup_id);
	sandbox->max_owned = params->max_owned;
	sandbox->cgroup = instance->cgroup_id;
	sandbox->setting_up = true;
	snprintf(sandbox->name, sizeof(sandbox->name), "%s", basename(params->origin));
	rule_names_remove(instance->slot);
	r = rule_names_save(instance->slot, params->rule_names);
	if (r < 0)
		return r;
	r = kernel_set_config(kernel, instance->slot, &params->config);
	if (r < 0)
		return r;
	return kernel_bind(kernel, instance->slot);
}

/*
 * Moving a process into a cgroup waits for RCU, as installing the tables does, so the two overlap.
 */
static int install_and_enter(const struct kernel *kernel, const struct instance *instance,
                             int cgroup, const struct create_params *params)
{
	struct slot_install install;
	int entered, r;

	kernel_install_begin(kernel, instance->slot, params->tables, &install);
	entered = cgroup_enter(cgroup, params->child, params->trusted ? NULL : &params->caller,
	                       params->origin);
	r = kernel_install_end(kernel, &install);
	return r < 0 ? r : entered;
}

/*
 * The sandbox's cgroup lies beside the caller's, because a cgroup that holds processes cannot
 * enable controllers for a child. So the restrictions on the caller's cgroup have to be carried
 * over. Attached policies follow the slot's name, and this function copies the BPF filters and
 * the limits.
 */
static int inherit(const struct instance *instance, int cgroup, const struct create_params *params)
{
	_cleanup_close_ int callers = cgroup_open(params->origin);
	int r = callers;

	if (callers >= 0 && !streq(params->origin, "/"))
		r = kernel_copy_filters(callers, cgroup);
	if (r < 0)
		return log_error(r, "cannot carry over the restrictions of %s: %m", params->origin);
	return cgroup_limit(instance->cgroup, cgroup, callers, params->limits);
}

int instance_start(const struct kernel *kernel, struct instance *instance,
                   const struct create_params *params)
{
	_cleanup_free_ char *name = xformat("../cordon-%s", instance->id);
	_cleanup_close_ int cgroup = -EBADF;
	int r;

	assert(*instance->id && !instance->cgroup);
	instance->cgroup = path_absolute(params->origin, name);
	r = check_nesting(kernel, instance, params->origin);
	if (r < 0)
		return r;
	r = take_slot(kernel, instance);
	if (r < 0)
		return r;
	cgroup = cgroup_make(instance->cgroup, &instance->cgroup_id);
	if (cgroup < 0)
		return log_error(cgroup, "cannot make the cgroup %s: %m", instance->cgroup);
	r = record_write(instance);
	if (r < 0)
		return r;
	r = inherit(instance, cgroup, params);
	if (r < 0)
		return r;
	r = publish(kernel, instance, params);
	if (r < 0)
		return r;
	return install_and_enter(kernel, instance, cgroup, params);
}

int instance_update(const struct kernel *kernel, const struct instance *instance,
                    const struct tables *tables, const struct rule_names *rule_names)
{
	int r = rule_names_save(instance->slot, rule_names);

	if (r < 0)
		return r;
	return kernel_set_tables(kernel, instance->slot, tables);
}

void instance_set_listen(const struct kernel *kernel, const struct instance *instance,
                         enum listen_mode listen)
{
	struct sandbox *sandbox = instance_sandbox(kernel, instance);

	if (sandbox)
		sandbox->config.listen = listen;
}

int instances_unload(bool force)
{
	_cleanup_(kernel_close) struct kernel kernel = KERNEL_CLOSED;
	_cleanup_close_ int lock = -EBADF;
	int running, r;

	lock = records_lock();
	if (lock < 0)
		return lock;
	kernel_open_maps(&kernel);
	running = remove_stale(&kernel, false);
	if (running < 0)
		return log_error(running, "nothing was unloaded");
	if (running)
		return log_error(EBUSY, "%d %s running; nothing was unloaded", running,
		                 running == 1 ? "sandbox is" : "sandboxes are");
	r = detach_prepare(&kernel, 0, force);
	if (r < 0)
		return r;
	unlink(UNAPPLIED_POLICIES);
	tree_remove(ATTACHED_UNITS);
	tree_remove(RULE_NAMES_DIRECTORY);
	return kernel_unload();
}
