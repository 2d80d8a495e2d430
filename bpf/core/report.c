// SPDX-License-Identifier: GPL-2.0-only
/*
 * Builds event records and writes them to a ring buffer. Each sandbox has its own, so a flood of
 * events in one cannot make another lose any. The users of an attached policy each have a share of
 * its.
 */

#include "core/cordon.h"

struct ring_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__array(values, struct ring_map);
} rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_RING_SHARES);
	__type(key, struct ring_share_key);
	__type(value, struct ring_share);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} ring_shares SEC(".maps");

/* The offsets in record.text at which the cgroup and the executable are cut short. */
#define CGROUP_LIMIT 384
#define EXE_LIMIT 896
#define LAST_NAME_OFFSET (RECORD_TEXT_SIZE - NAME_SIZE)

struct record_builder {
	struct record record;
	struct mount_path path;
	struct cgroup *cgroup;
	__u32 used, start, limit;
	bool complete;
	struct ring_share_key share_key; /* these two would not fit on the stack */
	struct ring_share new_share;
};

_Static_assert(sizeof(struct record_builder) <= sizeof(((struct percpu_buf *)0)->data),
               "record_builder too large");

static __always_inline bool append(struct record_builder *builder, const void *name)
{
	__u64 used = builder->used;
	long size;

	barrier_var(used);
	if (used > LAST_NAME_OFFSET || used > builder->limit)
		return false;
	size = bpf_probe_read_kernel_str(builder->record.text + used, NAME_SIZE, name);
	if (size <= 0)
		return false;
	builder->used += size;
	return true;
}

static long append_ancestor(__u32 round, void *context)
{
	struct record_builder *builder = *(struct record_builder **)context;
	struct dentry *dentry = builder->path.dentry, *parent = KERNEL_READ(dentry, d_parent);
	struct mount *mount = builder->path.mount;

	if (mount && dentry == KERNEL_READ(mount, mnt.mnt_root)) {
		builder->path.dentry = KERNEL_READ(mount, mnt_mountpoint);
		builder->path.mount = KERNEL_READ(mount, mnt_parent);
		builder->complete = builder->path.mount == mount;
		return builder->complete ? LOOP_STOP : LOOP_NEXT;
	}
	if (parent == dentry || !append(builder, KERNEL_READ(dentry, d_name.name)))
		return LOOP_STOP;
	builder->path.dentry = parent;
	return LOOP_NEXT;
}

static long append_cgroup(__u32 round, void *context)
{
	struct record_builder *builder = *(struct record_builder **)context;
	struct cgroup *cgroup = builder->cgroup;
	__u32 level = KERNEL_READ(cgroup, level);

	builder->complete = !level;
	if (!level || !append(builder, KERNEL_READ(cgroup, kn, name)))
		return LOOP_STOP;
	builder->cgroup = cgroup_ancestor(cgroup, level - 1);
	return LOOP_NEXT;
}

static __always_inline void end_text(struct record_builder *builder, enum text text)
{
	builder->record.length[text] = builder->used - builder->start;
	builder->record.partial |= !builder->complete << text;
	builder->start = builder->used;
}

/* Appends builder->path. The root directory is one empty name, to distinguish it from no path. */
__noinline int append_path(struct record_builder *builder, __u32 limit)
{
	struct record_builder *context = builder;

	if (!builder || !builder->path.dentry)
		return 0;
	builder->limit = limit;
	builder->complete = false;
	repeat(2 * MAX_DEPTH, append_ancestor, &context);
	if (builder->used == builder->start)
		append(builder, "");
	return 0;
}

static __always_inline void describe_current_task(struct record_builder *builder)
{
	struct task_struct *task = current_task();
	struct file *exe = KERNEL_READ(task, mm, exe_file);
	struct record_builder *context = builder;

	builder->record.pid = KERNEL_READ(task, tgid);
	builder->record.ppid = KERNEL_READ(task, real_parent, tgid);
	builder->record.uid = KERNEL_READ(task, real_cred, uid.val);
	BPF_CORE_READ_STR_INTO(&builder->record.comm, task, comm);

	builder->cgroup = KERNEL_READ(task, cgroups, dfl_cgrp);
	builder->limit = CGROUP_LIMIT;
	repeat(MAX_CGROUP_LEVEL + 1, append_cgroup, &context);
	end_text(builder, TEXT_CGROUP);

	builder->path.mount = kernel_container(KERNEL_READ(exe, f_path.mnt), struct mount, mnt);
	builder->path.dentry = KERNEL_READ(exe, f_path.dentry);
	append_path(builder, EXE_LIMIT);
	end_text(builder, TEXT_EXE);
}

/* Charges the record to its user if the ring is half full. Returns false if the share is used up.
 */
static __always_inline bool take_share(struct record_builder *builder, void *ring)
{
	struct ring_share *share;

	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) <
	    bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 2)
		return true;
	builder->share_key.uid = builder->record.uid;
	share = bpf_map_lookup_elem(&ring_shares, &builder->share_key);
	if (!share) {
		builder->new_share.since = bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
		builder->new_share.bytes = builder->new_share.lost = 0;
		bpf_map_update_elem(&ring_shares, &builder->share_key, &builder->new_share,
		                    BPF_NOEXIST);
		return true;
	}
	if (bpf_ringbuf_query(ring, BPF_RB_CONS_POS) > share->since) {
		share->since = bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
		share->bytes = 0;
	}
	if (share->bytes < RING_SHARE) {
		__sync_fetch_and_add(&share->bytes, offsetof(struct record, text) + builder->used);
		return true;
	}
	if (builder->record.op != OP_FLOW)
		__sync_fetch_and_add(&share->lost, 1);
	return false;
}

static __always_inline bool send(struct record_builder *builder, const struct sandbox *sandbox,
                                 const struct event *event, __u32 verdict)
{
	void *ring = array_lookup(&rings, sandbox->ring_slot);
	struct record *record = &builder->record;
	__u64 size;

	if (!ring)
		return false;
	__builtin_memset(record, 0, offsetof(struct record, text));
	record->time = bpf_ktime_get_boot_ns();
	record->endpoint = event->endpoint;
	record->rule = event->rule;
	record->target_pid = event->target_pid;
	record->op = event->op;
	record->protocol = event->protocol;
	record->verdict = verdict;

	builder->used = builder->start = 0;
	if (!event->no_task)
		describe_current_task(builder);

	builder->limit = LAST_NAME_OFFSET;
	if (event->detail && append(builder, event->detail) && event->detail_length &&
	    event->detail_length < builder->used - builder->start)
		builder->used = builder->start + event->detail_length;
	end_text(builder, TEXT_DETAIL);

	builder->path = event->path;
	append_path(builder, event->other_path.dentry ? (builder->used + LAST_NAME_OFFSET) / 2
	                                              : LAST_NAME_OFFSET);
	end_text(builder, TEXT_PATH);

	builder->path = event->other_path;
	append_path(builder, LAST_NAME_OFFSET);
	end_text(builder, TEXT_OTHER_PATH);

	builder->share_key.sandbox_id = sandbox->id;
	if (sandbox->attached && !take_share(builder, ring))
		return false;
	size = offsetof(struct record, text) + builder->used;
	barrier_var(size);
	return size <= sizeof(*record) && !bpf_ringbuf_output(ring, record, size, 0);
}

/* Every event is either delivered or counted as lost. A loss never changes the verdict. */
__noinline int report(struct sandbox *sandbox, struct event *event, __u64 verdict)
{
	struct percpu_buf *buf;
	bool sent = false;

	if (!sandbox || !event)
		return 0;
	if (verdict < VERDICTS)
		__sync_fetch_and_add(&sandbox->verdicts[verdict], 1);
	buf = percpu_buf_get();
	if (buf) {
		sent = send((struct record_builder *)buf->data, sandbox, event, verdict);
		percpu_buf_put(buf);
	}
	if (!sent && event->op != OP_FLOW)
		__sync_fetch_and_add(&sandbox->lost, 1);
	return 0;
}
