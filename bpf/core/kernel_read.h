/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reading kernel memory through a pointer that the verifier knows only as a number. A read that
 * faults gives 0. Both architectures are little-endian.
 */
#pragma once

#include "vmlinux.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/*
 * Turns a pointer into a number for the verifier, which forbids arithmetic on some pointer types
 * but lets a privileged program change any value's byte order. Always use this to test a hook's
 * argument for NULL: Linux 6.12 assumes that arguments are not NULL, and removes the other branch.
 */
static __always_inline void *untyped(const void *pointer)
{
	asm("%0 = le64 %0" : "+r"(pointer));
	return (void *)pointer;
}

/* Reads the eight bytes at an address. */
__u64 kernel_read_word(__u64 address);

/*
 * Reads an aligned integer of `size` bytes into the low bits of the result. A smaller one is cut
 * from the aligned word that holds it, which cannot reach into another page.
 */
static __always_inline __u64 kernel_load(const void *pointer, __u32 size)
{
	__u64 address = (__u64)untyped(pointer);

	if (size == sizeof(__u64))
		return kernel_read_word(address);
	return kernel_read_word(address & ~7ULL) >> address % 8 * 8 & ((1ULL << size * 8) - 1);
}

#define KERNEL_READ_1(pointer, field)                                                              \
	((typeof((pointer)->field))kernel_load(&(pointer)->field, sizeof(typeof((pointer)->field))))
#define KERNEL_READ_2(p, a, b) KERNEL_READ_1(KERNEL_READ_1(p, a), b)
#define KERNEL_READ_3(p, a, b, c) KERNEL_READ_1(KERNEL_READ_2(p, a, b), c)
#define KERNEL_READ_4(p, a, b, c, d) KERNEL_READ_1(KERNEL_READ_3(p, a, b, c), d)
#define KERNEL_READ_PICK(a, b, c, d, macro, ...) macro

/* KERNEL_READ(task, mm, exe_file) is task->mm->exe_file. It follows up to four fields. */
#define KERNEL_READ(pointer, ...)                                                                  \
	KERNEL_READ_PICK(__VA_ARGS__, KERNEL_READ_4, KERNEL_READ_3, KERNEL_READ_2, KERNEL_READ_1)  \
	(pointer, __VA_ARGS__)

/* Reads an unsigned bit-field of a type that has up to 32 bits. */
#define KERNEL_READ_BITS(pointer, field)                                                           \
	(kernel_load((const void *)(pointer) + FIELD_INFO(pointer, field, BYTE_OFFSET), 4)         \
	         << FIELD_INFO(pointer, field, LSHIFT_U64) >>                                      \
	 FIELD_INFO(pointer, field, RSHIFT_U64))
#define FIELD_INFO(pointer, field, what)                                                           \
	__builtin_preserve_field_info((pointer)->field, BPF_FIELD_##what)

/*
 * Reads one field. `typed` says that the verifier has tracked the pointer from a hook's argument,
 * so that a plain load works on any kernel.
 */
#define read_field(typed, pointer, field) ((typed) ? (pointer)->field : KERNEL_READ(pointer, field))
