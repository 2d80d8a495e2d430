/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Most runs use neither libbpf, OpenSSL, nghttp2, zlib nor libsystemd, and loading those would be a
 * third of their start-up and half of their memory. So the program is linked with a stand-in for
 * each of their functions, which jumps through a table that libraries_load() fills.
 *
 * Nothing is loaded by its first call: by then a sandbox may have written where the loader looks.
 */
#pragma once

#include <stddef.h>

/* Loads those whose names start with `prefix`: "libbpf", say, or "" for all. Logs its failures. */
int libraries_load(const char *prefix);

/* The rest is for what scripts/defer-libraries.sh prints. */

struct deferred {
	const char *library, *name, *version;
};

/* Whole pages, as it is writable only while it is filled. */
#define DEFERRED_TABLE_SIZE (1 << 16)

#if defined(__x86_64__) && defined(__LP64__)
#define DEFERRED_JUMP(index) "endbr64; jmp *deferred_table + 8 * " #index "(%rip)"
#elif defined(__aarch64__) && defined(__LP64__)
#define DEFERRED_JUMP(index)                                                                       \
	"hint 34; adrp x16, deferred_table; ldr x17, [x16, 8 * " #index "]; br x17"
#endif

#define DEFERRED_ENTRY(index, library, name, version) {library, #name, version},
#define DEFERRED_STAND_IN(index, library, name, version)                                           \
	".globl " #name "; .hidden " #name "; .type " #name ", %function\n" #name                  \
	": " DEFERRED_JUMP(index) "\n"

#ifdef DEFERRED_JUMP
#define DEFER(functions)                                                                           \
	const struct deferred deferred[] = {functions(DEFERRED_ENTRY){}};                          \
	__asm__(".pushsection .text; .balign 4\n" functions(DEFERRED_STAND_IN) ".popsection");
#else
#define DEFER(functions)
#endif
