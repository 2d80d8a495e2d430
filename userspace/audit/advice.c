// SPDX-License-Identifier: GPL-2.0-only
#include "audit/advice.h"

#include "base/text.h"

static const char *const builtin_advice[RULE_FIRST] = {
	[BUILTIN_UNLISTED] = "nothing allows it",
	[BUILTIN_NO_PATH] = "it is too deep, or on no mount of the host's",
	[BUILTIN_KERNEL_FILES] = "the kernel's control files are never writable",
	[BUILTIN_DISK] = "raw disks are never usable",
	[BUILTIN_STREAM] = "a standard stream reopens with no more access than it had",
	[BUILTIN_LINK] = "a rule spells this name out, so it cannot be a symbolic link",
	[BUILTIN_MOVE] = "rules reach into this directory, so it has to be copied, as mv does",
	[BUILTIN_MOUNT] = "the rules could not be kept through it",
	[BUILTIN_SOCKET] = "only plain TCP, UDP and unix sockets can be checked",
	[BUILTIN_OUTSIDE] = "it is outside the sandbox",
	[BUILTIN_KERNEL] = "no sandbox may use it",
	[BUILTIN_TERMINAL] = "no sandbox may type into a terminal",
	[BUILTIN_QUOTA] =
		"the sandbox has too many terminals, mounts, IPC objects or scratch files",
	[BUILTIN_ROOT] = ("a sandbox has no capability, and cannot become another user; "
                          "run that step outside"),
	[BUILTIN_EPHEMERAL] = "the run is ephemeral, and this way leads to the host's own files",
	[BUILTIN_PROXY] = "the proxy does not carry it",
	[BUILTIN_ATTACHED] = ADVICE_ATTACHED,
};

char *event_action(const struct event *event)
{
	_cleanup_free_ char *text = xstrdup(op_names[event->op]);

	if (event->method)
		replace(&text, xformat("%s %s", text, event->method));
	if (event->path)
		replace(&text, xformat("%s %s", text, event->path));
	if (event->new_path)
		replace(&text, xformat("%s to %s", text, event->new_path));
	if (event->host || event->has_endpoint) {
		_cleanup_free_ char *destination = event_destination(event);

		replace(&text, xformat("%s %s", text, destination));
	}
	if (event->target_pid)
		replace(&text, xformat("%s process %u", text, event->target_pid));
	if (event->detail)
		replace(&text, xformat("%s (%s)", text, event->detail));
	return text_printable(text);
}

static char *limit_advice(const char *limit, const struct policy *policy)
{
	static const char *const limits[] = {"time", "memory", "cpu", "pids", NULL};
	static const char *const effects[] = {
		"the run was ended after", "the largest process was killed at",
		"the run was slowed down to", "no more processes were started at"};
	int index = text_index(limit, limits);
	const char *value = index < 0 ? NULL : policy->settings[SETTING_TIME + index].text;

	if (index < 0)
		return xstrdup("an ephemeral run's changes may take half of its memory; raise that "
		               "with --memory");
	if (!value || streq(value, "none"))
		return xformat("%s a limit that the host sets", effects[index]);
	return xformat("%s %s; raise it with --%s", effects[index], value, limit);
}

/* Says why the event was refused. Returns NULL if it is only that nothing allows it. */
static char *cause_of(const struct event *event, const struct ruleset *ruleset)
{
	const struct rule *rule = ruleset_rule(ruleset, event->rule);
	_cleanup_free_ char *name = ruleset_rule_name(ruleset, event->rule);

	if (rule && rule->list == PATH_PROTECT)
		return xstrdup("it is cordon's or the kernel's own, and never writable");
	if (rule) {
		replace(&name, text_printable(name));
		if (rule->list == LIST_BLOCK)
			return xformat("denied by %s, which no option lifts", name);
		/* One such file fails all of `git diff`, `git add -A` and `git commit -a`. */
		if (rule->list == PATH_HIDE && event->op == OP_READ &&
		    streq(event->actor.comm ?: "", "git"))
			return xformat("denied by %s; git passes over a file that it ignores, or "
			               "after `git update-index --skip-worktree FILE`",
			               name);
		return xformat("%s by %s", rule->list == PATH_READONLY ? "locked" : "denied", name);
	}
	if (event->rule == BUILTIN_ADDRESS)
		return xstrdup("it leads to a local or private address");
	if (event->op == OP_MOUNT && event->detail && streq(event->detail, "namespace"))
		return xstrdup("only the bpf back end allows namespaces; turn the program's own "
		               "sandbox off, as in `codex -s danger-full-access` or "
		               "`chromium --no-sandbox`");
	if (event->rule == BUILTIN_UNLISTED || event->rule == BUILTIN_DEVICE ||
	    event->rule == BUILTIN_LISTEN)
		return NULL;
	return xstrdup((event->rule < RULE_FIRST ? builtin_advice[event->rule] : NULL)
	                       ?: "refused");
}

char *event_advice(const struct event *event, const struct ruleset *ruleset,
                   const struct remedy *remedy)
{
	_cleanup_free_ char *cause = cause_of(event, ruleset), *options = NULL, *text = NULL;
	char *about_proxy = event_proxy_advice(event, ruleset->policy);

	if (about_proxy)
		return about_proxy;
	if (event->op == OP_LIMIT)
		return limit_advice(event->detail, ruleset->policy);
	if (!remedy->entries.count)
		return cause ? TAKE_PTR(cause) : xstrdup(builtin_advice[BUILTIN_UNLISTED]);
	options = remedy_options(remedy);
	if (!remedy->unsafe)
		return xformat("%s%s" ADVICE_BEFORE_OPTIONS "%s", cause ?: "", cause ? "; " : "",
		               options);
	text = xformat("%s%sthe safe way: %s", cause ?: "", cause ? ADVICE_NEW_LINE : "",
	               remedy->safe_way);
	return xformat("%s" ADVICE_NEW_LINE "or, though %s, " ADVICE_BEFORE_OPTIONS "%s", text,
	               remedy->warning, options);
}

json_t *event_remedy(const struct event *event, const struct ruleset *ruleset)
{
	_cleanup_(remedy_clear) struct remedy remedy = remedy_for(event, ruleset);

	return remedy_json(&remedy);
}
