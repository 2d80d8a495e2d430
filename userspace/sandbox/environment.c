// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/session.h"

static void drop(strings *environment, const char *prefix)
{
	size_t kept = 0;

	for_each(variable, environment)
		if (startswith(*variable, prefix))
			free(*variable);
		else
			environment->items[kept++] = *variable;
	environment->count = kept;
}

static void set(strings *environment, const char *name, const char *value)
{
	_cleanup_free_ char *prefix = xformat("%s=", name);

	drop(environment, prefix);
	vec_push(environment, xformat("%s%s", prefix, value));
}

void environment_build(const struct plan *plan, const struct lease *lease, strings *out)
{
	_cleanup_(strings_clear) strings inherited = {};

	for (char **variable = environ; *variable; variable++)
		vec_push(&inherited, xstrdup(*variable));
	if (plan->user.uid != getuid()) {
		drop(&inherited, "SUDO_");
		drop(&inherited, "MAIL=");
		set(&inherited, "HOME", plan->user.home);
		set(&inherited, "USER", plan->user.name);
		set(&inherited, "LOGNAME", plan->user.name);
	}
	set(&inherited, "TMPDIR", lease->tmpdir);
	vec_push(&inherited, NULL);

	policy_filter_environment(&plan->policy, inherited.items, out);
	set(out, "CORDON_SANDBOX", lease->id);
	vec_push(out, NULL);
}
