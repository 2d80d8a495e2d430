/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The `names` map tells the hooks which attached policies bind a cgroup. It is a tree of cgroup
 * names, so that a policy also binds a cgroup that does not exist yet.
 *
 * The tree and the attached policies' slots are double-buffered. Hooks read the active bank, while
 * a reload fills the other and then swaps the two.
 */
#pragma once

#include "backend/bpf/kernel.h"

/* Returns the bank that the hooks read, 0 or 1. */
unsigned kernel_active_bank(const struct kernel *kernel);

/* Waits until no hook reads the inactive bank, and empties its tree. Logs its failures. */
int kernel_clear_names(const struct kernel *kernel);

/*
 * Makes the attached policy with this index bind `target`, a cgroup's path or a unit's name, in the
 * inactive bank. Logs its failures.
 */
int kernel_add_name(const struct kernel *kernel, const char *target, unsigned index);

/* Exempts a user from the guard with this index, in the inactive bank. Logs its failures. */
int kernel_add_exemption(const struct kernel *kernel, unsigned index, uid_t uid);

/* Returns whether the slot holds a guard that leaves this user alone. */
bool kernel_guard_exempts(const struct kernel *kernel, uint32_t slot, uid_t uid);

/* Makes the inactive bank the active one, atomically. */
void kernel_swap_banks(const struct kernel *kernel);

struct slots {
	uint32_t items[2 * MAX_LAYERS];
	size_t count;
};

/*
 * Lists the slots that bind a cgroup, as bpf/core/layers.c finds them. After a failure, *ret has
 * those that were found so far. Does not log.
 */
int kernel_slots_of(const struct kernel *kernel, const char *cgroup, struct slots *ret);

/* Does the same as kernel_slots_of(), with the attached policies of either bank. */
int kernel_slots_in_bank(const struct kernel *kernel, unsigned bank, const char *cgroup,
                         struct slots *ret);
