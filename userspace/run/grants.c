// SPDX-License-Identifier: GPL-2.0-only
/*
 * A policy never changes. So a grant derives one with more entries, and a revocation one with
 * fewer. That is compiled, handed to the back end, and given to a new proxy if its names differ.
 */

#include "run/grants.h"

#include "base/text.h"
#include "host/project_settings.h"
#include "host/registries.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"
#include "run/questions.h"
#include "run/watchdog.h"

json_t *grants_to_json(const widening_entries *list)
{
	json_t *object = must(json_object());

	for_each(entry, list) {
		const char *key = entry->kind->option + strlen("--");

		if (!json_object_get(object, key))
			json_object_set_new(object, key, must(json_array()));
		json_array_append_new(json_object_get(object, key),
		                      must(json_string(entry->value)));
	}
	return object;
}

int grants_from_json(json_t *object, widening_entries *out)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		const char *key = json_object_iter_key(at);
		const struct widening *kind = widening_find(key);
		json_t *value;
		size_t i;

		if (!kind && !streq(key, "save"))
			return log_error(EBADMSG, "this sandbox's cordon does not know '%s'", key);
		json_array_foreach(json_object_iter_value(at), i, value)
			if (kind)
				widening_entries_add(out, kind, json_string_value(value) ?: "");
	}
	return 0;
}

static bool is_newly_allowed(const struct ruleset *before, const struct ruleset *after,
                             const char *path, enum path_kind kind)
{
	static const enum access accesses[] = {ACCESS_READ, ACCESS_WRITE, ACCESS_CONNECT,
	                                       ACCESS_DEVICE};

	for (size_t i = 0; i < ELEMENTS(accesses); i++) {
		/* Writing implies reading, but whoever grants it wants more than that. */
		if (kind == PATH_WRITE && accesses[i] == ACCESS_READ)
			continue;
		/* Any write entry would also open a device of that very name. */
		if (accesses[i] == ACCESS_DEVICE && !startswith(path, "/dev/"))
			continue;
		if (path_match_allows(path_match_of(after, path, accesses[i])) &&
		    !path_match_allows(path_match_of(before, path, accesses[i])))
			return true;
	}
	return false;
}

/* A wildcard matches itself, so a pattern taken as a path is one of the paths that it covers. */
static bool pattern_changes_rules(const struct ruleset *before, const struct ruleset *after,
                                  const char *pattern, enum path_kind kind)
{
	_cleanup_free_ char *path = pattern_unescape(pattern, strlen(pattern));
	_cleanup_free_ char *directory = xformat("%s/", path);

	if (pattern[0] == '@')
		return !decide_socket(before, path).allowed;
	/* No one path stands for every depth. */
	if (strstr(pattern, "/**/")) {
		for_each(old, &before->resolved)
			if (old->kind == kind && streq(old->pattern, pattern))
				return false;
		return true;
	}
	return is_newly_allowed(before, after, path, kind) ||
	       is_newly_allowed(before, after, directory, kind);
}

static bool destination_changes_rules(const struct ruleset *before, const struct ruleset *after,
                                      const char *text)
{
	_cleanup_free_ char *cause = NULL;
	struct destination where;

	for_each(old, &before->policy->lists[LIST_ALLOW])
		if (streq(old->text, text))
			return false;
	/* No one destination stands for a range. */
	if (destination_parse(text, false, &where, &cause) < 0 || strpbrk(text, "*/") ||
	    where.ports[0].first != where.ports[0].last)
		return true;
	for (size_t i = 0; i < where.port_ranges; i++) {
		struct decision old = decide_destination(before, &where, where.ports[i].first);
		const struct rule *rule = ruleset_rule(before, old.rule);

		/* An exact entry also reaches private addresses, and all of a credential's host. */
		if (decide_destination(after, &where, where.ports[i].first).allowed &&
		    (!old.allowed || !rule || rule->list != LIST_ALLOW ||
		     rule->entry->text[0] == '*'))
			return true;
	}
	return false;
}

/* Whether `after` lets more peers in, or lets the run last longer. */
static bool has_wider_setting(const struct policy *before, const struct policy *after)
{
	uint64_t had = before->limits.milliseconds, has = after->limits.milliseconds;

	return policy_listen(after) > policy_listen(before) || (had && (!has || has > had));
}

/* Whether the entries that `after` has beyond those of `before` allow anything more. */
static bool changes_rules(const struct ruleset *before, const struct ruleset *after)
{
	const entries *hosts = &after->policy->lists[LIST_ALLOW];

	if (has_wider_setting(before->policy, after->policy))
		return true;
	for_each(each, &after->resolved) {
		const entries *list = &after->policy->lists[each->kind];

		for (size_t i = before->policy->lists[each->kind].count; i < list->count; i++)
			if (each->entry == &list->items[i] && each->kind != PATH_PROTECT &&
			    pattern_changes_rules(before, after, each->pattern, each->kind))
				return true;
	}
	for (size_t i = before->policy->lists[LIST_ALLOW].count; i < hosts->count; i++)
		if (destination_changes_rules(before, after, hosts->items[i].text))
			return true;
	return false;
}

/* Returns the advice on what a single path or host is still refused for, or NULL if it is allowed.
 */
static char *describe_obstacle(const struct ruleset *ruleset, const struct widening_entry *entry)
{
	_cleanup_(remedy_clear) struct remedy remedy = {};
	_cleanup_free_ char *pattern = NULL, *path = NULL, *cause = NULL;
	struct event event = {.verdict = VERDICT_DENY, .op = OP_CONNECT};
	int slot = entry->kind->slot;
	struct destination where;
	struct decision decision;

	if (entry->kind->is_setting || entry->value[0] == '@')
		return NULL;
	if (slot == LIST_ALLOW) {
		if (destination_parse(entry->value, false, &where, &cause) < 0)
			return NULL;
		decision = decide_destination(ruleset, &where, where.ports[0].first);
	} else {
		pattern = pattern_expand(entry->value, ruleset->scope);
		if (!pattern)
			return xstrdup("it stands for nothing in this sandbox");
		event.path = path = pattern_unescape(pattern, strlen(pattern));
		event.op = slot == PATH_SOCKET ? OP_UNIX : slot == PATH_WRITE ? OP_WRITE : OP_READ;
		decision = slot == PATH_SOCKET ? decide_socket(ruleset, path)
		                               : decide_file(ruleset, path, slot == PATH_WRITE);
	}
	if (decision.allowed)
		return NULL;
	event.rule = decision.rule;
	remedy = remedy_for(&event, ruleset);
	return event_advice(&event, ruleset, &remedy);
}

/* Logs why the entries change nothing. With `only_obstacles`, fails only if one is still refused.
 */
static int explain_no_change(const struct ruleset *ruleset, const widening_entries *list,
                             bool only_obstacles)
{
	int r = 0;

	for_each(entry, list) {
		_cleanup_free_ char *obstacle = describe_obstacle(ruleset, entry);
		_cleanup_free_ char *word = text_shell_word(entry->value), *text = NULL;

		if (!obstacle && only_obstacles)
			continue;
		text = xformat("cordon: %s %s changes nothing: %s", entry->kind->option, word,
		               obstacle
		                       ?: entry->kind == widening_find("except")
		                          ? "no rule that it lifts is in the way"
		                          : "that is allowed already");
		log_plain(text);
		r = -EALREADY;
	}
	return r;
}

static int compile(struct control_socket *control, struct policy *policy, struct ruleset *ret)
{
	return plan_compile_derived(control->plan, policy, event_log_keep_rule_names(control->log),
	                            ret);
}

/* Takes the ruleset and its policy over, and clears *policy, once the back end has them. */
static int put_in_force(struct control_socket *control, struct policy **policy,
                        struct ruleset *ruleset, const char *words)
{
	const struct policy *old = control->plan->policy;
	bool names_differ = old->lists[LIST_ALLOW].count != (*policy)->lists[LIST_ALLOW].count;
	int r;

	if (old->limits.milliseconds != (*policy)->limits.milliseconds) {
		r = watchdog_set_time_limit(control->watchdog, (*policy)->limits.milliseconds);
		if (r < 0)
			return r;
	}
	summary_describe_recent(&control->log->summary);
	proxy_pause_renewal(control->proxy);
	r = control->sandbox->backend->update(control->sandbox, ruleset);
	if (r >= 0) {
		*policy = NULL;
		plan_replace(control->plan, ruleset);
	}
	proxy_resume_renewal(control->proxy_options, control->proxy);
	if (r < 0)
		return r;
	control->sandbox->backend->emit(control->sandbox,
	                                (struct event){.op = OP_GRANT, .detail = words});
	r = names_differ ? proxy_replace(control->proxy_options, control->proxy) : 0;
	questions_follow_new_rules(control->questions);
	return r;
}

static void append_option(char **words, const char *lead, const struct widening_entry *entry)
{
	replace(words, xformat("%s%s%s %s", *words ?: lead, *words ? " " : "", entry->kind->option,
	                       entry->value));
}

/* A grant never narrows a running sandbox, as `--listen none` would. */
static bool would_narrow(const struct policy *policy, const struct widening_entry *entry)
{
	_cleanup_(policy_freep) struct policy *changed =
		entry->kind->is_setting ? policy_derive(policy) : NULL;
	_cleanup_free_ char *error = NULL;

	return changed && policy_widen(changed, entry, entry->kind->option, &error) >= 0 &&
	       has_wider_setting(changed, policy);
}

/* Checks every entry, and adds to the policy those that can take effect now. */
static int add_entries(const struct plan *plan, const widening_entries *list, bool save,
                       struct policy *policy, char **words)
{
	_cleanup_(policy_freep) struct policy *later = policy_derive(plan->policy);
	bool has_registry = false;

	for_each(entry, list) {
		bool now = widening_is_possible_while_running(entry->kind, plan->policy);
		_cleanup_free_ char *error = NULL;

		if (would_narrow(plan->policy, entry))
			return log_error(EINVAL, "%s %s allows less than the sandbox has",
			                 entry->kind->option, entry->value);
		if (policy_widen(now ? policy : later, entry, entry->kind->option, &error) < 0)
			return log_error(EINVAL, "%s", error);
		if (now)
			append_option(words, "", entry);
		else if (!save && entry->kind->is_setting)
			return log_error(EOPNOTSUPP,
			                 "%s is fixed when a run starts; with --save it holds for "
			                 "the project's later runs",
			                 entry->kind->option);
		else if (!save)
			return log_error(
				EOPNOTSUPP,
				"an ephemeral run's writable places are fixed when it starts");
	}
	for_each(entry, &policy->lists[LIST_ALLOW])
		has_registry |= entry->is_registry;
	if (has_registry && registries_expand(plan, policy) < 0)
		return -EINVAL;
	return plan_check(plan, later);
}

int grants_add(struct control_socket *control, const widening_entries *list, bool save)
{
	struct plan *plan = control->plan;
	_cleanup_(policy_freep) struct policy *policy = policy_derive(plan->policy);
	_cleanup_(ruleset_clear) struct ruleset ruleset = {};
	_cleanup_free_ char *words = NULL;
	bool changes;
	int r;

	if (!list->count)
		return log_error(EINVAL, "the request names nothing to grant");
	r = add_entries(plan, list, save, policy, &words);
	if (r < 0)
		return r;
	r = compile(control, policy, &ruleset);
	if (r < 0)
		return r;
	changes = changes_rules(&plan->ruleset, &ruleset);
	if (!changes && words) {
		/* What this run allows may still be new to the later ones. */
		r = explain_no_change(&ruleset, list, save);
		if (r < 0)
			return r;
	}
	r = save ? project_settings_add_grants(plan, list) : 0;
	if (r == -EALREADY && !changes)
		return log_error(r, "that is saved already");
	if (r < 0 && r != -EALREADY)
		return r;
	return changes ? put_in_force(control, &policy, &ruleset, words) : 0;
}

static bool is_same_entry(const struct entry *old, const struct widening_entry *entry,
                          const struct scope *scope)
{
	_cleanup_free_ char *had = NULL, *named = NULL, *cause = NULL;

	if (!startswith(old->origin.file, "--"))
		return false;
	if (entry->kind->slot == LIST_ALLOW || entry->value[0] == '@' || old->text[0] == '@')
		return streq(old->text, entry->value);
	if (pattern_check(entry->value, false, &cause) < 0)
		return false;
	had = pattern_expand(old->text, scope);
	named = pattern_expand(entry->value, scope);
	return had && named && streq(had, named);
}

/* Returns whether the policy had the entry from an option or a grant. */
static bool remove_entry(struct policy *policy, const struct widening_entry *entry,
                         const struct scope *scope)
{
	entries *list = &policy->lists[entry->kind->slot];
	size_t kept = 0, had = list->count;

	for_each(old, list)
		if (is_same_entry(old, entry, scope))
			free(old->text);
		else
			list->items[kept++] = *old;
	list->count = kept;
	return kept < had;
}

/* Returns whether a grant had given the setting this value. It goes back to that of the start. */
static bool reset_setting(struct policy *policy, const struct widening_entry *entry,
                          const struct policy *written)
{
	const struct entry *now = &policy->settings[entry->kind->slot],
			   *first = &written->settings[entry->kind->slot];
	const char *text = first->text ?: entry->kind->slot == SETTING_LISTEN ? "loopback" : "none";
	_cleanup_free_ char *error = NULL;

	return now->text && streq(now->text, entry->value) && !streq(text, entry->value) &&
	       policy_set(policy, entry->kind->slot, text, first->origin, &error) >= 0;
}

static int remove_entries(const struct plan *plan, const widening_entries *list,
                          const widening_entries *saved, struct policy *policy, char **words)
{
	for_each(entry, list) {
		_cleanup_free_ char *word = text_shell_word(entry->value);

		/* The rules of {npm} and its like are in force under their hosts' names. */
		if (!entry->kind->is_setting && entry->kind->slot == LIST_ALLOW &&
		    entry->value[0] == '{')
			return log_error(EINVAL,
			                 "name the registry's hosts; without an id, `cordon "
			                 "revoke` takes %s from later runs",
			                 word);
		if (entry->kind->is_setting ? reset_setting(policy, entry, &plan->written)
		                            : remove_entry(policy, entry, &plan->scope))
			append_option(words, "revoke ", entry);
		else if (!widening_entries_find(saved, entry->kind, entry->value))
			return log_error(ENOENT,
			                 "%s %s was not granted; what a policy file allows cannot "
			                 "be revoked",
			                 entry->kind->option, word);
	}
	return 0;
}

int grants_revoke(struct control_socket *control, const widening_entries *list)
{
	struct plan *plan = control->plan;
	_cleanup_(project_settings_clear) struct project_settings saved = {};
	_cleanup_(policy_freep) struct policy *policy = policy_derive(plan->policy);
	_cleanup_(ruleset_clear) struct ruleset ruleset = {};
	_cleanup_free_ char *words = NULL;
	int r = project_settings_apply_to(plan) ? project_settings_read(plan, &saved) : 0;

	if (r < 0)
		return r;
	r = remove_entries(plan, list, &saved.grants, policy, &words);
	if (r < 0)
		return r;
	if (words) {
		r = compile(control, policy, &ruleset);
		if (r < 0)
			return r;
		r = put_in_force(control, &policy, &ruleset, words);
		if (r < 0)
			return r;
	}
	r = saved.grants.count ? project_settings_remove_grants(plan, list) : 0;
	return r == -EALREADY ? 0 : r;
}
