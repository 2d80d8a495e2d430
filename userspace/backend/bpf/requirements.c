// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/requirements.h"

#include "backend/bpf/kernel.h"
#include "backend/bpf/module.h"
#include "base/file.h"
#include "host/cgroup.h"
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define INITIAL_CGROUP_NAMESPACE 0xeffffffb
#define INITIAL_USER_NAMESPACE 0xeffffffd

/*
 * Returns the list of security modules, or NULL. If need be, it reads a detached securityfs mount.
 */
static char *active_lsms(void)
{
	_cleanup_close_ int context = -EBADF, root = -EBADF, fd = -EBADF;
	char *list = file_first_line("/sys/kernel/security/lsm");

	if (list)
		return list;
	context = (int)syscall(SYS_fsopen, "securityfs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return NULL;
	root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	fd = openat(root, "lsm", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && fd_read(fd, 4096, &list, NULL) >= 0 ? list : NULL;
}

/* Without bpf in the list, programs load, attach, and enforce nothing. */
static int check_lsms(bool must_know)
{
	_cleanup_free_ char *list = active_lsms(), *delimited = xformat(",%s,", list ?: "bpf");

	if (!list && must_know)
		return log_error(ENODATA, "cannot tell whether the BPF security module is active; "
		                          "no unit is marked as attached until the daemon starts "
		                          "with securityfs on /sys/kernel/security");
	if (strstr(delimited, ",bpf,"))
		return 0;
	log_notice("the kernel was booted without the BPF security module, so nothing can be "
	           "enforced");
	log_notice("boot with: lsm=%s,bpf", list);
	return log_error(EOPNOTSUPP,
	                 "with GRUB, add that to GRUB_CMDLINE_LINUX in /etc/default/grub, "
	                 "run update-grub and reboot");
}

static bool in_namespace(const char *path, ino_t number)
{
	struct stat status;

	return stat(path, &status) < 0 || status.st_ino == number;
}

/* Before Linux 6.4, arm64 can attach a program to no function of the kernel itself. */
static int check_trampolines(void)
{
	struct utsname kernel;

	if (uname(&kernel) < 0 || !streq(kernel.machine, "aarch64") ||
	    strverscmp(kernel.release, "6.4") >= 0)
		return 0;
	return log_error(EOPNOTSUPP, "on arm64, BPF-LSM needs Linux 6.4 or later, and this is %s",
	                 kernel.release);
}

int kernel_check_requirements(void)
{
	if (geteuid() != 0)
		return log_root_required();
	if (!in_namespace("/proc/self/ns/user", INITIAL_USER_NAMESPACE) ||
	    !in_namespace("/proc/self/ns/cgroup", INITIAL_CGROUP_NAMESPACE))
		return log_error(
			EPERM,
			"this is a container's user or cgroup namespace; run cordon on the host");
	if (check_trampolines() < 0)
		return -EOPNOTSUPP;
	if (!host_cgroup_root())
		return log_error(EOPNOTSUPP,
		                 "cgroup v2 is not mounted; boot with "
		                 "systemd.unified_cgroup_hierarchy=1, or mount cgroup2 on "
		                 "/sys/fs/cgroup");
	if (access(VMLINUX_BTF, R_OK) < 0)
		return log_error(errno, "the kernel does not describe its types (" VMLINUX_BTF
		                        ": %m); boot one built with CONFIG_DEBUG_INFO_BTF=y");
	return check_lsms(false);
}

int kernel_confirm_lsm(void)
{
	return check_lsms(true);
}
