/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds whose events an attached policy's ring buffer has lost. */
#pragma once

#include "backend/bpf/kernel.h"

typedef VEC(struct ring_loss {
	uid_t uid;
	uint64_t count;
}) ring_losses;

/* Appends the losses that the kernel has counted for a sandbox's users, and resets those counts. */
void ring_losses_take(const struct kernel *kernel, uint32_t sandbox_id, ring_losses *out);
