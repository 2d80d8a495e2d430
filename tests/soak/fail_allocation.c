// SPDX-License-Identifier: GPL-2.0-only
/* For LD_PRELOAD: fails one allocation. A point is a call stack. */

#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#define MAX_FRAMES 64

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");

static struct faults *faults;

/* The first backtrace loads a library, and so allocates. */
static __attribute__((constructor)) void begin(void)
{
	backtrace(&(void *){NULL}, 1);
	faults = faults_open();
}

/* As addr2line takes them. */
static void describe(void *const *frames, int count)
{
	size_t used = snprintf(faults->fault, sizeof(faults->fault), "an allocation at");
	Dl_info where;

	for (int i = 0; i < count && used < sizeof(faults->fault); i++)
		if (dladdr(frames[i], &where) && where.dli_fbase)
			used += snprintf(faults->fault + used, sizeof(faults->fault) - used,
			                 " %.9s+%tx", basename(where.dli_fname),
			                 (char *)frames[i] - (char *)where.dli_fbase - 1);
}

static __attribute__((noinline)) bool fails(void)
{
	void *frames[MAX_FRAMES];
	uint64_t point = 1;
	int count;

	if (!faults || !faults->armed || faults->passed++ < faults->known)
		return false;
	count = backtrace(frames, MAX_FRAMES);
	for (int i = 0; i < count; i++)
		point = mix(point, (uintptr_t)frames[i]);
	if (!is_due(faults, point))
		return false;
	describe(frames + 2, count - 2);
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails() ? NULL : real_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return size && fails() ? NULL : real_realloc(old, size);
}
