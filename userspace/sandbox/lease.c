// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/lease.h"

#include "base/file.h"
#include "policy/policy.h"
#include "sandbox/cgroup.h"
#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define RECORDS RUNTIME_DIRECTORY "/sandboxes"

/* Held while the kernel is loaded or unloaded, and while records are made or swept. */
static int lock_host(void)
{
	_cleanup_close_ int fd = -EBADF;

	if ((mkdir(RUNTIME_DIRECTORY, 0755) < 0 && errno != EEXIST) ||
	    (mkdir(RECORDS, 0700) < 0 && errno != EEXIST))
		return log_error(errno, "cannot make " RECORDS ": %m");
	fd = open(RECORDS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		return log_error(errno, "cannot lock " RECORDS ": %m");
	return TAKE_FD(fd);
}

/* The record only grows, so one write replaces it. */
static int write_record(const struct lease *lease)
{
	json_auto_t *record =
		json_pack("{si ss sI sI sI}", "abi", ABI_VERSION, "cgroup", lease->cgroup,
	                  "cgroup_id", (json_int_t)lease->cgroup_id, "uid", (json_int_t)lease->uid,
	                  "gid", (json_int_t)lease->gid);
	_cleanup_free_ char *text = json_dumps(record, 0);

	if (!text || pwrite(lease->record, text, strlen(text), 0) != (ssize_t)strlen(text))
		return log_error(errno, "cannot write to " RECORDS ": %m");
	return 0;
}

static void read_record(struct lease *lease)
{
	json_auto_t *record = json_loadfd(lease->record, 0, NULL);
	json_int_t cgroup_id, uid, gid;
	const char *cgroup;

	if (json_unpack(record, "{ss sI sI sI}", "cgroup", &cgroup, "cgroup_id", &cgroup_id, "uid",
	                &uid, "gid", &gid) < 0)
		return;
	lease->cgroup = xstrdup(cgroup);
	lease->cgroup_id = cgroup_id;
	lease->uid = uid;
	lease->gid = gid;
	lease->tmpdir = xformat(TMPDIR_PREFIX "%s", lease->id);
}

/* As the user, who decided what is in it: so nothing goes that the user could not have removed. */
static void remove_tmpdir(const struct lease *lease)
{
	pid_t pid;

	if (rmdir(lease->tmpdir) == 0 || errno == ENOENT)
		return;
	pid = fork();
	if (!pid)
		_exit(user_become(&(struct user){lease->uid, lease->gid}) < 0 || chdir("/") < 0 ||
		      tree_remove(lease->tmpdir) < 0);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	if (access(lease->tmpdir, F_OK) == 0)
		log_notice("cannot remove all of %s", lease->tmpdir);
}

int lease_kill(const struct lease *lease)
{
	int r = lease->cgroup ? cgroup_empty(lease->cgroup) : 0;

	return r < 0 ? log_error(r, "cannot end all of sandbox %s, which stays confined: %m",
	                         lease->id)
	             : 0;
}

/* The record goes last, so that an attempt which is cut short is made again. */
static bool dismantle(struct lease *lease, const struct kernel *kernel)
{
	_cleanup_free_ char *path = xformat(RECORDS "/%s", lease->id);
	bool gone = lease_kill(lease) >= 0 && (!lease->cgroup || cgroup_remove(lease->cgroup) >= 0);

	if (gone) {
		kernel_withdraw(kernel, lease->cgroup_id);
		if (lease->tmpdir)
			remove_tmpdir(lease);
		unlink(path);
	}
	closep(&lease->record);
	replace(&lease->cgroup, NULL);
	replace(&lease->tmpdir, NULL);
	return gone;
}

/* Clears the sandboxes that nobody holds. Returns how many remain. */
static size_t sweep(const struct kernel *kernel)
{
	_cleanup_(globfree) glob_t found = {};
	size_t remaining = 0;

	glob(RECORDS "/*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct lease lease = LEASE_NONE;

		lease.record = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
		if (lease.record < 0 || flock(lease.record, LOCK_EX | LOCK_NB) < 0) {
			remaining += errno != ENOENT;
			closep(&lease.record);
			continue;
		}
		snprintf(lease.id, sizeof(lease.id), "%s", basename(found.gl_pathv[i]));
		read_record(&lease);
		remaining += !dismantle(&lease, kernel);
	}
	return remaining;
}

static int make_record(struct lease *lease, int records)
{
	do {
		uint32_t number;

		if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0)
			break;
		snprintf(lease->id, sizeof(lease->id), "%06x", number & 0xffffff);
		lease->record =
			openat(records, lease->id, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	} while (lease->record < 0 && errno == EEXIST);
	if (lease->record < 0 || flock(lease->record, LOCK_EX) < 0)
		return log_error(errno, "cannot make a record in " RECORDS ": %m");
	return 0;
}

/* Beneath the caller's own, so that the caller's limits hold and stopping its unit stops this. */
static int make_cgroup(struct lease *lease)
{
	_cleanup_free_ char *own = NULL, *name = xformat("cordon-%s", lease->id);
	int r = cgroup_of_self(&own);

	if (r < 0)
		return log_error(r, "cannot find this process's cgroup: %m");
	lease->cgroup = path_absolute(own, name);
	r = write_record(lease);
	if (r < 0)
		return r;
	r = cgroup_make(lease->cgroup, &lease->cgroup_id);
	return r < 0 ? log_error(r, "cannot make the cgroup %s: %m", lease->cgroup)
	             : write_record(lease);
}

static int make_tmpdir(struct lease *lease)
{
	_cleanup_free_ char *path = xformat(TMPDIR_PREFIX "%s", lease->id);

	if (mkdir(path, 0700) < 0)
		return log_error(errno, "cannot make %s: %m", path);
	lease->tmpdir = TAKE_PTR(path);
	if (chmod(lease->tmpdir, 0700) < 0 || lchown(lease->tmpdir, lease->uid, lease->gid) < 0)
		return log_error(errno, "cannot hand over %s: %m", lease->tmpdir);
	return 0;
}

int lease_acquire(const struct user *user, struct lease *lease)
{
	_cleanup_close_ int lock = host_check() ?: lock_host();
	int r = lock < 0 ? lock : kernel_open(&lease->kernel);

	if (r < 0)
		return r;
	sweep(&lease->kernel);
	lease->uid = user->uid;
	lease->gid = user->gid;
	return make_record(lease, lock) ?: make_cgroup(lease) ?: make_tmpdir(lease);
}

int lease_publish(struct lease *lease, struct sandbox sandbox, const struct tables *tables)
{
	sandbox.cgroup = lease->cgroup_id;
	sandbox.layout = tables->layout;
	sandbox.level = 0;
	for (const char *byte = lease->cgroup; *byte; byte++)
		sandbox.level += *byte == '/';
	if (sandbox.level > MAX_CGROUP_LEVEL)
		return log_error(ELOOP, "the cgroup %s is more than %d deep, which is the limit",
		                 lease->cgroup, MAX_CGROUP_LEVEL);
	lease->ring = kernel_publish(&lease->kernel, &sandbox, tables);
	return lease->ring < 0 ? lease->ring : 0;
}

int lease_admit(const struct lease *lease, pid_t pid)
{
	int r = cgroup_admit(lease->cgroup, pid);

	return r < 0 ? log_error(r, "cannot enter the cgroup %s: %m", lease->cgroup) : 0;
}

void lease_release(struct lease *lease)
{
	if (lease->record >= 0)
		dismantle(lease, &lease->kernel);
	closep(&lease->ring);
	kernel_close(&lease->kernel);
}

int leases_unload(void)
{
	_cleanup_(kernel_close) struct kernel kernel = KERNEL_CLOSED;
	_cleanup_close_ int lock = -EBADF;
	size_t running;

	if (geteuid() != 0)
		return log_error(EPERM, "unloading takes root; use sudo");
	lock = lock_host();
	if (lock < 0)
		return lock;
	kernel_peek(&kernel);
	running = sweep(&kernel);
	if (running)
		return log_error(EBUSY, "%zu %s running; nothing was unloaded", running,
		                 running == 1 ? "sandbox is" : "sandboxes are");
	return kernel_unload();
}
