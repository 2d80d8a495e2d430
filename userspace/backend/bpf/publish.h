/* SPDX-License-Identifier: GPL-2.0-only */
/* Fills and frees the slots in the kernel's maps. These functions log their failures. */
#pragma once

#include "backend/bpf/kernel.h"
#include "tables.h"
#include <pthread.h>

/* Returns a free slot for a run. The caller holds records_lock() until it has set the slot's id. */
int kernel_find_free_slot(const struct kernel *kernel);

/* Returns an id that is not 0, and has not been used since the maps were made. */
uint32_t kernel_new_id(const struct kernel *kernel);

/* Replaces a slot's tables. A hook sees either the old tables or the new, never a mix. */
int kernel_set_tables(const struct kernel *kernel, uint32_t slot, const struct tables *tables);

/* Replaces a slot's settings, and registers its proxy's sockets. */
int kernel_set_config(const struct kernel *kernel, uint32_t slot,
                      const struct sandbox_config *config);

/* Gives the slot of an attached policy its ring buffer. */
int kernel_make_ring(const struct kernel *kernel, uint32_t slot);

/*
 * Updating a map of maps waits for an RCU grace period, which takes some scheduler ticks. Each
 * map_update runs on a thread of its own, so that the waits overlap each other and the caller's
 * work.
 */
struct map_update {
	int map;
	int inner; /* if this is negative, the slot's entry is deleted */
	uint32_t slot;
	int result;
	pthread_t thread;
	bool threaded;
};

struct slot_install {
	struct map_update tables, ring;
};

/* Starts to give an empty slot tables and a ring buffer. Until then, the slot refuses everything.
 */
void kernel_install_begin(const struct kernel *kernel, uint32_t slot, const struct tables *tables,
                          struct slot_install *ret);

/* Waits for what kernel_install_begin() started, and returns its result. */
int kernel_install_end(const struct kernel *kernel, struct slot_install *install);

/* Makes a run's slot apply to the cgroup that the slot names. */
int kernel_bind(const struct kernel *kernel, uint32_t slot);

/* Frees a slot. It must no longer apply to any process. */
void kernel_free_slot(const struct kernel *kernel, uint32_t slot);

/* Waits until every hook that is running now has returned, as synchronize_rcu() does. */
int kernel_synchronize(const struct kernel *kernel);

/* Returns false if the slot has no ring buffer, as after a kernel_free_slot() that was cut short.
 */
bool kernel_has_ring(const struct kernel *kernel, uint32_t slot);
