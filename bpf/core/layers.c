// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the policies that apply to a cgroup, by walking its ancestors from the root down. A run is
 * looked up by cgroup id. An attached policy is looked up by cgroup name, so it also applies to a
 * cgroup that is created later, from the moment that it exists.
 *
 * A cgroup's name and ancestors never change, so the result is cached until user space changes
 * host_state.generation. A cache miss causes a walk; it never means that a task is unconfined.
 */

#include "core/layers.h"
#include "core/names.h"

#define NAMES_NONE (~0U)
#define SLICE ".slice"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_SANDBOXES);
	__type(key, __u64);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} runs SEC(".maps");

/* The state of a walk down a cgroup's ancestors. */
struct cgroup_walk {
	struct layers layers;
	__u32 parent; /* the current node in the `names` map */
	__u32 seen;   /* a bit for each attached policy found so far */
	__u8 bank;
	__u8 length;  /* of the last name, or 0 if it is too long */
	bool in_unit; /* below a unit, names are not chosen by the system manager */
};

/* Adds an innermost layer. If there are too many, adds SLOT_DENY_ALL, which refuses everything. */
static __always_inline void push(struct layers *layers, __u64 slot)
{
	if (layers->high >> 48)
		slot = SLOT_DENY_ALL;
	layers->high = layers->high << 16 | layers->low >> 48;
	layers->low = layers->low << 16 | slot;
}

/* Adds the policies attached to `name` under `parent`. Returns the name's node, or NAMES_NONE. */
static __always_inline __u32 push_attached(struct cgroup_walk *walk, __u32 parent, __u64 name)
{
	const struct name_entry *entry = NULL;
	long size;

#pragma unroll
	for (int at = 0; at < CGROUP_NAME_SIZE; at += PIECE_LENGTH) {
		struct name_key key = {.parent = parent, .bank = walk->bank};

		size = bpf_probe_read_kernel_str(key.piece, sizeof(key.piece), (void *)name + at);
		walk->length = size > PIECE_LENGTH ? 0 : at + size - 1;
		entry = bpf_map_lookup_elem(&names, &key);
		parent = entry ? entry->number : NAMES_NONE;
		if (size <= PIECE_LENGTH)
			break;
	}
#pragma nounroll
	for (int i = 0; entry && i < MAX_LAYERS && entry->policies[i]; i++) {
		__u32 index = (entry->policies[i] - 1) % MAX_ATTACHED;

		if (!(walk->seen & 1U << index))
			push(&walk->layers, SLOT_ATTACHED(index, walk->bank));
		walk->seen |= 1U << index;
	}
	return parent;
}

static __always_inline bool is_slice(const char *name, __u8 length)
{
	char suffix[sizeof(SLICE)] = {};

	if (length < sizeof(suffix))
		return false;
	bpf_probe_read_kernel(suffix, sizeof(suffix), name + length + 1 - sizeof(suffix));
	return !bpf_strncmp(suffix, sizeof(suffix), SLICE);
}

/* Adds the layers of one ancestor. */
__noinline int cgroup_walk_step(struct cgroup_walk *walk, __u64 ancestor)
{
	struct kernfs_node *node = KERNEL_READ((struct cgroup *)ancestor, kn);
	const char *name = KERNEL_READ(node, name);
	__u64 id = KERNEL_READ(node, id);
	const __u32 *slot = bpf_map_lookup_elem(&runs, &id);
	struct sandbox *run = slot ? array_lookup(&sandboxes, *slot) : NULL;

	if (!walk)
		return 0;
	if (run)
		name = untyped(run->name);
	walk->parent = push_attached(walk, walk->parent, (__u64)name);
	if (!walk->in_unit && walk->length) {
		walk->in_unit = !is_slice(name, walk->length);
		push_attached(walk, NAMES_UNITS, (__u64)name);
	}
	if (run)
		push(&walk->layers, run->slot);
	return 0;
}

static __always_inline void cache_store(const struct layers *layers, __u64 id, __u64 generation)
{
	struct layers_cache_entry *entry = array_lookup(&layers_cache, id % LAYERS_CACHE_SIZE);

	if (!entry || !seq_write_trylock(&entry->sequence))
		return;
	entry->cgroup_id = id;
	entry->generation = generation;
	entry->layers = *layers;
	seq_write_unlock(&entry->sequence);
}

/* This is inlined because its callers are deep in the call chain, where stack is scarce. */
static __always_inline void layers_find(struct layers *layers, __u64 cgroup)
{
	const volatile struct host_state *state = array_lookup(&host, 0);
	__u64 id = KERNEL_READ((struct cgroup *)cgroup, kn, id), generation;
	struct cgroup_walk walk = {.parent = NAMES_TOP};

	if (!state || layers_cache_lookup(layers, id))
		return;
	generation = state->generation;
	memory_barrier(&walk.layers.low);
	walk.bank = generation & 1;
#pragma nounroll
	for (int level = 0; level <= MAX_CGROUP_LEVEL; level++) {
		struct cgroup *ancestor = cgroup_ancestor((void *)cgroup, level);

		if (!ancestor)
			break;
		cgroup_walk_step(&walk, (__u64)ancestor);
	}
	*layers = walk.layers;
	cache_store(layers, id, generation);
}

__noinline int layers_of_cgroup(struct layers *layers, __u64 cgroup)
{
	if (layers)
		layers_find(layers, cgroup);
	return 0;
}

__noinline int layers_of_current(struct layers *layers)
{
	if (layers && !layers_cache_lookup(layers, bpf_get_current_cgroup_id()))
		layers_find(layers, current_cgroup());
	return 0;
}

__noinline int sandbox_has_cgroup(struct sandbox *wanted, __u64 cgroup)
{
	struct layers layers = {};

	if (!wanted)
		return false;
	layers_find(&layers, cgroup);
	return check_layers(&layers, sandbox->id == wanted->id) && wanted->id;
}
