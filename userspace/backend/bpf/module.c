// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/module.h"

#include "backend/bpf/sandbox.h"
#include "host/libexec.h"
#include <dlfcn.h>

#define MODULE_NAME "cordon-bpf.so"

int bpf_module_load(const struct bpf_module **ret)
{
	const char *ours = dlsym(RTLD_DEFAULT, "cordon_build"), *theirs;
	_cleanup_free_ char *path = NULL;
	const struct bpf_module *module;
	int r = libexec_path(MODULE_NAME, &path);
	void *handle;

	assert(ours);
	if (r < 0)
		return log_error(r, "cannot find " MODULE_NAME " from /proc/self/exe: %m");
	handle = dlopen(path, RTLD_NOW);
	if (!handle)
		return log_error(ELIBACC, "cannot load a part of cordon: %s", dlerror());
	/* The two files share their structures, and an upgrade replaces one before the other. */
	theirs = dlsym(handle, "cordon_build");
	module = dlsym(handle, "bpf_module");
	if (!module || !theirs || !streq(ours, theirs))
		return log_error(ELIBBAD, "%s is of another build; install cordon again", path);
	*ret = module;
	return 0;
}

int log_root_required(void)
{
	return log_error(EPERM, "loading a policy into the kernel takes root; use sudo, or "
	                        "start the daemon with `systemctl start cordon`");
}

static int create_in_module(const struct plan *plan, struct backend_sandbox **ret)
{
	const struct bpf_module *module;
	int r;

	if (geteuid() != 0)
		return log_root_required();
	r = bpf_module_load(&module);
	return r < 0 ? r : module->backend->create(plan, ret);
}

/* The sandbox that this creates points to the module's own table, which has the other members. */
const struct backend bpf_direct_backend = {.name = "bpf", .create = create_in_module};
