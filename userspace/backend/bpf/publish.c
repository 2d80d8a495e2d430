// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/publish.h"

#include <bpf/bpf.h>
#include <sys/param.h>

/* There are few attached policies, and each may bind a whole host. */
#define ATTACHED_RING_SIZE (2 << 20)

/* Returns a frozen array map that holds the tables. */
static int make_rows(const struct tables *tables)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP | BPF_F_RDONLY_PROG);
	_cleanup_free_ uint32_t *keys = xcalloc(tables->count, sizeof(uint32_t));
	union row layout = {.cells = {}};
	uint32_t count = tables->count;
	_cleanup_close_ int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "cordon_rows", sizeof(*keys),
	                                         sizeof(union row), count, &options);

	layout.layout = tables->layout;
	for (uint32_t i = 0; i < count; i++)
		keys[i] = i;
	if (map < 0 || bpf_map_update_batch(map, keys, tables->rows, &count, NULL) < 0 ||
	    bpf_map_update_elem(map, &(uint32_t){LAYOUT_ROW}, &layout, BPF_ANY) < 0 ||
	    bpf_map_freeze(map) < 0)
		return last_error();
	return TAKE_FD(map);
}

static int log_if_failed(int r)
{
	return r < 0 ? log_error(r, "cannot load the policy into the kernel: %m") : 0;
}

uint32_t kernel_new_id(const struct kernel *kernel)
{
	uint32_t id;

	do
		id = __atomic_add_fetch(&kernel->state->last_id, 1, __ATOMIC_SEQ_CST);
	while (!id);
	return id;
}

int kernel_find_free_slot(const struct kernel *kernel)
{
	for (int slot = SLOT_FIRST_RUN; slot < SLOTS; slot++)
		if (!__atomic_load_n(&kernel->sandboxes[slot].id, __ATOMIC_ACQUIRE))
			return slot;
	return log_error(E2BIG, "%d sandboxes are running, which is the limit", MAX_SANDBOXES);
}

int kernel_set_tables(const struct kernel *kernel, uint32_t slot, const struct tables *tables)
{
	_cleanup_close_ int rows = make_rows(tables);

	return log_if_failed(
		rows < 0 ? rows : bpf_map_update_elem(kernel->policies, &slot, &rows, BPF_ANY));
}

/* Unregisters a slot's proxy sockets, except those that its slot in the other bank still uses. */
static void forget_listeners(const struct kernel *kernel, const struct sandbox *sandbox)
{
	const struct sandbox *other_slot =
		sandbox->attached ? &kernel->sandboxes[sandbox->slot ^ 1] : NULL;

	for (int i = 0; i < MAX_LISTENERS; i++)
		if (sandbox->config.proxy_listeners[i].port &&
		    (!other_slot || other_slot->config.proxy_listeners[i].cookie !=
		                            sandbox->config.proxy_listeners[i].cookie))
			bpf_map_delete_elem(kernel->proxy_listeners,
			                    &sandbox->config.proxy_listeners[i].cookie);
}

int kernel_set_config(const struct kernel *kernel, uint32_t slot,
                      const struct sandbox_config *config)
{
	struct sandbox *sandbox = &kernel->sandboxes[slot];

	forget_listeners(kernel, sandbox);
	sandbox->config = *config;
	for (int i = 0; i < MAX_LISTENERS; i++)
		if (config->proxy_listeners[i].port &&
		    bpf_map_update_elem(kernel->proxy_listeners, &config->proxy_listeners[i].cookie,
		                        &sandbox->id, BPF_ANY) < 0)
			return log_if_failed(last_error());
	return 0;
}

static int make_ring(uint32_t size)
{
	return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "cordon_ring", 0, 0, size, NULL);
}

bool kernel_has_ring(const struct kernel *kernel, uint32_t slot)
{
	uint32_t id;

	return bpf_map_lookup_elem(kernel->rings, &slot, &id) != -ENOENT;
}

int kernel_make_ring(const struct kernel *kernel, uint32_t slot)
{
	_cleanup_close_ int ring = make_ring(ATTACHED_RING_SIZE);

	return log_if_failed(ring < 0 ? ring
	                              : bpf_map_update_elem(kernel->rings, &slot, &ring, BPF_ANY));
}

/* Makes the hooks drop what they have cached about cgroups. Bit 0, the active bank, stays. */
static void next_generation(const struct kernel *kernel)
{
	__atomic_add_fetch(&kernel->state->generation, 2, __ATOMIC_SEQ_CST);
}

static void *apply_update(void *context)
{
	struct map_update *update = context;

	update->result = update->inner < 0 ? bpf_map_delete_elem(update->map, &update->slot)
	                                   : bpf_map_update_elem(update->map, &update->slot,
	                                                         &update->inner, BPF_ANY);
	return NULL;
}

static void update_begin(struct map_update *update)
{
	update->threaded = pthread_create(&update->thread, NULL, apply_update, update) == 0;
	if (!update->threaded)
		apply_update(update);
}

static int update_end(struct map_update *update)
{
	if (update->threaded)
		pthread_join(update->thread, NULL);
	closep(&update->inner);
	return update->result;
}

void kernel_install_begin(const struct kernel *kernel, uint32_t slot, const struct tables *tables,
                          struct slot_install *ret)
{
	int rows = make_rows(tables), ring = make_ring(RING_SIZE);

	*ret = (struct slot_install){
		.tables = {.map = kernel->policies,
	                   .inner = rows,
	                   .slot = slot,
	                   .result = MIN(rows, 0)},
		.ring = {.map = kernel->rings, .inner = ring, .slot = slot, .result = MIN(ring, 0)},
	};
	if (rows < 0 || ring < 0)
		return;
	update_begin(&ret->tables);
	update_begin(&ret->ring);
}

int kernel_install_end(const struct kernel *kernel, struct slot_install *install)
{
	int tables = update_end(&install->tables), ring = update_end(&install->ring);

	next_generation(kernel);
	return log_if_failed(tables < 0 ? tables : ring);
}

int kernel_bind(const struct kernel *kernel, uint32_t slot)
{
	int r = bpf_map_update_elem(kernel->runs, &kernel->sandboxes[slot].cgroup, &slot,
	                            BPF_NOEXIST);

	next_generation(kernel);
	return log_if_failed(r);
}

/* Passes a file that a nested sandbox created to the next sandbox outside it, if there is one. */
static bool reparent(const struct kernel *kernel, const struct inode_key *key, struct owner owner)
{
	for (int position = 1; position < MAX_LAYERS; position++) {
		for (int slot = SLOT_FIRST_RUN; owner.ids[position] && slot < SLOTS; slot++) {
			struct sandbox *outer = &kernel->sandboxes[slot];

			if (outer->id != owner.ids[position])
				continue;
			owner.ids[0] = TAKE_AS(owner.ids[position], 0);
			owner.slot = slot;
			if (bpf_map_update_elem(kernel->created_inodes, key, &owner, BPF_EXIST) < 0)
				return false;
			__atomic_add_fetch(&outer->created_inodes, 1, __ATOMIC_SEQ_CST);
			return true;
		}
	}
	return false;
}

/* Drops a sandbox's entries for the files that it created and that still exist. */
static void forget_created_inodes(const struct kernel *kernel, uint32_t id)
{
	struct inode_key keys[256];
	struct owner owners[ELEMENTS(keys)];
	uint32_t bucket, *from = NULL;

	for (int r = 0; !r; from = &bucket) {
		uint32_t count = ELEMENTS(keys);

		r = bpf_map_lookup_batch(kernel->created_inodes, from, &bucket, keys, owners,
		                         &count, NULL);
		for (uint32_t i = 0; (!r || r == -ENOENT) && i < count; i++)
			if (owners[i].ids[0] == id && !reparent(kernel, &keys[i], owners[i]))
				bpf_map_delete_elem(kernel->created_inodes, &keys[i]);
	}
}

/*
 * Each deletion from a map of maps waits for running hooks. Clearing the id, last, frees the slot.
 */
void kernel_free_slot(const struct kernel *kernel, uint32_t slot)
{
	struct sandbox *sandbox = &kernel->sandboxes[slot];
	struct map_update ring = {.map = kernel->rings, .inner = -EBADF, .slot = slot};

	if (sandbox->cgroup)
		bpf_map_delete_elem(kernel->runs, &sandbox->cgroup);
	next_generation(kernel);
	forget_listeners(kernel, sandbox);
	if (sandbox->created_inodes)
		forget_created_inodes(kernel, sandbox->id);
	update_begin(&ring);
	bpf_map_delete_elem(kernel->policies, &slot);
	update_end(&ring);
	memset(&sandbox->slot, 0, sizeof(*sandbox) - offsetof(struct sandbox, slot));
	__atomic_store_n(&sandbox->id, 0, __ATOMIC_RELEASE);
}

/*
 * Updating a map of maps waits for running BPF programs. Write to unused slot 0 to get that wait.
 */
int kernel_synchronize(const struct kernel *kernel)
{
	union row rows[LAYOUT_ROW + 1] = {};

	return kernel_set_tables(kernel, 0,
	                         &(struct tables){.rows = rows, .count = ELEMENTS(rows)});
}
