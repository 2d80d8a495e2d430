// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/init/boot.h"

#include "base/log.h"
#include <fcntl.h>
#include <glob.h>
#include <linux/module.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PORT_ATTEMPTS 6000
#define PORT_PAUSE_US 10000

static int mount_new(const char *type, const char *path)
{
	mkdir(path, 0755);
	return mount(type, path, type, MS_NOSUID, NULL) < 0
	               ? log_error(errno, "cannot mount %s: %m", path)
	               : 0;
}

/* Their names sort in the order in which they need each other. */
static int load_modules(void)
{
	_cleanup_(globfree) glob_t found = {};

	glob("/modules/*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

		if (syscall(SYS_finit_module, fd, "",
		            endswith(path, ".ko") ? 0 : MODULE_INIT_COMPRESSED_FILE) < 0)
			return log_error(errno, "cannot load %s: %m", path);
		unlink(path);
	}
	return 0;
}

/* A port appears some time after its driver has been loaded. */
static int open_port(int number)
{
	_cleanup_free_ char *pattern = xformat("/dev/vport*p%d", number);

	for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
		_cleanup_(globfree) glob_t found = {};
		int fd = glob(pattern, 0, NULL, &found) == 0
		                 ? open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)
		                 : -1;

		if (fd >= 0)
			return fd;
		usleep(PORT_PAUSE_US);
	}
	return log_error(ENODEV, "the kernel has found no virtio-console device on virtio-mmio");
}

int boot(int *ret_link, int *ret_files)
{
	int r = mount_new("devtmpfs", "/dev");

	if (r >= 0)
		r = mount_new("proc", "/proc");
	if (r >= 0)
		r = load_modules();
	if (r >= 0)
		r = *ret_link = open_port(PORT_LINK);
	if (r >= 0)
		r = *ret_files = open_port(PORT_FILES);
	return r < 0 ? r : 0;
}
