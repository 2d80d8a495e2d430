// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/init/mounts.h"

#include "base/address.h"
#include "base/file.h"
#include "base/log.h"
#include "isolation/init/network.h"
#include "isolation/link/settings.h"
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define LAYERS "/layers"
#define MAX_RESOLV_CONF 65536

struct new_mount {
	const char *type, *path, *options;
};

/* A copy of a mount from before the change of root, and where it belongs after that. */
struct kept_mount {
	int tree;
	char *path;
};

typedef VEC(struct kept_mount) kept_mounts;

static const struct new_mount kernel_files[] = {
	{.type = "proc", .path = "/proc"},
	{.type = "sysfs", .path = "/sys"},
	{.type = "cgroup2", .path = "/sys/fs/cgroup"},
	{.type = "devtmpfs", .path = "/dev"},
	{.type = "devpts", .path = "/dev/pts", .options = "mode=620,gid=5,ptmxmode=666"},
	{.type = "tmpfs", .path = "/dev/shm"},
};

/* The host's /run would have programs look for its systemd, and an overlay cannot hold another. */
static const struct new_mount for_root[] = {
	{.type = "tmpfs", .path = "/run", .options = "mode=755"},
	{.type = "tmpfs", .path = "/run/lock"},
	{.type = "tmpfs", .path = "/var/lib/containers", .options = "mode=755"},
	{.type = "tmpfs", .path = "/var/lib/docker", .options = "mode=755"},
};

static int mount_all(const struct new_mount *mounts, size_t count)
{
	for (const struct new_mount *each = mounts; each < mounts + count; each++) {
		if (access(each->path, F_OK) < 0)
			mkdir(each->path, 0755);
		if (mount(each->type, each->path, each->type, 0, each->options) < 0)
			return log_error(errno, "cannot mount %s: %m", each->path);
	}
	return 0;
}

static void keep(kept_mounts *kept, const char *source, const char *path)
{
	int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (tree >= 0)
		vec_push(kept, {.tree = tree, .path = xstrdup(path)});
}

static void keep_from_host(kept_mounts *kept, const char *host_path, const char *path)
{
	_cleanup_free_ char *source = xformat(HOST_FILES "%s", host_path);

	keep(kept, source, path);
}

static int place_all(kept_mounts *kept)
{
	int r = 0;

	for_each(each, kept) {
		if (access(each->path, F_OK) < 0)
			directories_make(each->path);
		if (move_mount(each->tree, "", AT_FDCWD, each->path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
			r = log_error(errno, "cannot mount %s: %m", each->path);
		close(each->tree);
		free(each->path);
	}
	free(kept->items);
	return r;
}

static int mount_overlay(const strings *settings, kept_mounts *kept)
{
	const char *path = settings_get(settings, SET_MODULES);
	_cleanup_free_ char *modules = NULL;
	struct utsname system;

	uname(&system);
	modules = xformat("/lib/modules/%s", system.release);
	if (path)
		keep_from_host(kept, path, modules);
	settings_for_each(path, settings, SET_IN_PLACE)
		keep_from_host(kept, path, path);
	if (mkdir(LAYERS, 0755) < 0 || mount("tmpfs", LAYERS, "tmpfs", 0, "size=75%") < 0 ||
	    mkdir(LAYERS "/upper", 0755) < 0 || mkdir(LAYERS "/work", 0755) < 0 ||
	    mkdir("/system", 0755) < 0 ||
	    mount("overlay", "/system", "overlay", 0,
	          "lowerdir=" HOST_FILES ",upperdir=" LAYERS "/upper,workdir=" LAYERS
	          "/work,redirect_dir=on") < 0)
		return log_error(errno, "cannot mount the overlay: %m");
	return 0;
}

static bool names_loopback_server(const char *line)
{
	char text[INET6_ADDRSTRLEN];
	struct address address;

	return sscanf(line, "nameserver %45s", text) == 1 && address_parse(text, &address) &&
	       address_is_loopback(&address);
}

/* A name server on the host's loopback is not on the guest's. Any other address leads to the proxy.
 */
static int replace_name_servers(void)
{
	_cleanup_free_ char *given = NULL, *text = xstrdup("");
	_cleanup_close_ int tree = -EBADF;
	char *rest;
	int r;

	file_read("/etc/resolv.conf", MAX_RESOLV_CONF, &given, NULL);
	rest = given;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line && !names_loopback_server(line))
			replace(&text, xformat("%s%s\n", text, line));
	if (!startswith(text, "nameserver") && !strstr(text, "\nnameserver"))
		replace(&text, xformat("%snameserver " NAME_SERVER "\n", text));
	r = file_replace("/dev/resolv.conf", text, strlen(text));
	if (r < 0 || chmod("/dev/resolv.conf", 0644) < 0)
		return log_error(r ?: errno, "cannot write resolv.conf: %m");
	tree = open_tree(AT_FDCWD, "/dev/resolv.conf", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	/* If that name is a symbolic link, this covers the link. A host may also have no such file.
	 */
	if (move_mount(tree, "", AT_FDCWD, "/etc/resolv.conf", MOVE_MOUNT_F_EMPTY_PATH) < 0 &&
	    errno != ENOENT)
		return log_error(errno, "cannot mount /etc/resolv.conf: %m");
	return 0;
}

static int link_streams(void)
{
	if (symlink("/proc/self/fd", "/dev/fd") < 0 || symlink("fd/0", "/dev/stdin") < 0 ||
	    symlink("fd/1", "/dev/stdout") < 0 || symlink("fd/2", "/dev/stderr") < 0)
		return log_error(errno, "cannot fill /dev: %m");
	return 0;
}

int mounts_set_up(const strings *settings)
{
	bool is_root = settings_get(settings, SET_ROOT);
	kept_mounts kept = {};
	int r = is_root ? mount_overlay(settings, &kept) : 0, placed;

	/* The initramfs cannot be unmounted. Beneath a plain chroot, no user namespace could be
	 * made. */
	if (r >= 0 && (chdir(is_root ? "/system" : HOST_FILES) < 0 ||
	               mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0))
		r = log_error(errno, "cannot change the root: %m");
	if (r >= 0 && is_root)
		r = mount_all(for_root, ELEMENTS(for_root));
	placed = place_all(&kept);
	if (r < 0 || placed < 0)
		return r ?: placed;
	r = mount_all(kernel_files, ELEMENTS(kernel_files));
	if (r >= 0)
		r = link_streams();
	return r < 0 ? r : replace_name_servers();
}
