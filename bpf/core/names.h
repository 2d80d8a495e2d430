/* SPDX-License-Identifier: GPL-2.0-only */
/* The map of the cgroups that attached policies bind, and of the users whom guards exempt. */
#pragma once

#include "core/cordon.h"

struct names_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * MAX_NAMES);
	__type(key, struct name_key);
	__type(value, struct name_entry);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
};

extern struct names_map names SEC(".maps");

/* Whether a guard leaves a user alone. It always does root. */
static __always_inline bool guard_exempts(const struct sandbox *guard, __u32 uid)
{
	if (!uid || !guard->config.has_exemptions)
		return !uid;
	return bpf_map_lookup_elem(&names, &EXEMPTION_KEY(guard->slot, uid));
}
