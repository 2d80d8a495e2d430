// SPDX-License-Identifier: GPL-2.0-only

#include "gate/descriptor.h"

#include "gate/file_rule.h"
#include "gate/open.h"
#include "gate/processes.h"
#include "gate/report.h"
#include "gate/tracing.h"
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/kd.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define SOCKET_IOCTLS 0x89
#define NAMESPACE_IOCTLS 0xb7
#define PIDFD_IOCTLS 0xff
#define BTRFS_IOCTLS 0x94
#define NS_MNT_GET_NEXT_NUMBER 11
#define NS_MNT_GET_PREV_NUMBER 12

/* The ioctl types of GPUs and of KVM, which no file system uses. Unified memory has the type 0. */
static const char device_ioctl_types[] = "FKd\xae";

/* Turning O_ASYNC on for a terminal sends SIGIO to whichever job is in its foreground. */
static int check_async(struct call *call, int fd)
{
	if (gate.signals_are_scoped || !isatty(fd))
		return 0;
	return refuse_always(
		call, (struct event){.op = OP_SIGNAL, .rule = BUILTIN_OUTSIDE, .detail = "SIGIO"},
		-EPERM);
}

/* Naming a process outside succeeds, as under BPF, but has no effect. */
static long ignore_if_refused(int error)
{
	return error == -EPERM ? 0 : error;
}

/*
 * Landlock scopes SIGIO by whoever named its receiver. If that were the gate, the signal could
 * reach the gate itself. So where there are scopes, the calls that name a receiver continue.
 */

/* Makes an ioctl() or fcntl() that names `owner`, a checked process, or a group if negative. */
static long set_owner(struct call *call, int fd, pid_t owner, uint64_t argument)
{
	const uint64_t args[4] = {fd, (uint32_t)call->args[1], argument};

	if (gate.signals_are_scoped)
		return CALL_CONTINUE;
	if (owner)
		return syscall_with_pid_held(call, abs(owner), call->number, args);
	return or_errno(syscall(call->number, args[0], args[1], args[2]));
}

/* Makes FIOASYNC, FIOSETOWN or SIOCSPGRP, each of which takes a pointer to an int. */
static long signal_ioctl(struct call *call, unsigned command)
{
	_cleanup_close_ int fd = call_dup_fd(call, (int)call->args[0]);
	int value, r = fd < 0 ? fd : call_read(call, call->args[2], &value, sizeof(value));

	if (r < 0)
		return r;
	if (command != FIOASYNC)
		r = check_signal_owner(call, value);
	else if (value)
		r = check_async(call, fd);
	if (r < 0)
		return ignore_if_refused(r);
	return set_owner(call, fd, command == FIOASYNC ? 0 : value, (uintptr_t)&value);
}

/* Makes TIOCGPTPEER. That opens a terminal, which Landlock lets only the gate do. */
static long open_terminal_of_master(struct call *call)
{
	_cleanup_(file_clear) struct file terminal = FILE_NONE;
	_cleanup_close_ int master = call_dup_fd(call, (int)call->args[0]);
	int flags = (int)call->args[2], r;

	if (master < 0)
		return master;
	if (flags & O_PATH)
		return CALL_CONTINUE;
	r = file_from_fd((int)or_errno(ioctl(master, TIOCGPTPEER, O_PATH | O_CLOEXEC)), &terminal);
	if (r < 0)
		return r;
	r = open_existing(call, &terminal, flags | O_CLOEXEC | O_NOCTTY);
	return r < 0 ? r : call_return_fd(call, r, flags);
}

/* Whether an ioctl types into a terminal, or changes what its keys will type. */
static bool injects_input(unsigned command)
{
	return command == TIOCSTI || command == TIOCLINUX || command == KDSKBENT ||
	       command == KDSKBSENT || command == KDSKBDIACR || command == KDSKBDIACRUC ||
	       command == KDSETKEYCODE;
}

/*
 * Until Linux 6.12.78 these two, which the kernel knows by their numbers alone, returned all of the
 * user's mount namespaces. A race on the descriptor gains nothing, as no namespace can be entered.
 */
static bool lists_namespaces(struct call *call, unsigned command)
{
	_cleanup_close_ int fd = -EBADF;
	struct statfs filesystem;

	if (_IOC_NR(command) != NS_MNT_GET_NEXT_NUMBER &&
	    _IOC_NR(command) != NS_MNT_GET_PREV_NUMBER)
		return false;
	fd = call_open_fd(call, (int)call->args[0]);
	return fd >= 0 && fstatfs(fd, &filesystem) == 0 && filesystem.f_type == NSFS_MAGIC;
}

/* Whether an ioctl changes no file, whichever descriptor it is made on. */
static bool is_harmless_ioctl(unsigned command)
{
	unsigned type = _IOC_TYPE(command);

	if (type == 'T' || type == SOCKET_IOCTLS || type == NAMESPACE_IOCTLS ||
	    type == PIDFD_IOCTLS || command == FS_IOC_FIEMAP || command == FIGETBSZ ||
	    memchr(device_ioctl_types, (int)type, sizeof(device_ioctl_types)))
		return true;
	/* These need a descriptor that is open for writing. */
	if (command == FICLONE || command == FICLONERANGE)
		return true;
	/* Setting an encryption policy is declared as reading, by an old mistake. */
	return _IOC_DIR(command) == _IOC_READ && command != FS_IOC_SET_ENCRYPTION_POLICY;
}

/* Each file system has ioctls of its own. The gate can make only those whose arguments it knows. */
static long file_ioctl(struct call *call, const struct file *file, unsigned command, bool stable)
{
	struct file_request request = {.file = file, .access = ACCESS_WRITE};
	struct fsxattr argument;
	int r;

	file_rule(&request);
	if (!request.refusal && _IOC_TYPE(command) == BTRFS_IOCTLS)
		request.refusal = BUILTIN_MOUNT;
	r = request.refusal ? file_refuse(call, &request, OP_ATTR) : 0;
	if (r < 0 || stable)
		return r < 0 ? r : CALL_CONTINUE;
	if (command != FS_IOC_SETFLAGS && command != FS_IOC_FSSETXATTR)
		return -ENOTTY;
	r = call_read(call, call->args[2], &argument,
	              command == FS_IOC_SETFLAGS ? sizeof(int) : sizeof(argument));
	return r < 0 ? r : or_errno(ioctl(file->fd, command, &argument));
}

long gate_ioctl(struct call *call)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	unsigned command = (unsigned)call->args[1];
	bool stable;
	int r;

	if (injects_input(command))
		return refuse_always(
			call, (struct event){.op = OP_PRIVILEGE, .rule = BUILTIN_TERMINAL}, -EPERM);
	if (lists_namespaces(call, command))
		return refuse_outside(call, 0, OP_PRIVILEGE, "namespace");
	if (command == FIOASYNC || command == FIOSETOWN || command == SIOCSPGRP)
		return signal_ioctl(call, command);
	if (command == TIOCGPTPEER)
		return open_terminal_of_master(call);
	if (is_harmless_ioctl(command))
		return CALL_CONTINUE;
	stable = call_fds_are_stable(call);
	r = file_from_fd(call_dup_fd(call, (int)call->args[0]), &file);
	if (r < 0)
		return r;
	if (file_type(&file) == S_IFREG || file_type(&file) == S_IFDIR)
		return file_ioctl(call, &file, command, stable);
	return stable ? CALL_CONTINUE : -ENOTTY;
}

long gate_fcntl(struct call *call)
{
	int command = (int)call->args[1], value = (int)call->args[2], r;
	_cleanup_close_ int fd = -EBADF;
	struct f_owner_ex owner;

	if (command != F_SETOWN && command != F_SETOWN_EX &&
	    (command != F_SETFL || !(value & O_ASYNC) || gate.signals_are_scoped))
		return CALL_CONTINUE;
	fd = call_dup_fd(call, (int)call->args[0]);
	if (fd < 0)
		return fd;
	if (command == F_SETOWN) {
		r = check_signal_owner(call, value);
		return r < 0 ? ignore_if_refused(r) : set_owner(call, fd, value, value);
	}
	if (command == F_SETFL) {
		r = check_async(call, fd);
		return r < 0 ? r : or_errno(fcntl(fd, F_SETFL, value));
	}
	r = call_read(call, call->args[2], &owner, sizeof(owner));
	if (r < 0 || owner.pid < 0)
		return r < 0 ? r : -EINVAL;
	r = check_signal_owner(call, owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid);
	if (r < 0)
		return ignore_if_refused(r);
	return set_owner(call, fd, owner.pid, (uintptr_t)&owner);
}
