// SPDX-License-Identifier: GPL-2.0-only
/*
 * From Linux 6.2, bpf_rdonly_cast() lets a program load from any address. That takes a third of the
 * instructions of bpf_probe_read_kernel(), on which libbpf's BPF_CORE_READ() rests.
 *
 * Only one file may name that function, as the linker of libbpf 1.1 cannot merge two declarations.
 */

#include "core/kernel_read.h"

extern void *bpf_rdonly_cast(const void *object, __u32 btf_id) __ksym __weak;

/* The verifier's list of the functions that it treats specially. */
enum special_kfunc_type {
	KF_bpf_rdonly_cast,
};

/* Any structure that starts with a 64-bit integer would do, and this one cannot change. */
struct __kernel_timespec___word {
	__u64 tv_sec;
};

__noinline __u64 kernel_read_word(__u64 address)
{
	__u64 word;

	if (bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast))
		return *(__u64 *)bpf_rdonly_cast(
			(void *)address, bpf_core_type_id_kernel(struct __kernel_timespec___word));
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}
