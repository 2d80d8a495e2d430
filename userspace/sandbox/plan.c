// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/plan.h"

#include "base/file.h"
#include "policy/attach.h"
#include "policy/pattern.h"
#include "sandbox/lease.h"

int plan_locate(struct plan *plan, const char *user)
{
	_cleanup_free_ char *directory = getcwd(NULL, 0);

	if (!directory)
		return log_error(errno, "cannot find the working directory: %m");
	if (user_find(user, &plan->user) < 0)
		return log_error(ESRCH, "there is no user '%s'", user ?: getenv("SUDO_UID") ?: "with this uid");
	scope_find(directory, plan->user.home, plan->user.uid, &plan->scope);
	policy_protect_cordon(&plan->policy);
	vec_push(&plan->policy.lists[PATH_DENY], {xstrdup(TMPDIR_PREFIX "*/"), {"builtin:tmpdir"}});
	return 0;
}

void plan_add_tmpdir(struct plan *plan, const char *tmpdir)
{
	policy_add_builtin(&plan->policy, PATH_WRITE, tmpdir, "builtin:tmpdir");
	policy_add_builtin(&plan->policy, PATH_EXCEPT, tmpdir, "builtin:tmpdir");
}

static int check_root(const struct plan *plan)
{
	_cleanup_free_ char *home = path_resolve(plan->scope.home, NULL, NULL);

	for_each(entry, &plan->policy.lists[PATH_WRITE]) {
		_cleanup_free_ char *pattern = NULL, *top = NULL, *origin = NULL;

		if (!startswith(entry->text, "{root}"))
			continue;
		pattern = pattern_expand(entry->text, &plan->scope);
		while (endswith(pattern, "/*") || endswith(pattern, "/*/"))
			replace(&pattern, path_parent(pattern));
		replace(&pattern, path_absolute("/", pattern));
		top = pattern_escape(home);
		origin = origin_format(&entry->origin);
		if (path_within(top, pattern))
			return log_error(
				EPERM,
				"%s: {root} is %s here, so all of %s would be writable; start in a "
				"project's directory, or use a policy that names what to write",
				origin, plan->scope.root, home);
	}
	return 0;
}

int plan_check(const struct plan *plan)
{
	_cleanup_free_ char *error = NULL;
	int r = policy_check_for_run(&plan->policy, &error);

	if (r < 0)
		fprintf(stderr, "%s\n", error);
	for (int setting = SETTING_TIME; setting <= SETTING_EPHEMERAL; setting++)
		if (plan->policy.settings[setting].text || plan->policy.lists[PATH_SCRATCH].count)
			return log_error(EOPNOTSUPP,
			                 "limits, scratch and ephemeral cannot be enforced");
	return r ?: check_root(plan);
}

int plan_compile(struct plan *plan)
{
	_cleanup_free_ char *hosts = NULL, *error = NULL;
	struct network_facts facts = {};
	int r = addresses_of_host(&facts.own);

	if (r < 0)
		return log_error(r, "cannot list this host's addresses: %m");
	file_read("/etc/hosts", 64 << 20, &hosts, NULL);
	facts.hosts = hosts;
	r = ruleset_compile(&plan->policy, &plan->scope, &facts, &plan->ruleset, &error);
	free(facts.own.items);
	if (r < 0)
		fprintf(stderr, "%s\n", error);
	return r;
}

void plan_clear(struct plan *plan)
{
	ruleset_clear(&plan->ruleset);
	scope_clear(&plan->scope);
	user_clear(&plan->user);
	policy_clear(&plan->policy);
}
