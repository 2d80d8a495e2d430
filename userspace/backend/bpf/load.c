// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pins live in PIN_ROOT/vABI: the maps in maps/, and the links in hooks-DIGEST/. A build with
 * other programs reuses the maps, attaches its own programs, and only then drops the old ones. A
 * build with another ABI leaves all that alone and works beside it. Either way, running sandboxes
 * stay confined throughout an upgrade.
 */

#include "backend/bpf/load.h"

#include "backend/bpf/hooks.h"
#include "backend/bpf/kernel.h"
#include "base/file.h"
#include "host/cgroup.h"
#include <bpf/bpf.h>
#include <cordon.skel.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>

#define STRINGIFY(value) #value
#define VERSION_DIRECTORY(version) PIN_ROOT "/v" STRINGIFY(version)
#define PINS VERSION_DIRECTORY(ABI_VERSION)
#define MAPS PINS "/maps"
#define LISTENERS_PIN MAPS "/doors"
#define CREATED_INODES_PIN MAPS "/made"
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

	/* A second mount would hide the pins of the first, and with them the attached policies. */
	if (statfs(BPFFS, &filesystem) < 0)
		return log_error(errno, "cannot look at " BPFFS ": %m");
	if (filesystem.f_type != BPF_FS_MAGIC &&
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

/* Attaches the loaded programs and pins their links in `directory`. Returns how many there are. */
static int attach_all(struct bpf_object *object, const char *directory)
{
	int count = 0;
	_cleanup_close_ int cgroup = open(host_cgroup_root(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		_cleanup_free_ char *pin = xformat("%s/%s", directory, bpf_program__name(program));
		_cleanup_(bpf_link__destroyp) struct bpf_link *link = NULL;

		if (!bpf_program__autoload(program))
			continue;
		if (startswith(bpf_program__section_name(program), "cgroup"))
			link = bpf_program__attach_cgroup(program, cgroup);
		else
			link = bpf_program__attach(program);
		if (!link || bpf_link__pin(link, pin) < 0)
			return log_error(errno, "the kernel refuses to attach %s: %m",
			                 bpf_program__section_name(program));
		count++;
	}
	return count;
}

static void announce_attached(struct cordon_bpf *skeleton)
{
	uint64_t object;

	/* The entries that an earlier build has left in `owners` may include open files. */
	if (bpf_map_get_next_key(bpf_map__fd(skeleton->maps.owners), NULL, &object) != -ENOENT)
		skeleton->bss->signals_claimed = true;
	skeleton->bss->all_attached = true;
}

/*
 * Unpins other builds' links. Each directory is renamed first, so that a half-removed one is never
 * taken for complete.
 */
static void drop_other_hooks(void)
{
	_cleanup_(globfree) glob_t found = {};

	glob(PINS "/hooks-*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		_cleanup_free_ char *aside = xformat("%s-dropped", path);

		if (!streq(path, HOOKS))
			tree_remove(rename(path, aside) < 0 ? path : aside);
	}
}

/* Only version 1 is dropped: later ones have attached policies, which would end with their pins. */
void kernel_drop_version_1(void)
{
	_Static_assert(ABI_VERSION == 2,
	               "drop version 2 once the daemon has attached its policies anew");
	/* Every start comes here, and glibc's fts_open() crashes if it has no memory. */
	if (access(VERSION_DIRECTORY(1), F_OK) == 0)
		tree_remove(VERSION_DIRECTORY(1));
}

static int load(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = MAPS);
	_cleanup_(cordon_bpf__destroyp) struct cordon_bpf *skeleton =
		cordon_bpf__open_opts(&options);
	int r;

	if (!skeleton)
		return log_error(errno, "cannot open the BPF object: %m");
	/* The pins of these two maps keep the names that ABI version 2 was released with. */
	if (bpf_map__set_pin_path(skeleton->maps.proxy_listeners, LISTENERS_PIN) < 0 ||
	    bpf_map__set_pin_path(skeleton->maps.created_inodes, CREATED_INODES_PIN) < 0)
		return log_error(errno, "cannot name the maps' pins: %m");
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
	if (r >= 0)
		announce_attached(skeleton);
	if (r >= 0 && rename(HOOKS "-partial", HOOKS) < 0)
		r = log_error(errno, "cannot make " HOOKS ": %m");
	if (r < 0)
		tree_remove(HOOKS "-partial");
	return r;
}

void *map_uninherited(int map, size_t size, int protection, size_t offset)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, map, (off_t)offset);

	if (memory != MAP_FAILED && madvise(memory, size, MADV_DONTFORK) == 0)
		return memory;
	if (memory != MAP_FAILED)
		munmap(memory, size);
	return NULL;
}

static void *map_memory(const char *pin, size_t size)
{
	_cleanup_close_ int fd = bpf_obj_get(pin);

	return map_uninherited(fd, size, PROT_READ | PROT_WRITE, 0);
}

int kernel_open_maps(struct kernel *ret)
{
	*ret = (struct kernel){
		.policies = bpf_obj_get(MAPS "/policies"),
		.rings = bpf_obj_get(MAPS "/rings"),
		.runs = bpf_obj_get(MAPS "/runs"),
		.names = bpf_obj_get(MAPS "/names"),
		.proxy_listeners = bpf_obj_get(LISTENERS_PIN),
		.created_inodes = bpf_obj_get(CREATED_INODES_PIN),
		.ring_shares = bpf_obj_get(MAPS "/ring_shares"),
		.sandboxes = map_memory(MAPS "/sandboxes", SLOTS * sizeof(struct sandbox)),
		.state = map_memory(MAPS "/host", sizeof(struct host_state)),
	};
	if ((ret->policies | ret->rings | ret->runs | ret->names | ret->proxy_listeners |
	     ret->created_inodes) >= 0 &&
	    ret->sandboxes && ret->state)
		return 0;
	kernel_close(ret);
	return last_error();
}

static int count_links(const char *pattern)
{
	_cleanup_(globfree) glob_t found = {};
	int count = 0, r = glob(pattern, GLOB_NOSORT | GLOB_ERR, NULL, &found);

	if (r && r != GLOB_NOMATCH)
		return last_error();
	for (size_t i = 0; i < found.gl_pathc; i++) {
		_cleanup_close_ int link = bpf_obj_get(found.gl_pathv[i]);
		struct bpf_link_info info = {};
		uint32_t size = sizeof(info);

		if (link == -ENOENT)
			continue;
		if (link < 0 || bpf_obj_get_info_by_fd(link, &info, &size) < 0)
			return last_error();
		/* A link to a cgroup can be detached and stay pinned. */
		count += info.type != BPF_LINK_TYPE_CGROUP || info.cgroup.cgroup_id;
	}
	return count;
}

int kernel_count_hooks(void)
{
	return count_links(PINS "/hooks-*/*");
}

/*
 * Loads the programs again if an interrupted unload has left only some. Returns how many are
 * attached.
 */
static int repair_hooks(struct kernel *kernel)
{
	_cleanup_free_ char *aside = xformat(HOOKS "-%d-%lx", getpid(), (long)time(NULL));
	int count = count_links(HOOKS "/*");

	if (count < 0)
		return log_error(count, "cannot look at " HOOKS ": %m");
	if (count && (unsigned)count >= kernel->state->hooks)
		return count;
	return rename(HOOKS, aside) < 0 ? log_error(errno, "cannot rename " HOOKS ": %m") : load();
}

int kernel_open(struct kernel *ret)
{
	int r, attached = 0;

	libbpf_set_print(print_libbpf);
	r = make_directories();
	if (r < 0)
		return r;
	if (access(HOOKS, F_OK) < 0) {
		if (errno != ENOENT)
			return log_error(errno, "cannot look at " HOOKS ": %m");
		attached = load();
		if (attached < 0)
			return attached;
	}
	r = kernel_open_maps(ret);
	if (r < 0)
		return log_error(r, "cannot open the maps in " MAPS ": %m");
	if (!attached)
		attached = repair_hooks(ret);
	if (attached < 0)
		return attached;
	ret->state->hooks = attached;
	drop_other_hooks();
	return 0;
}

void kernel_close(struct kernel *kernel)
{
	closep(&kernel->policies);
	closep(&kernel->rings);
	closep(&kernel->runs);
	closep(&kernel->names);
	closep(&kernel->proxy_listeners);
	closep(&kernel->created_inodes);
	closep(&kernel->ring_shares);
	if (kernel->sandboxes)
		munmap(TAKE_PTR(kernel->sandboxes), SLOTS * sizeof(struct sandbox));
	if (kernel->state)
		munmap(TAKE_PTR(kernel->state), sizeof(struct host_state));
}

int kernel_unload(void)
{
	int r = tree_remove(PIN_ROOT);

	return r < 0 ? log_error(r, "cannot remove " PIN_ROOT ": %m") : 0;
}
