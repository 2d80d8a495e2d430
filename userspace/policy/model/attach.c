// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/attach.h"

#include "base/file.h"
#include "policy/model/credential.h"
#include "policy/model/destination.h"

#define SLICE ".slice"

static bool is_unit(const char *name)
{
	static const char *const types[] = {SLICE,     ".service", ".scope",
	                                    ".socket", ".mount",   ".swap"};

	for (size_t i = 0; i < ELEMENTS(types); i++)
		if (endswith(name, types[i]) && !streq(name, types[i]))
			return true;
	return false;
}

/* The slice a-b.slice lies in a.slice. */
static char *slice_path(const char *unit)
{
	size_t stem = strlen(unit) - strlen(SLICE);
	char *path = xstrdup("");

	for (size_t i = 1; i <= stem; i++)
		if (i == stem || unit[i] == '-')
			replace(&path, xformat("%s/%.*s" SLICE, path, (int)i, unit));
	return path;
}

char *attach_target_path(const char *text)
{
	/* A final slash, as a shell's completion adds it, does not make a unit's name a path. */
	_cleanup_free_ char *first = xstrndup(text, strcspn(text, "/"));
	const char *rest = text + strlen(first);

	if (rest[strspn(rest, "/")] || (*rest && !is_unit(first)))
		return path_absolute("/", text);
	if (streq(first, "-" SLICE))
		return xstrdup("/");
	return endswith(first, SLICE) ? slice_path(first) : TAKE_PTR(first);
}

int attach_check_target(const char *text, char **cause)
{
	_cleanup_free_ char *path = NULL;
	unsigned depth = 0;
	char *rest, *name;

	if (strpbrk(text, "*?\n") || strstr(text, "@.service"))
		return fail(cause, EINVAL,
		            "'%s' stands for several cgroups; name the slice that holds them",
		            text);
	if (strpbrk(text, ", ") && !strchr(text, '/'))
		return fail(cause, EINVAL, "'%s' is no unit's name; write one per entry", text);
	if (!strchr(text, '/') && !is_unit(text))
		return fail(cause, EINVAL,
		            "'%s' is neither a unit, such as agents.slice, nor a path that starts "
		            "with /",
		            text);
	if (startswith(text, "/sys/fs/cgroup"))
		return fail(cause, EINVAL,
		            "a path starts at the cgroup root; leave out /sys/fs/cgroup");
	path = attach_target_path(text);
	rest = path;
	while ((name = strsep(&rest, "/")))
		if (strlen(name) >= CGROUP_NAME_SIZE - 1 || (*name && ++depth > MAX_CGROUP_LEVEL))
			return fail(cause, EINVAL, "the limit for a cgroup is %d names of %d bytes",
			            MAX_CGROUP_LEVEL, CGROUP_NAME_SIZE - 2);
	return 0;
}

int attach_check_account(const char *text, char **cause)
{
	if (strpbrk(text, ",:*?\n") || strchr("%!@", text[0]))
		return fail(cause, EINVAL,
		            "'%s' is no user or group; write one name or number per entry", text);
	return 0;
}

/* A process that a deny policy exempted could still be reached from inside. */
static int check_no_exemptions(const struct policy *policy, char **error)
{
	for (int list = LIST_EXEMPT_USERS; list <= LIST_EXEMPT_GROUPS; list++)
		for_each(entry, &policy->lists[list])
			return fail_at(error, &entry->origin,
			               "only a guard, with 'default: allow', can exempt anybody");
	return 0;
}

bool attach_target_binds(const char *target, const char *cgroup)
{
	_cleanup_free_ char *copy = xstrdup(cgroup + 1);
	char *rest = copy, *name;

	if (target[0] == '/')
		return path_within(cgroup, target);
	while ((name = strsep(&rest, "/")))
		if (!endswith(name, SLICE))
			return streq(name, target);
	return false;
}

static int check_paths(const struct policy *policy, char **error)
{
	for (int kind = 0; kind < PATH_KINDS; kind++)
		for_each(entry, &policy->lists[kind])
			if (!strchr(kind == PATH_SOCKET ? "/~@" : "/~", entry->text[0]) &&
			    !path_within(entry->text, "**"))
				return fail_at(error, &entry->origin,
				               "the daemon has no working directory or project; "
				               "start '%s' with /, ~ or **/",
				               entry->text);
	return 0;
}

static int check_guard(const struct policy *policy, char **error)
{
	static const struct {
		int list;
		const char *key;
	} grants[] = {
		{PATH_READ, "files.read"},         {PATH_WRITE, "files.write"},
		{PATH_SCRATCH, "files.scratch"},   {PATH_SOCKET, "network.sockets"},
		{LIST_ALLOW, "network.allow"},     {LIST_BYPASS, "network.bypass"},
		{LIST_PRIVATE, "network.private"},
	};
	struct destination destination;

	for (size_t i = 0; i < ELEMENTS(grants); i++)
		for_each(entry, &policy->lists[grants[i].list])
			return fail_at(error, &entry->origin,
			               "%s means nothing with 'default: allow'; remove it, or use "
			               "'default: deny'",
			               grants[i].key);
	for (int setting = SETTING_LISTEN; setting <= SETTING_UPSTREAM; setting++)
		if (policy->settings[setting].text)
			return fail_at(error, &policy->settings[setting].origin,
			               "this means nothing with 'default: allow'; remove it");
	for_each(entry, &policy->lists[LIST_BLOCK])
		if (destination_parse(entry->text, true, &destination, error) >= 0 &&
		    destination.type == DESTINATION_NAME && !streq(destination.name, "*"))
			return fail_at(error, &entry->origin,
			               "a guard has no proxy, so it cannot deny the name '%s'; use "
			               "an address or a range",
			               entry->text);
	return 0;
}

int policy_check_for_daemon(const struct policy *policy, char **error)
{
	static const int lists[] = {PATH_HIDE, PATH_UNHIDE, LIST_DROP,
	                            LIST_KEEP, LIST_SET,    LIST_ASK_COMMAND};
	static const char cause[] = "only `cordon run` can enforce this; the daemon takes files "
				    "(not checked or hide), network and mode";
	int r;

	for (size_t i = 0; i < ELEMENTS(lists); i++)
		for_each(entry, &policy->lists[lists[i]])
			return fail_at(error, &entry->origin, cause);
	for_each(entry, &policy->lists[PATH_READONLY])
		if (entry->is_checked)
			return fail_at(error, &entry->origin, cause);
	for (int setting = SETTING_TIME; setting <= SETTING_EPHEMERAL; setting++)
		if (policy->settings[setting].text)
			return fail_at(error, &policy->settings[setting].origin, cause);
	if (policy->backend != BACKEND_AUTO && policy->backend != BACKEND_BPF &&
	    policy->settings[SETTING_BACKEND].origin.line)
		return fail_at(error, &policy->settings[SETTING_BACKEND].origin,
		               "only the bpf back end binds cgroups; remove this");
	for (int list = LIST_SSH_SIGN; list <= LIST_SSH_HOSTS; list++)
		for_each(entry, &policy->lists[list])
			return fail_at(error, &entry->origin, cause);
	r = credentials_check_for_daemon(policy, error);
	if (r < 0)
		return r;
	for_each(entry, &policy->lists[LIST_ALLOW])
		if (entry->is_registry)
			return fail_at(
				error, &entry->origin,
				"%s asks one user's package manager; name the registry's host",
				entry->text);
	if (!policy->lists[LIST_ATTACH].count)
		return fail_at(
			error,
			&((struct origin){.file = policy->labels.items[0], .line = 1, .column = 1}),
			"it binds nothing; add 'attach: {cgroups: [agents.slice]}'");
	r = check_paths(policy, error);
	if (r < 0)
		return r;
	return policy->guard ? check_guard(policy, error) : check_no_exemptions(policy, error);
}

int policy_check_for_run(const struct policy *policy, char **error)
{
	for_each(entry, &policy->lists[LIST_ATTACH])
		return fail_at(error, &entry->origin,
		               "attach is for the daemon's policies; remove it");
	if (policy->guard)
		return fail_at(error, &policy->settings[SETTING_DEFAULT].origin,
		               "'default: allow' is for the daemon's policies; remove it");
	return check_no_exemptions(policy, error);
}
