// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/attach.h"

#include "backend/bpf/publish.h"
#include "host/cgroup.h"
#include <bpf/bpf.h>
#include <sys/stat.h>

unsigned kernel_active_bank(const struct kernel *kernel)
{
	return __atomic_load_n(&kernel->state->generation, __ATOMIC_SEQ_CST) & 1;
}

/* Bit 0 of the generation is the bank. Runs add 2 concurrently, so this is one odd addition. */
void kernel_swap_banks(const struct kernel *kernel)
{
	__atomic_add_fetch(&kernel->state->generation, 3, __ATOMIC_SEQ_CST);
}

int kernel_clear_names(const struct kernel *kernel)
{
	VEC(struct name_key) keys = {};
	struct name_key key;
	int r = kernel_synchronize(kernel);

	for (const void *previous = NULL; r >= 0; previous = &key) {
		r = bpf_map_get_next_key(kernel->names, previous, &key);
		if (r >= 0 && key.bank != kernel_active_bank(kernel))
			vec_push(&keys, key);
	}
	if (r == -ENOENT)
		r = 0;
	for (size_t i = 0; r >= 0 && i < keys.count; i++)
		r = bpf_map_delete_elem(kernel->names, &keys.items[i]);
	free(keys.items);
	return r < 0 ? log_error(r, "cannot clear the kernel's list of cgroups: %m") : 0;
}

/*
 * Moves *entry to its child `name`, which takes one key for each PIECE_LENGTH bytes. A missing
 * child is added if `create` is set, and is otherwise an entry with no policies and no children.
 */
static int descend(const struct kernel *kernel, unsigned bank, const char *name, bool create,
                   struct name_key *ret_key, struct name_entry *entry)
{
	int r = 0;

	for (size_t at = 0; !r && at <= strlen(name); at += PIECE_LENGTH) {
		*ret_key = (struct name_key){.parent = entry->number, .bank = bank};
		memcpy(ret_key->piece, name + at, strnlen(name + at, PIECE_LENGTH));
		r = bpf_map_lookup_elem(kernel->names, ret_key, entry);
		if (r != -ENOENT)
			continue;
		*entry = (struct name_entry){.number = create ? kernel_new_id(kernel) + NAMES_UNITS
		                                              : UINT32_MAX};
		r = create ? bpf_map_update_elem(kernel->names, ret_key, entry, BPF_NOEXIST) : 0;
	}
	return r;
}

int kernel_add_name(const struct kernel *kernel, const char *target, unsigned index)
{
	_cleanup_free_ char *names = xstrdup(streq(target, "/") ? "" : target);
	struct name_entry entry = {.number = target[0] == '/' ? NAMES_TOP : NAMES_UNITS};
	char *rest = names, *name;
	struct name_key key;
	size_t count;
	int r = 0;

	while (!r && (name = strsep(&rest, "/")))
		r = descend(kernel, !kernel_active_bank(kernel), name, true, &key, &entry);
	count = strnlen((const char *)entry.policies, MAX_LAYERS);
	if (!r && !memchr(entry.policies, (int)index + 1, count)) {
		if (count == MAX_LAYERS)
			return log_error(E2BIG, "more than %d policies bind %s, which is the limit",
			                 MAX_LAYERS, target);
		entry.policies[count] = index + 1;
		r = bpf_map_update_elem(kernel->names, &key, &entry, BPF_EXIST);
	}
	return r < 0 ? log_error(r, "cannot attach a policy to %s: %m", target) : 0;
}

int kernel_add_exemption(const struct kernel *kernel, unsigned index, uid_t uid)
{
	struct name_key key = EXEMPTION_KEY(SLOT_ATTACHED(index, !kernel_active_bank(kernel)), uid);
	int r = bpf_map_update_elem(kernel->names, &key, &(struct name_entry){}, BPF_ANY);

	return r < 0 ? log_error(r, "cannot exempt uid %u from a guard: %m", uid) : 0;
}

bool kernel_guard_exempts(const struct kernel *kernel, uint32_t slot, uid_t uid)
{
	struct name_entry entry;

	return kernel->sandboxes[slot].config.guard &&
	       (!uid || bpf_map_lookup_elem(kernel->names, &EXEMPTION_KEY(slot, uid), &entry) == 0);
}

static int add_slot(struct slots *slots, uint32_t slot)
{
	for (size_t i = 0; i < slots->count; i++)
		if (slots->items[i] == slot)
			return 0;
	if (slots->count == ELEMENTS(slots->items))
		return -E2BIG;
	slots->items[slots->count++] = slot;
	return 0;
}

/*
 * Moves *parent down to its child `name`, and adds the slots of the policies that are attached
 * there.
 */
static int add_attached(const struct kernel *kernel, unsigned bank, uint32_t *parent,
                        const char *name, struct slots *slots)
{
	struct name_entry entry = {.number = *parent};
	struct name_key key;
	int r = descend(kernel, bank, name, false, &key, &entry);

	*parent = entry.number;
	for (int i = 0; !r && i < MAX_LAYERS && entry.policies[i]; i++)
		r = add_slot(slots, SLOT_ATTACHED(entry.policies[i] - 1, key.bank));
	return r;
}

int kernel_slots_of(const struct kernel *kernel, const char *cgroup, struct slots *ret)
{
	return kernel_slots_in_bank(kernel, kernel_active_bank(kernel), cgroup, ret);
}

int kernel_slots_in_bank(const struct kernel *kernel, unsigned bank, const char *cgroup,
                         struct slots *ret)
{
	_cleanup_free_ char *names = xstrdup(streq(cgroup, "/") ? "" : cgroup);
	uint32_t parent = NAMES_TOP;
	bool in_unit = false;
	char *rest = names;
	const char *name;
	int r = 0;

	*ret = (struct slots){};
	for (int level = 0; !r && level <= MAX_CGROUP_LEVEL && (name = strsep(&rest, "/"));
	     level++) {
		_cleanup_free_ char *path = xformat("%s%.*s", host_cgroup_root(),
		                                    (int)(name - names + strlen(name)), cgroup);
		struct stat status;
		uint32_t slot = 0;

		if (stat(path, &status) < 0 ||
		    (bpf_map_lookup_elem(kernel->runs, &(uint64_t){status.st_ino}, &slot) < 0 &&
		     errno != ENOENT))
			return last_error();
		/* A run's cgroup counts as the cgroup of its caller, which lies beside it. */
		if (slot)
			name = kernel->sandboxes[slot].name;
		r = add_attached(kernel, bank, &parent, name, ret);
		if (!r && !in_unit && *name)
			r = add_attached(kernel, bank, &(uint32_t){NAMES_UNITS}, name, ret);
		in_unit |= *name && !endswith(name, ".slice");
		if (!r && slot)
			r = add_slot(ret, slot);
	}
	return r;
}
