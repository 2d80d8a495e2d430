// SPDX-License-Identifier: GPL-2.0-only
/* What an open descriptor can do beyond reading and writing: ioctls, and signals on I/O. */

#include "fs/file.h"

#include <asm/ioctls.h>
#include <asm/sockios.h>
#include <linux/fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/kd.h>

#define BTRFS_IOCTL_MAGIC 0x94

/*
 * Whether any file has a SIGIO owner. It stays false on most hosts, which saves a map lookup in
 * each close(). The loader may set it too.
 */
bool signals_claimed;

/*
 * A sandbox that directs a file's SIGIO becomes the file's owner, and the signal can then reach
 * only that sandbox. The record outlives the sandbox, because a terminal that it shared may do so
 * too.
 */
static __always_inline int set_sigio_owner(struct file *file)
{
	if (!check_current_layers(!sandbox->config.guard))
		return 0;
	signals_claimed = true;
	return owner_set((__u64)untyped(file));
}

HOOK(file_fcntl, struct file *file, unsigned int command, unsigned long argument)
{
	if (command != F_SETOWN && command != F_SETOWN_EX && command != F_SETSIG &&
	    !(command == F_SETFL && (argument & FASYNC)))
		return 0;
	return set_sigio_owner(file);
}

HOOK(file_free_security, struct file *file)
{
	streams_file_freed(file);
	if (signals_claimed && owner_of(file))
		owner_clear((__u64)untyped(file));
	return 0;
}

HOOK(file_send_sigiotask, struct task_struct *target, struct fown_struct *owner)
{
	struct event event = {.op = OP_SIGNAL, .rule = BUILTIN_OUTSIDE, .no_task = true};
	const struct owner *sender = owner_of(file_of_owner(untyped(owner)));
	struct sandbox *innermost;
	struct layers layers = {};

	if (!sender)
		return 0;
	innermost = owner_sandbox(sender);
	if (!innermost)
		return -EPERM;
	if (sandbox_has_task(innermost, target))
		return 0;
	layers_of_cgroup(&layers, (__u64)KERNEL_READ(target, cgroups, dfl_cgrp));
	event.always_enforced =
		sender->enforcing && !check_layers(&layers, sandbox->id == sender->enforcing);
	event.target_pid = target->tgid;
	event.detail = "SIGIO";
	return refuse(innermost, &event, -EPERM);
}

/* Whether an ioctl types into a terminal, or changes what its keys will type. */
static __always_inline bool injects_input(unsigned int command)
{
	return command == TIOCSTI || command == TIOCLINUX || command == KDSKBENT ||
	       command == KDSKBSENT || command == KDSKBDIACR || command == KDSKBDIACRUC ||
	       command == KDSETKEYCODE;
}

/* The numbers of the BTRFS_IOC_ commands with these names. */
enum {
	BTRFS_NR_SNAP_CREATE = 1,
	BTRFS_NR_SUBVOL_CREATE = 14,
	BTRFS_NR_SNAP_DESTROY = 15,
	BTRFS_NR_SNAP_CREATE_V2 = 23,
	BTRFS_NR_SUBVOL_CREATE_V2 = 24,
	BTRFS_NR_SNAP_DESTROY_V2 = 63,
};

/* Whether an ioctl creates, snapshots or removes a btrfs subvolume. No other hook sees that. */
static __always_inline bool changes_subvolumes(unsigned int command)
{
	unsigned int number = _IOC_NR(command);

	return _IOC_TYPE(command) == BTRFS_IOCTL_MAGIC &&
	       (number == BTRFS_NR_SNAP_CREATE || number == BTRFS_NR_SUBVOL_CREATE ||
	        number == BTRFS_NR_SNAP_DESTROY || number == BTRFS_NR_SNAP_CREATE_V2 ||
	        number == BTRFS_NR_SUBVOL_CREATE_V2 || number == BTRFS_NR_SNAP_DESTROY_V2);
}

/*
 * Whether an ioctl is NS_MNT_GET_NEXT or _PREV, which the kernel recognises by number alone. Until
 * Linux 6.12.78 they returned all of the user's mount namespaces, and entering one would give
 * capabilities there.
 */
static __always_inline bool lists_namespaces(struct dentry *dentry, unsigned int command)
{
	return (_IOC_NR(command) == 11 || _IOC_NR(command) == 12) &&
	       dentry->d_sb->s_magic == NSFS_MAGIC;
}

/* Each file system has ioctls of its own, so any that is not known to be harmless is a change. */
static __always_inline bool is_read_only_ioctl(unsigned int command)
{
	if (_IOC_TYPE(command) == 'T' || command == FS_IOC_FIEMAP || command == FIGETBSZ)
		return true;
	/* These need a descriptor that is open for writing. */
	if (command == FICLONE || command == FICLONERANGE)
		return true;
	/* Setting an encryption policy is declared as reading, by an old mistake. */
	return _IOC_DIR(command) == _IOC_READ && command != FS_IOC_SET_ENCRYPTION_POLICY;
}

static __always_inline int check_change(struct sandbox *sandbox, struct dentry *dentry,
                                        unsigned int command)
{
	struct file_request request = file_request(dentry, ACCESS_WRITE);

	file_rule(sandbox, &request);
	if ((!request.refusal || is_unlisted_rule(request.refusal)) && changes_subvolumes(command))
		request.refusal = BUILTIN_MOUNT;
	return request.refusal ? file_refuse(sandbox, &request, OP_ATTR) : 0;
}

static __always_inline int check_ioctl(struct file *file, unsigned int command)
{
	struct dentry *dentry = file->f_path.dentry;
	unsigned int type;

	if (command == FIOASYNC || command == FIOSETOWN || command == SIOCSPGRP)
		return set_sigio_owner(file);
	if (injects_input(command))
		return check_sandboxes(
			refuse_builtin(sandbox, OP_PRIVILEGE, BUILTIN_TERMINAL, NULL, -EPERM));
	if (lists_namespaces(dentry, command))
		return check_sandboxes(refuse_builtin(sandbox, OP_PRIVILEGE, BUILTIN_OUTSIDE,
		                                      "namespace", -EPERM));
	if (is_read_only_ioctl(command))
		return 0;
	type = file_type(dentry);
	return type == S_IFREG || type == S_IFDIR
	               ? check_policies(check_change(sandbox, dentry, command))
	               : 0;
}

HOOK(file_ioctl, struct file *file, unsigned int command)
{
	return check_ioctl(file, command);
}

HOOK(file_ioctl_compat, struct file *file, unsigned int command)
{
	return check_ioctl(file, command);
}
