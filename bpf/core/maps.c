// SPDX-License-Identifier: GPL-2.0-only
/*
 * Defines the maps that several files use. This file must be linked first: libbpf 1.1 misplaces a
 * map that it first sees as an extern declaration.
 */

#include "core/names.h"
#include "fs/directory_cache.h"
#include "net/net.h"

char LICENSE[] SEC("license") = "GPL";

struct sandboxes_map sandboxes SEC(".maps");
struct state_map host SEC(".maps");
struct policies_map policies SEC(".maps");
struct names_map names SEC(".maps");
struct layers_cache_map layers_cache SEC(".maps");
struct directories_map directories SEC(".maps");
struct socket_states_map socket_states SEC(".maps");
struct flows_map flows SEC(".maps");
