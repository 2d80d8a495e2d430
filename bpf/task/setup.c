// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides when a policy starts to apply to a process. Some trusted set-up code runs inside the
 * cgroup before the confined program does, and is exempt from checks.
 *
 * For a run, that is cordon's child process. It is exempt while sandbox->setting_up is true, and
 * activates the sandbox by setting no_new_privs.
 *
 * For a service, it is the child that systemd forks. Each child of PID 1 is entered in the
 * `preparing` map, and is exempt until it executes a program other than systemd-executor. If the
 * set-up has by then moved the task out of the policy's cgroup, execve() fails.
 */

#include "core/layers.h"
#include "core/names.h"

#include <linux/prctl.h>

/* Identifies a task between two calls of execve(). */
struct task_identity {
	__u64 start_time, exec_id;
	__u64 pid;
};

enum stage {
	STAGE_FORKED,
	STAGE_EXECUTOR,
};

/*
 * The descendants of PID 1 that still run systemd's code. Evicting an entry only ends an exemption
 * early.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct task_identity);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} preparing SEC(".maps");

/*
 * Maps the address of a task in set-up to a bitmask of the attached policies, other than guards,
 * whose cgroups it has been in. This detects pam_systemd moving the task into a login session,
 * where none of them applies.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u64);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} setup_policies SEC(".maps");

static __always_inline struct task_identity task_key(struct task_struct *task)
{
	return (struct task_identity){
		.start_time = KERNEL_READ(task, start_time),
		.exec_id = KERNEL_READ(task, self_exec_id),
		.pid = KERNEL_READ(task, pid),
	};
}

static __always_inline bool is_in_setup(struct task_struct *task)
{
	struct task_identity key = task_key(task);

	return bpf_map_lookup_elem(&preparing, &key);
}

static __always_inline void mark_in_setup(struct task_struct *task, __u32 stage)
{
	struct task_identity key = task_key(task);

	bpf_map_update_elem(&preparing, &key, &stage, BPF_ANY);
}

/* No LSM hook sees a child that has its pid and has not yet run. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(sched_process_fork, struct task_struct *parent, struct task_struct *child)
{
	if (parent->tgid == 1 || is_in_setup(parent))
		mark_in_setup(child, STAGE_FORKED);
	return 0;
}

/* From version 255, systemd sets services up in systemd-executor, in PID 1's own directory. */
static __always_inline bool is_executor(struct dentry *program)
{
	char name[sizeof("systemd-executor") + 1] = {};

	bpf_probe_read_kernel_str(name, sizeof(name), KERNEL_READ(program, d_name.name));
	return !bpf_strncmp(name, sizeof(name), "systemd-executor") &&
	       KERNEL_READ(program, d_parent) ==
	               KERNEL_READ(pid1_task(), mm, exe_file, f_path.dentry, d_parent);
}

__noinline int setup_ends(__u64 program)
{
	struct task_identity key = task_key(current_task());
	const __u32 *stage = bpf_map_lookup_elem(&preparing, &key);
	int result;

	if (!stage || (*stage == STAGE_FORKED && is_executor((void *)program)))
		return false;
	/* An entry that stayed would exempt the opening of this program's interpreter. */
	result = (int)bpf_map_delete_elem(&preparing, &key);
	return !result || result == -ENOENT ? true : -EPERM;
}

/* Returns false if the policy could not be recorded. */
static __always_inline bool record_policy(const struct sandbox *sandbox, __u64 task)
{
	__u32 bit = attached_bit(sandbox), *bits = bpf_map_lookup_elem(&setup_policies, &task);

	if (!bits)
		return !(int)bpf_map_update_elem(&setup_policies, &task, &bit, BPF_NOEXIST);
	*bits |= bit;
	return true;
}

__noinline int setup_inherit(__u64 child)
{
	__u64 parent = (__u64)current_task();
	const __u32 *bits = bpf_map_lookup_elem(&setup_policies, &parent);

	return bits && (int)bpf_map_update_elem(&setup_policies, &child, bits, BPF_ANY) ? -ENOMEM
	                                                                                : 0;
}

HOOK(task_free, struct task_struct *task)
{
	__u64 key = (__u64)untyped(task);

	if (bpf_map_lookup_elem(&setup_policies, &key))
		bpf_map_delete_elem(&setup_policies, &key);
	return 0;
}

/* Refuses if the policy at `index` is still attached, and no longer binds the current task. */
__noinline int setup_check_policy(__u32 index)
{
	struct sandbox *sandbox = attached_at(index);

	if (!sandbox || sandbox->config.guard || sandbox_has_cgroup(sandbox, current_cgroup()))
		return 0;
	return refuse_builtin(sandbox, OP_EXEC, BUILTIN_OUTSIDE,
	                      "the service's set-up moved it out of its cgroup", -EPERM);
}

__noinline int setup_check_cgroup(void)
{
	__u64 task = (__u64)current_task();
	const __u32 *found = bpf_map_lookup_elem(&setup_policies, &task);
	__u32 bits = found ? *found : 0;

	if (!bits)
		return 0;
#pragma nounroll
	for (__u32 index = 0; index < MAX_ATTACHED; index++) {
		int result = bits >> index & 1 ? setup_check_policy(index) : 0;

		if (result)
			return result;
	}
	bpf_map_delete_elem(&setup_policies, &task);
	return 0;
}

static __always_inline void follow_executor(struct dentry *program)
{
	struct task_identity before = task_key(current_task());
	const __u32 *stage;

	before.exec_id--;
	stage = bpf_map_lookup_elem(&preparing, &before);
	if (stage && *stage == STAGE_FORKED && is_executor(program))
		mark_in_setup(current_task(), STAGE_EXECUTOR);
}

static __always_inline void record_namespaces(struct sandbox *sandbox, struct task_struct *task)
{
	struct mnt_namespace *mounts = KERNEL_READ(task, nsproxy, mnt_ns);

	sandbox->net_ns = (__u64)KERNEL_READ(task, nsproxy, net_ns);
	sandbox->user_ns = (__u64)KERNEL_READ(task, real_cred, user_ns);
	sandbox->mount_ns_id = namespace_id(mounts, false);
	(void)__sync_lock_test_and_set(&sandbox->mount_ns, (__u64)mounts);
}

/* The paths in an attached policy refer to PID 1's view of the host. */
__noinline int setup_find_host(struct sandbox *sandbox)
{
	if (sandbox && !sandbox->mount_ns)
		record_namespaces(sandbox, pid1_task());
	return 0;
}

__noinline int is_exempt(struct sandbox *sandbox, __u64 task)
{
	if (!sandbox)
		return false;
	if (!sandbox->mount_ns)
		setup_find_host(sandbox);
	if (sandbox->config.guard)
		return guard_exempts(sandbox,
		                     KERNEL_READ((struct task_struct *)task, real_cred, euid.val));
	if (!is_in_setup((void *)task))
		return false;
	/* A task that could leave the cgroup unnoticed gets no exemption, and so cannot leave. */
	return task != (__u64)current_task() || record_policy(sandbox, task);
}

static __always_inline struct stream stream_of(struct file *file)
{
	return (struct stream){
		.inode = (__u64)KERNEL_READ(file, f_inode),
		.number = KERNEL_READ(file, f_inode, i_ino),
		.mode = KERNEL_READ(file, f_mode),
	};
}

/*
 * Activates a run's sandbox when its child process sets no_new_privs. The child's mount namespace
 * is the one that path rules refer to, and its standard streams are the command's. Recording them
 * here gives the real kernel objects, whereas stat() would give the synthetic numbers of overlayfs
 * and btrfs.
 */
HOOK(task_prctl, int option)
{
	struct task_struct *task = current_task();
	struct layers layers = {};
	struct sandbox *sandbox;

	if (option != PR_SET_NO_NEW_PRIVS)
		return 0;
	layers_of_current(&layers);
	sandbox = layers_pop(&layers);
	if (!sandbox || !sandbox->setting_up)
		return 0;
	for (int fd = 0; fd < 3; fd++)
		sandbox->streams[fd] = stream_of(current_file(fd));
	sandbox->cordon_inode = (__u64)KERNEL_READ(task, mm, exe_file, f_inode);
	record_namespaces(sandbox, task);
	sandbox->setting_up = false;
	return 0;
}

/* Reports each program that starts. */
HOOK(bprm_committed_creds, struct linux_binprm *program)
{
	struct event event = {.op = OP_EXEC};

	event.path.mount =
		kernel_container(KERNEL_READ(program, file, f_path.mnt), struct mount, mnt);
	event.path.dentry = KERNEL_READ(program, file, f_path.dentry);
	event.detail = KERNEL_READ(program, filename);
	follow_executor(event.path.dentry);
	check_sandboxes(report(sandbox, &event, VERDICT_ALLOW));
	return 0;
}
