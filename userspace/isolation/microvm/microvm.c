// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/microvm/microvm.h"

#include "base/file.h"
#include "host/registries.h"
#include "host/run_as_user.h"
#include "isolation/link/settings.h"
#include "isolation/microvm/kernel.h"
#include "isolation/microvm/store.h"
#include "policy/parse/load.h"
#include <sched.h>
#include <sha2.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define KVM_DEVICE "/dev/kvm"

/* The guest's kernel keeps a table of all its pages, which makes a large guest slow to restore. */
#define USUAL_MEMORY (4ULL << 30)
#define VMM_MEMORY (256 << 20)
#define MEMORY_STEP (2 << 20)

struct guest {
	const struct plan *plan;
	const char *init;
	struct machine machine;
	struct guest_kernel kernel;
	struct saved_guest saved;
};

bool microvm_has_kvm(void)
{
	_cleanup_free_ char *processors = NULL;

	return faccessat(AT_FDCWD, KVM_DEVICE, R_OK | W_OK, AT_EACCESS) == 0 &&
	       file_read("/proc/cpuinfo", 1 << 24, &processors, NULL) >= 0 &&
	       (strstr(processors, " vmx ") || strstr(processors, " svm "));
}

/* QEMU's libraries read these facts of the host as they are loaded. */
static const char *const kernel_files[] = {
	"/proc/filesystems",        "/proc/stat",
	"/sys/bus/nd/devices",      "/sys/devices/system/cpu/possible",
	"/sys/devices/system/node", NULL,
};

static void add_paths(struct isolation *isolation, const struct user *user)
{
	if (user_access_begin(user) < 0)
		return;
	if (microvm_has_kvm())
		vec_push(&isolation->writable, xstrdup(KVM_DEVICE));
	user_access_end();
}

/* A limit that the user has set is the size that they want. Those of shipped policies are only
 * wide. */
static uint64_t memory_for(const struct policy *policy)
{
	uint64_t allowed =
		policy->limits.memory ? policy->limits.memory - VMM_MEMORY : USUAL_MEMORY;
	bool is_wanted = policy->limits.memory &&
	                 !policy_is_shipped(policy, policy->settings[SETTING_MEMORY].origin.file);

	return (is_wanted ? allowed : MIN(allowed, USUAL_MEMORY)) / MEMORY_STEP * MEMORY_STEP;
}

/* Emulated processors would only take turns. */
static unsigned cpus_for(const struct policy *policy, bool has_kvm)
{
	cpu_set_t set;

	if (!has_kvm || sched_getaffinity(0, sizeof(set), &set) < 0)
		return 1;
	return MIN((uint64_t)CPU_COUNT(&set), policy->limits.cpu_percent
	                                              ? howmany(policy->limits.cpu_percent, 100)
	                                              : UINT8_MAX);
}

/* Returns the place of the saved guest that these very files would boot, on this boot of the host.
 */
static char *store_path(const struct guest *guest)
{
	const char *const files[] = {guest->machine.program, guest->kernel.image, guest->init};
	_cleanup_free_ char *text = vmm_describe(&guest->machine),
			    *boot = file_first_line("/proc/sys/kernel/random/boot_id");
	char digest[SHA256_DIGEST_STRING_LENGTH];

	for (size_t i = 0; i < ELEMENTS(files); i++) {
		struct stat status = {};

		stat(files[i], &status);
		replace(&text,
		        xformat("%s\n%s %lld %lld.%ld", text, files[i], (long long)status.st_size,
		                (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec));
	}
	replace(&text, xformat("%s\n%s\n%s", text, guest->kernel.modules ?: "", boot ?: ""));
	SHA256Data((const uint8_t *)text, strlen(text), digest);
	return xformat("%s/" GUEST_STORE "/%.32s", guest->plan->scope.home, digest);
}

/* Runs as the user. A guest that cannot be kept, as in a read-only home, still serves this sandbox.
 */
static int load_or_boot(void *context)
{
	const struct guest *guest = context;
	_cleanup_free_ char *path = store_path(guest);
	_cleanup_close_ int initramfs = -EBADF;
	int r = guest_store_load(path, &guest->saved);

	if (r >= 0)
		return 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* What this process collects would end with it. */
	log_capture(NULL);
	if (ftruncate(guest->saved.state, 0) < 0 || lseek(guest->saved.state, 0, SEEK_SET) < 0)
		return log_error(errno, "cannot make the guest's memory: %m");
	initramfs = guest_kernel_make_initramfs(&guest->kernel, guest->init);
	if (initramfs < 0)
		return initramfs;
	r = vmm_boot_and_save(&guest->machine, guest->kernel.image, initramfs, &guest->saved);
	if (r >= 0)
		guest_store_save(path, &guest->saved);
	return r;
}

static int find_kernel(struct guest *guest)
{
	int r = user_access_begin(&guest->plan->user);

	if (r < 0)
		return log_error(r, "cannot act as %s: %m", guest->plan->user.name);
	r = guest_kernel_find(guest->plan->policy->settings[SETTING_KERNEL].text, &guest->kernel);
	user_access_end();
	if (r >= 0)
		r = isolation_check_trusted(guest->plan, guest->kernel.image);
	return r >= 0 && guest->kernel.modules
	               ? isolation_check_trusted(guest->plan, guest->kernel.modules)
	               : r;
}

static void add_in_place(strings *settings, strings *added, const char *path)
{
	_cleanup_free_ char *real = path ? realpath(path, NULL) : NULL;
	struct stat status;

	if (!real || streq(real, "/") || path_within(real, "/dev") || stat(real, &status) < 0 ||
	    !S_ISDIR(status.st_mode))
		return;
	for_each(other, added)
		if (path_within(real, *other))
			return;
	settings_add(settings, SET_IN_PLACE, "%s", real);
	vec_push(added, TAKE_PTR(real));
}

/* What the policy lets the sandbox write is written on the host, and so is nothing in the home
 * lost. */
static void add_root(const struct guest *guest, strings *settings)
{
	static const int lists[] = {PATH_SCRATCH, PATH_WRITE};
	const struct plan *plan = guest->plan;
	_cleanup_(strings_clear) strings added = {};

	settings_add(settings, SET_ROOT, "1");
	if (guest->kernel.modules)
		settings_add(settings, SET_MODULES, "%s", guest->kernel.modules);
	add_in_place(settings, &added, plan->scope.home);
	add_in_place(settings, &added, "/tmp");
	add_in_place(settings, &added, plan->scope.root);
	for (size_t i = 0; i < ELEMENTS(lists); i++) {
		for_each(entry, &plan->policy->lists[lists[i]]) {
			_cleanup_free_ char *path = plan_entry_path(plan, entry);

			add_in_place(settings, &added, path);
		}
	}
}

static int restore(struct guest *guest, struct isolation *isolation)
{
	int r = find_kernel(guest);

	if (r < 0)
		return r;
	guest->saved.memory = isolation->memory = memfd_with("", 0);
	guest->saved.state = isolation->state = memfd_with("", 0);
	if (isolation->memory < 0 || isolation->state < 0 ||
	    ftruncate(isolation->memory, (off_t)guest->machine.memory) < 0)
		return log_error(errno, "cannot make the guest's memory: %m");
	r = run_as_user(&guest->plan->user, load_or_boot, guest);
	if (r < 0)
		return r;
	lseek(isolation->state, 0, SEEK_SET);
	vmm_add_restore(&guest->machine, &isolation->settings);
	settings_add(&isolation->settings, SET_SERVE_FILES, "1");
	if (guest->plan->policy->guest_root)
		add_root(guest, &isolation->settings);
	return 0;
}

static int prepare(struct isolation *isolation, const struct plan *plan, const char *tmpdir)
{
	const bool is_accelerated = strings_have(&isolation->writable, KVM_DEVICE);
	struct guest guest = {.plan = plan,
	                      .init = isolation->init,
	                      .machine = {.program = isolation->program,
	                                  .memory = memory_for(plan->policy),
	                                  .cpus = cpus_for(plan->policy, is_accelerated),
	                                  .has_kvm = is_accelerated}};
	int r = restore(&guest, isolation);

	guest_kernel_clear(&guest.kernel);
	isolation->warning = is_accelerated ? NULL : WITHOUT_KVM;
	return r;
}

const struct isolation_runtime microvm_runtime = {
	.program = VMM_PROGRAM,
	.advice = VMM_ADVICE,
	.kernel_files = kernel_files,
	.add_paths = add_paths,
	.prepare = prepare,
};
