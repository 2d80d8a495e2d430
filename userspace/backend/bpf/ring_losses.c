// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/ring_losses.h"

#include <bpf/bpf.h>

void ring_losses_take(const struct kernel *kernel, uint32_t sandbox_id, ring_losses *out)
{
	struct ring_share_key keys[MAX_RING_SHARES];
	struct ring_share shares[MAX_RING_SHARES], taken;
	uint32_t count = MAX_RING_SHARES, bucket;
	int r = bpf_map_lookup_batch(kernel->ring_shares, NULL, &bucket, keys, shares, &count,
	                             NULL);

	/* After a failure the events are still counted as lost, only under no user. */
	for (uint32_t i = 0; (!r || r == -ENOENT) && i < count; i++)
		if (keys[i].sandbox_id == sandbox_id && shares[i].lost &&
		    bpf_map_lookup_and_delete_elem(kernel->ring_shares, &keys[i], &taken) == 0 &&
		    taken.lost)
			vec_push(out, {.uid = keys[i].uid, .count = taken.lost});
}
