// SPDX-License-Identifier: GPL-2.0-only

#include "base/libraries.h"

#include "base/log.h"
#include <dlfcn.h>
#include <sys/mman.h>

/* Missing where the libraries are linked in the usual way. */
extern const struct deferred deferred[] __attribute__((weak));

void *deferred_table[DEFERRED_TABLE_SIZE / sizeof(void *)]
	__attribute__((aligned(DEFERRED_TABLE_SIZE), used, visibility("hidden")));

static int fill_table(const char *prefix)
{
	const char *opened = "";
	void *library = NULL;

	for (size_t i = 0; deferred[i].name; i++) {
		const struct deferred *function = &deferred[i];

		if (deferred_table[i] || !startswith(function->library, prefix))
			continue;
		if (!streq(opened, function->library))
			library = dlopen(opened = function->library, RTLD_NOW);
		if (library)
			deferred_table[i] = *function->version ? dlvsym(library, function->name,
			                                                function->version)
			                                       : dlsym(library, function->name);
		if (!deferred_table[i])
			return log_error(ELIBACC, "cannot load %s: %s", opened, dlerror());
	}
	return 0;
}

static int protect_table(int protection)
{
	return mprotect(deferred_table, sizeof(deferred_table), protection) < 0
	               ? log_error(errno, "cannot load libraries: %m")
	               : 0;
}

int libraries_load(const char *prefix)
{
	if (!deferred)
		return 0;
	return protect_table(PROT_READ | PROT_WRITE) ?: fill_table(prefix) ?: protect_table(PROT_READ);
}
