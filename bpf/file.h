/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "place.h"

#include <linux/stat.h>

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define MQUEUE_MAGIC 0x19800202

struct file_request {
	struct inquiry inquiry;
	struct mount *via; /* names the file in an event if the host's mounts do not */
	__u32 mode;        /* FMODE_*, for what a descriptor with that mode could do as well */
	bool opening;

	__u32 refusal; /* out: the rule that refuses, or RULE_NONE */
};

/* Sets request->refusal, and logs nothing. */
int file_rule(struct sandbox *sandbox, struct file_request *request);

static __always_inline unsigned int file_type(struct dentry *dentry)
{
	return BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT;
}

static __always_inline struct file_request file_request(struct dentry *dentry, enum access access)
{
	return (struct file_request){
		.inquiry = {.spot.dentry = dentry,
	                    .access = access,
	                    .directory = file_type(dentry) == S_IFDIR},
	};
}

static __always_inline struct mount *mount_of(const struct path *path)
{
	return kernel_container(BPF_CORE_READ(path, mnt), struct mount, mnt);
}

/*
 * Whether the kernel is working for the task with credentials of its own, as overlayfs does on its
 * layers with those of whoever mounted it. Nothing in a sandbox can come by such credentials.
 */
static __always_inline bool on_lent_credentials(void)
{
	const __u32 sys_admin = 1U << 21;
	struct task_struct *task = current_task();
	const struct cred *lent = BPF_CORE_READ(task, cred), *own = BPF_CORE_READ(task, real_cred);
	__u32 effective = 0, permitted = ~0U;

	if (lent == own || BPF_CORE_READ(lent, user_ns, level))
		return false;
	bpf_core_read(&effective, sizeof(effective), &lent->cap_effective);
	bpf_core_read(&permitted, sizeof(permitted), &own->cap_permitted);
	return (effective & sys_admin) &&
	       (!(permitted & sys_admin) || BPF_CORE_READ(own, user_ns, level));
}

/* Logs request->refusal, and returns the errno for it. */
int file_refuse(struct sandbox *sandbox, struct file_request *request, __u32 op);
