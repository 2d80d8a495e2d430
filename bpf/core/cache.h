/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sequence locks for cache entries. Each entry starts with a sequence count, which is odd while the
 * entry is being written. Nothing ever waits: a reader that races with a writer has a cache miss,
 * and a writer that finds the entry locked stores nothing.
 */
#pragma once

#include "core/cordon.h"

/* Hashes a kernel pointer to an index below `buckets`. */
static __always_inline __u32 hash_pointer(const void *object, __u32 salt, __u32 buckets)
{
	__u32 key = (__u64)untyped(object);

	return (__u64)((key + salt) * 0x9e3779b1U) * buckets >> 32;
}

/* Starts a read. The count is made even, so that seq_read_valid() fails if a write is under way. */
static __always_inline __u64 seq_read_begin(const __u64 *sequence)
{
	__u64 seen = *(const volatile __u64 *)sequence & ~1ULL;

	read_barrier();
	return seen;
}

/* Whether the entry has stayed unchanged since seq_read_begin() returned `seen`. */
static __always_inline bool seq_read_valid(const __u64 *sequence, __u64 seen)
{
	read_barrier();
	return *(const volatile __u64 *)sequence == seen;
}

/* Locks an entry for writing. Returns false if another writer has it. */
static __always_inline bool seq_write_trylock(__u64 *sequence)
{
	__u64 seen = *(volatile __u64 *)sequence & ~1ULL;

	return __sync_val_compare_and_swap(sequence, seen, seen + 1) == seen;
}

static __always_inline void seq_write_unlock(__u64 *sequence)
{
	(void)__sync_lock_test_and_set(sequence, *sequence + 1);
}
