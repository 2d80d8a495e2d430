// SPDX-License-Identifier: GPL-2.0-only
/* The moment at which a sandbox comes to life, and each program that it starts. */

#include "cordon.h"

#include <linux/prctl.h>

/*
 * The first thing that happens in a sandbox is that cordon's launcher sets no_new_privs. Its mount
 * namespace is the one that the rules speak of, and its standard streams are the command's. Taking
 * them here gives the kernel's own objects, where stat() would give numbers that overlayfs and
 * btrfs make up.
 */
HOOK(task_prctl, int option)
{
	struct task_struct *task = current_task();
	struct mnt_namespace *mounts;
	struct sandbox *sandbox;
	struct file **files;

	if (option != PR_SET_NO_NEW_PRIVS)
		return 0;
	sandbox = current_sandbox();
	if (!sandbox || sandbox->mounts)
		return 0;

	files = BPF_CORE_READ(task, files, fdt, fd);
	for (int fd = 0; fd < 3; fd++) {
		struct file *file = NULL;

		bpf_probe_read_kernel(&file, sizeof(void *), files + fd);
		sandbox->streams[fd].inode = (__u64)BPF_CORE_READ(file, f_inode);
		sandbox->streams[fd].number = BPF_CORE_READ(file, f_inode, i_ino);
		sandbox->streams[fd].mode = BPF_CORE_READ(file, f_mode);
	}
	sandbox->cordon_inode = (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
	sandbox->network = (__u64)BPF_CORE_READ(task, nsproxy, net_ns);
	mounts = BPF_CORE_READ(task, nsproxy, mnt_ns);
	sandbox->mounts_id = namespace_id(mounts);
	sandbox->mounts = (__u64)mounts;
	return 0;
}

HOOK(bprm_committed_creds, struct linux_binprm *program)
{
	struct sandbox *sandbox = current_sandbox();
	struct note note = {.op = OP_EXEC};

	if (!sandbox)
		return 0;
	note.path.mount =
		kernel_container(BPF_CORE_READ(program, file, f_path.mnt), struct mount, mnt);
	note.path.dentry = BPF_CORE_READ(program, file, f_path.dentry);
	note.detail = BPF_CORE_READ(program, filename);
	report(sandbox, &note, VERDICT_ALLOW);
	return 0;
}
