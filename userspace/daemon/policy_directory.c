// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/policy_directory.h"

#include "base/file.h"
#include "daemon/daemon.h"
#include "daemon/targets.h"
#include <dirent.h>
#include <sys/stat.h>

static size_t stem_length(const char *name)
{
	if (name[0] == '.' ||
	    !(endswith(name, ".yaml") || endswith(name, ".yml") || endswith(name, ".json")))
		return 0;
	return strrchr(name, '.') - name;
}

static int is_policy(const struct dirent *entry)
{
	return stem_length(entry->d_name) > 0;
}

void plan_free(struct plan *plan)
{
	if (plan)
		plan_clear(plan);
	free(plan);
}

static struct plan *read_policy(const char *path)
{
	struct plan *plan = xcalloc(1, sizeof(*plan));
	_cleanup_free_ char *error = NULL;
	int r = policy_load(&plan->written, path, &error);

	if (r < 0) {
		log_plain(error);
	} else {
		for_each(warning, &plan->written.warnings)
			log_plain(*warning);
		r = plan_attach(plan);
	}
	if (r < 0) {
		plan_free(plan);
		return NULL;
	}
	targets_warn(plan->policy);
	return plan;
}

/* Names a policy after its file. The name is the policy's id in events and in `status`. */
static bool set_policy_name(struct pending_policy *pending, const pending_policies *others,
                            const char *path)
{
	const char *file = basename(path);
	size_t length = stem_length(file);

	snprintf(pending->name, sizeof(pending->name), "%.*s", (int)length, file);
	if (length >= sizeof(pending->name) ||
	    strspn(file, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@") <
	            length) {
		log_notice("%s: a file's name takes up to %d letters, digits and ._-@; rename it",
		           path, CGROUP_NAME_SIZE - 1);
		return false;
	}
	for_each(other, others) {
		if (streq(other->name, pending->name)) {
			log_notice("%s: another file is called %s too; rename one", path,
			           pending->name);
			return false;
		}
	}
	return true;
}

int pending_policies_compare(const void *a, const void *b)
{
	return strcmp(((const struct pending_policy *)a)->name,
	              ((const struct pending_policy *)b)->name);
}

static bool is_absent(const char *path)
{
	struct stat status;

	return lstat(path, &status) < 0 && errno == ENOENT;
}

/* A dangling symbolic link does not count as absent, since its target may only be unmounted. */
static bool default_was_never_made(void)
{
	return is_absent(access(INSTALLED_POLICIES, F_OK) == 0 ? DEFAULT_POLICIES
	                                                       : INSTALLED_POLICIES);
}

int policy_directory_read(const struct daemon *daemon, pending_policies *out)
{
	struct dirent **found = NULL;
	int count;

	if (streq(daemon->policies, DEFAULT_POLICIES) && default_was_never_made())
		return 0;
	count = scandir(daemon->policies, &found, is_policy, alphasort);
	if (count < 0)
		return log_error(errno, "cannot read %s: %m", daemon->policies);
	for (int i = 0; i < count; i++) {
		_cleanup_free_ char *path = path_absolute(daemon->policies, found[i]->d_name);
		struct pending_policy pending = PENDING_POLICY_NONE;

		if (set_policy_name(&pending, out, path))
			pending.plan = read_policy(path);
		vec_push(out, pending);
		free(found[i]);
	}
	free(found);
	vec_sort(out, pending_policies_compare);
	return 0;
}

void pending_policies_clear(pending_policies *list)
{
	for_each(pending, list) {
		if (pending->shares_written)
			pending->plan->written = (struct policy){};
		if (!pending->attachment || pending->attachment->plan != pending->plan)
			plan_free(pending->plan);
		proxy_clear(&pending->proxy);
		proxy_clear(&pending->successor);
		rule_names_clear(&pending->rule_names);
		free(pending->exempt.items);
	}
	free(list->items);
}
