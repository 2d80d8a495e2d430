// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/gvisor/gvisor.h"

#include "isolation/link/settings.h"
#include "policy/resolve/decide.h"
#include <jansson.h>
#include <sys/utsname.h>

/*
 * The host's network stack makes each socket call in the sandbox. With shared file access gVisor
 * remembers no name and no attribute. Without a dentry cache it keeps no file open that a
 * revocation should take away. Without directfs its kernel holds no directory of the host's.
 * A unix socket that is bound inside stays gVisor's own, as only those can pass descriptors.
 */
static const char *const options[] = {
	"--rootless",       "--ignore-cgroups",     "--network=host",
	"--overlay2=none",  "--file-access=shared", "--dcache=0",
	"--directfs=false", "--host-uds=open",      "--host-fifo=open",
};

/* runsc reads these facts of the host as it starts. */
static const char *const kernel_files[] = {
	"/proc/cpuinfo",
	"/proc/meminfo",
	"/proc/sys/kernel/cap_last_cap",
	"/proc/sys/net/ipv4/tcp_rmem",
	"/proc/sys/net/ipv4/tcp_sack",
	"/proc/sys/net/ipv4/tcp_wmem",
	"/proc/sys/vm/mmap_min_addr",
	"/sys/devices/virtual/dmi/id/product_name",
	"/sys/kernel/mm/transparent_hugepage",
	NULL,
};

static json_t *cover(const char *path, const char *empty)
{
	return json_pack("{ss ss ss s[ss]}", "destination", path, "type", "bind", "source", empty,
	                 "options", "bind", "ro");
}

/*
 * The root is the host's. An empty directory covers runsc's control socket, and the host's /proc,
 * in which a broken kernel could write the memory of runsc's file server.
 */
static char *describe_container(const char *init, const char *bundle, const char *empty,
                                bool hides_tmp)
{
	json_t *process = json_pack("{s{si si} s[ss] ss sb}", "user", "uid", 0, "gid", 0, "args",
	                            init, "gvisor", "cwd", "/", "noNewPrivileges", true);
	json_t *proc =
		json_pack("{ss ss ss}", "destination", "/proc", "type", "proc", "source", "proc");
	json_t *namespaces = json_pack("[{ss} {ss} {ss} {ss}]", "type", "pid", "type", "ipc",
	                               "type", "mount", "type", "uts");
	json_auto_t *config = NULL;
	struct utsname system;

	uname(&system);
	config = json_pack("{ss ss s{ss} so s[ooo] s{so}}", "ociVersion", "1.0.0", "hostname",
	                   system.nodename, "root", "path", "/", "process", process, "mounts",
	                   cover(bundle, empty), cover("/proc", empty), proc, "linux", "namespaces",
	                   namespaces);
	/* If runsc cannot list /tmp and no mount is named, it hides TMPDIR under a tmpfs. */
	if (config && hides_tmp)
		json_array_insert_new(json_object_get(config, "mounts"), 0,
		                      json_pack("{ss ss ss s[s]}", "destination", "/tmp", "type",
		                                "bind", "source", "/tmp", "options", "rbind"));
	return config ? must(json_dumps(config, 0)) : NULL;
}

static int prepare(struct isolation *isolation, const struct plan *plan, const char *tmpdir)
{
	_cleanup_free_ char *bundle = xformat("%s/.gvisor", tmpdir),
			    *empty = xformat("%s/empty", bundle);
	_cleanup_free_ char *config =
		describe_container(isolation->init, bundle, empty,
	                           !decide_file(&plan->ruleset, "/tmp", false).allowed);
	strings *settings = &isolation->settings;

	if (!config)
		return log_error(EILSEQ, "runsc needs the host's name and the path %s to be UTF-8",
		                 isolation->init);
	if (!plan->user.uid)
		return log_error(EPERM,
		                 "--isolation gvisor needs a user namespace, which a sandbox of "
		                 "root's cannot make; name another user with --user");
	settings_add(settings, SET_DIRECTORY, "%s", empty);
	settings_add(settings, SET_FILE, "%s/config.json", bundle);
	settings_add(settings, SET_CONTENTS, "%s", config);
	settings_add(settings, SET_ARGUMENT, "%s", isolation->program);
	for (size_t i = 0; i < ELEMENTS(options); i++)
		settings_add(settings, SET_ARGUMENT, "%s", options[i]);
	settings_add(settings, SET_ARGUMENT, "--root=%s", bundle);
	settings_add(settings, SET_ARGUMENT, "run");
	settings_add(settings, SET_ARGUMENT, "--bundle=%s", bundle);
	settings_add(settings, SET_ARGUMENT, "cordon");
	return 0;
}

const struct isolation_runtime gvisor_runtime = {
	.program = "runsc",
	.advice = "--isolation gvisor needs runsc of July 2024 or later: Debian 13's package "
		  "runsc, or a release from gvisor.dev",
	.needs_mounts = true,
	.kernel_files = kernel_files,
	.prepare = prepare,
};
