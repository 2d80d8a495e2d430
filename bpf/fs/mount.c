// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounts in a sandbox's own namespaces. Bind mounts, moves and pivot_root need no hook, as they
 * change no canonical path. A new file system is allowed if it starts empty or its contents are
 * known. One that shows other files under new names, as overlayfs and FUSE do, is refused.
 */

#include "fs/file.h"

#include <linux/magic.h>
#include <linux/mount.h>

#define NO_NEW_FILESYSTEM                                                                          \
	(MS_REMOUNT | MS_BIND | MS_MOVE | MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE)

static __always_inline int check_type(struct sandbox *sandbox, const char *type)
{
	char name[8] = {};

	bpf_probe_read_kernel_str(name, sizeof(name), type);
#define IS(known) (!bpf_strncmp(name, sizeof(name), known))
	if (IS("tmpfs") || IS("ramfs") || IS("devpts") || IS("proc") || IS("sysfs") || IS("mqueue"))
		return 0;
#undef IS
	return refuse_builtin(sandbox, OP_MOUNT, BUILTIN_MOUNT, type, -EPERM);
}

/*
 * The next two hooks run before the file system is set up. sb_kern_mount alone would be too late:
 * overlayfs has emptied its work directory by then.
 */

HOOK(sb_mount, const char *source, const struct path *target, const char *type, unsigned long flags)
{
	if ((flags & MS_MGC_MSK) == MS_MGC_VAL)
		flags &= ~MS_MGC_MSK;
	return flags & NO_NEW_FILESYSTEM ? 0 : check_sandboxes(check_type(sandbox, type));
}

HOOK(fs_context_parse_param, struct fs_context *context)
{
	/* The kernel mounts for automount points itself, in the initial user namespace. */
	if (!KERNEL_READ(context, user_ns, level))
		return 0;
	return check_sandboxes(check_type(sandbox, KERNEL_READ(context, fs_type, name)));
}

HOOK(sb_kern_mount, struct super_block *sb)
{
	unsigned long magic = sb->s_magic;
	int result;

	/* Each mount of these is a new file system, so it holds nothing of the host's. */
	if (magic == TMPFS_MAGIC || magic == RAMFS_MAGIC || magic == DEVPTS_SUPER_MAGIC)
		return owner_set((__u64)untyped(sb));
	result = check_sandboxes(check_type(sandbox, KERNEL_READ(sb, s_type, name)));
	/* The child process of an ephemeral run is mounting one of its overlays. */
	if (!result && magic == OVERLAYFS_SUPER_MAGIC && check_current_layers(sandbox->setting_up))
		return owner_set((__u64)untyped(sb));
	return result;
}

/*
 * The kernel returns EBUSY only for a mount point in the caller's own namespace. It removes any
 * other, and detaches the mount. For a mount of the host's, that would change canonical paths.
 */
__noinline int refuse_host_mount_point(__u64 dentry, __u32 op)
{
	struct event event = {.op = op, .rule = BUILTIN_MOUNT, .path.dentry = (void *)dentry};

	return check_policies(
		host_mounts_cover(sandbox, &event.path) ? refuse(sandbox, &event, -EBUSY) : 0);
}

HOOK(sb_free_security, struct super_block *sb)
{
	owner_clear((__u64)untyped(sb));
	unmount_forget((__u64)untyped(sb));
	return 0;
}
