// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pins live in PIN_ROOT/vABI: the maps in maps/, and the links in hooks-DIGEST/. A build with other
 * programs takes the maps over, attaches its own, and only then drops the old ones. A build with
 * another ABI leaves all that alone and works beside it, so running sandboxes keep their walls.
 */

#include "base/file.h"
#include "kernel/hooks.h"
#include "kernel/kernel.h"
#include <bpf/bpf.h>
#include <cordon.skel.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define STRINGIFY(value) #value
#define VERSION_DIRECTORY(version) PIN_ROOT "/v" STRINGIFY(version)
#define PINS VERSION_DIRECTORY(ABI_VERSION)
#define MAPS PINS "/maps"
#define HOOKS PINS "/hooks-" CORDON_BPF_DIGEST

DEFINE_CLEANUP(struct cordon_bpf *, cordon_bpf__destroy)
DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

static _printf_(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format,
                                       va_list arguments)
{
	return level != LIBBPF_DEBUG && getenv("CORDON_DEBUG") ? vfprintf(stderr, format, arguments)
	                                                       : 0;
}

static int make_directories(void)
{
	static const char *const directories[] = {PIN_ROOT, PINS, MAPS};
	struct statfs filesystem;

	if ((statfs(BPFFS, &filesystem) < 0 || filesystem.f_type != BPF_FS_MAGIC) &&
	    mount("bpf", BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0)
		return log_error(errno, "cannot mount " BPFFS ": %m");
	for (size_t i = 0; i < ELEMENTS(directories); i++) {
		struct stat status;

		/* bpffs is world-writable unless it was mounted with a mode. */
		if ((mkdir(directories[i], 0700) < 0 && errno != EEXIST) ||
		    lstat(directories[i], &status) < 0)
			return log_error(errno, "cannot make %s: %m", directories[i]);
		if (!S_ISDIR(status.st_mode) || status.st_uid != 0)
			return log_error(EPERM, "%s is not root's directory; remove it",
			                 directories[i]);
	}
	return 0;
}

static int attach_all(struct bpf_object *object, const char *directory)
{
	_cleanup_close_ int cgroup = open(host_cgroup_root(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		_cleanup_free_ char *pin = xformat("%s/%s", directory, bpf_program__name(program));
		_cleanup_(bpf_link__destroyp) struct bpf_link *link = NULL;

		if (!bpf_program__autoload(program))
			continue;
		if (bpf_program__type(program) == BPF_PROG_TYPE_LSM)
			link = bpf_program__attach_lsm(program);
		else
			link = bpf_program__attach_cgroup(program, cgroup);
		if (!link || bpf_link__pin(link, pin) < 0)
			return log_error(errno, "the kernel refuses to attach %s: %m",
			                 bpf_program__section_name(program));
	}
	return 0;
}

static void drop_other_hooks(void)
{
	_cleanup_(globfree) glob_t found = {};

	glob(PINS "/hooks-*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (!streq(found.gl_pathv[i], HOOKS))
			tree_remove(found.gl_pathv[i]);
}

static int load(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = MAPS);
	_cleanup_(cordon_bpf__destroyp) struct cordon_bpf *skeleton =
		cordon_bpf__open_opts(&options);
	int r;

	if (!skeleton)
		return log_error(errno, "cannot open the BPF object: %m");
	r = hooks_select(skeleton->obj);
	if (r < 0)
		return r;
	r = cordon_bpf__load(skeleton);
	if (r == -EPERM)
		return log_error(r,
		                 "the kernel refuses to load BPF-LSM programs: %m; that takes "
		                 "CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN, and no lockdown, seccomp "
		                 "filter or sandbox that forbids it");
	if (r < 0)
		return log_error(
			r, "the kernel refuses cordon's programs: %m; CORDON_DEBUG=1 shows why");

	/* The directory gets its name once it is complete. */
	tree_remove(HOOKS "-partial");
	if (mkdir(HOOKS "-partial", 0700) < 0)
		return log_error(errno, "cannot make a directory in " PINS ": %m");
	r = attach_all(skeleton->obj, HOOKS "-partial");
	if (r >= 0 && rename(HOOKS "-partial", HOOKS) < 0)
		r = log_error(errno, "cannot make " HOOKS ": %m");
	if (r < 0)
		tree_remove(HOOKS "-partial");
	return r;
}

int kernel_peek(struct kernel *ret)
{
	ret->sandboxes = bpf_obj_get(MAPS "/sandboxes");
	ret->policies = bpf_obj_get(MAPS "/policies");
	ret->rings = bpf_obj_get(MAPS "/rings");
	ret->doors = bpf_obj_get(MAPS "/doors");
	return MIN(MIN(ret->sandboxes, ret->policies), MIN(ret->rings, MIN(ret->doors, 0)));
}

int kernel_open(struct kernel *ret)
{
	int r;

	libbpf_set_print(print_libbpf);
	r = make_directories();
	if (r >= 0 && access(HOOKS, F_OK) < 0)
		r = load();
	if (r < 0)
		return r;
	drop_other_hooks();
	r = kernel_peek(ret);
	return r < 0 ? log_error(r, "cannot open the maps in " MAPS ": %m") : 0;
}

void kernel_close(struct kernel *kernel)
{
	closep(&kernel->sandboxes);
	closep(&kernel->policies);
	closep(&kernel->rings);
	closep(&kernel->doors);
}

int kernel_unload(void)
{
	int r = tree_remove(PIN_ROOT);

	return r < 0 ? log_error(r, "cannot remove " PIN_ROOT ": %m") : 0;
}
