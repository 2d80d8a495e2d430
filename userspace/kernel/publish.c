// SPDX-License-Identifier: GPL-2.0-only

#include "kernel/kernel.h"

#include <bpf/bpf.h>

static int make_rows(const struct tables *tables)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP | BPF_F_RDONLY_PROG);
	_cleanup_free_ uint32_t *keys = xcalloc(tables->count, sizeof(uint32_t));
	uint32_t count = tables->count;
	_cleanup_close_ int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "cordon_rows", sizeof(*keys),
	                                         sizeof(union row), count, &options);

	for (uint32_t i = 0; i < count; i++)
		keys[i] = i;
	if (map < 0 || bpf_map_update_batch(map, keys, tables->rows, &count, NULL) < 0 ||
	    bpf_map_freeze(map) < 0)
		return last_error();
	return TAKE_FD(map);
}

/* The sandbox's entry goes in first and out last: without its tables, it refuses everything. */
static int publish(const struct kernel *kernel, const struct sandbox *sandbox,
                   const struct tables *tables)
{
	_cleanup_close_ int rows = make_rows(tables), ring = -EBADF;
	const __u64 *cgroup = &sandbox->cgroup;

	if (rows < 0)
		return rows;
	ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "cordon_ring", 0, 0, RING_SIZE, NULL);
	if (ring < 0 || bpf_map_update_elem(kernel->sandboxes, cgroup, sandbox, BPF_NOEXIST) < 0 ||
	    bpf_map_update_elem(kernel->policies, cgroup, &rows, BPF_ANY) < 0 ||
	    bpf_map_update_elem(kernel->rings, cgroup, &ring, BPF_ANY) < 0)
		return last_error();
	for (int i = 0; i < DOORS; i++)
		if (sandbox->doors[i].port &&
		    bpf_map_update_elem(kernel->doors, &sandbox->doors[i].cookie, cgroup,
		                        BPF_NOEXIST) < 0)
			return last_error();
	return TAKE_FD(ring);
}

int kernel_publish(const struct kernel *kernel, const struct sandbox *sandbox,
                   const struct tables *tables)
{
	int r = publish(kernel, sandbox, tables);

	if (r == -E2BIG)
		return log_error(r, "%d sandboxes are running, which is the limit", MAX_SANDBOXES);
	return r < 0 ? log_error(r, "cannot load the policy into the kernel: %m") : r;
}

void kernel_withdraw(const struct kernel *kernel, uint64_t cgroup)
{
	struct sandbox sandbox;

	if (bpf_map_lookup_elem(kernel->sandboxes, &cgroup, &sandbox) < 0)
		return;
	for (int i = 0; i < DOORS; i++)
		bpf_map_delete_elem(kernel->doors, &sandbox.doors[i].cookie);
	bpf_map_delete_elem(kernel->rings, &cgroup);
	bpf_map_delete_elem(kernel->policies, &cgroup);
	bpf_map_delete_elem(kernel->sandboxes, &cgroup);
}

uint64_t kernel_lost(const struct kernel *kernel, uint64_t cgroup)
{
	struct sandbox sandbox;

	return bpf_map_lookup_elem(kernel->sandboxes, &cgroup, &sandbox) < 0 ? 0 : sandbox.lost;
}
