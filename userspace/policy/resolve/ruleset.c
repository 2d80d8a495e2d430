// SPDX-License-Identifier: GPL-2.0-only

#include "policy/resolve/ruleset.h"

#include "policy/resolve/network.h"
#include "policy/resolve/paths.h"

static const char *const builtin_rule_names[RULE_FIRST] = {
	[BUILTIN_UNLISTED] = "unlisted",
	[BUILTIN_NO_PATH] = "unplaced",
	[BUILTIN_KERNEL_FILES] = "kernel-files",
	[BUILTIN_DEVICE] = "device",
	[BUILTIN_STREAM] = "stream",
	[BUILTIN_LINK] = "symlink",
	[BUILTIN_MOVE] = "move",
	[BUILTIN_MOUNT] = "mount",
	[BUILTIN_SOCKET] = "socket",
	[BUILTIN_LISTEN] = "listen",
	[BUILTIN_OUTSIDE] = "outside",
	[BUILTIN_KERNEL] = "kernel",
	[BUILTIN_TERMINAL] = "terminal",
	[BUILTIN_QUOTA] = "quota",
	[BUILTIN_OWN] = "own",
	[BUILTIN_DISK] = "disk",
	[BUILTIN_ADDRESS] = "address",
	[BUILTIN_PROXY] = "proxy",
	[BUILTIN_ROOT] = "root",
	[BUILTIN_EPHEMERAL] = "ephemeral",
	[BUILTIN_LIMIT] = "limit",
	[BUILTIN_ATTACHED] = "attached",
};

static bool is_copy_of(const struct entry *copy, const struct entry *entry)
{
	return copy->origin.file == entry->origin.file && streq(copy->text, entry->text);
}

/*
 * A derived policy has either gained entries at the end, or lost some. Returns for each entry of
 * `before` its copy in `after`, or NULL. *ret_count is the number of copies.
 */
static const struct entry **find_copies(const entries *before, const entries *after,
                                        size_t *ret_count)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): they are pointers */
	const struct entry **copies = xcalloc(before->count + 1, sizeof(*copies));
	size_t count = 0;

	for (size_t i = 0; i < before->count && count < after->count; i++)
		if (is_copy_of(&after->items[count], &before->items[i]))
			copies[i] = &after->items[count++];
	*ret_count = count;
	return copies;
}

static void inherit_resolved_patterns(struct ruleset *ruleset, const struct ruleset *earlier)
{
	const entries *before = earlier->policy->lists;
	const struct entry **copies[PATH_KINDS];

	for (int kind = 0; kind < PATH_KINDS; kind++)
		copies[kind] = find_copies(&before[kind], &ruleset->policy->lists[kind],
		                           &ruleset->resolved_entries[kind]);
	for_each(each, &earlier->resolved) {
		struct resolved_pattern resolved = *each;

		/* The entry of a built-in rule may be in no list. */
		for (int kind = 0; kind < PATH_KINDS; kind++) {
			size_t index = ((uintptr_t)each->entry - (uintptr_t)before[kind].items) /
			               sizeof(struct entry);

			if (index < before[kind].count)
				resolved.entry = copies[kind][index];
		}
		if (!resolved.entry)
			continue;
		resolved.pattern = xstrdup(each->pattern);
		vec_push(&ruleset->resolved, resolved);
	}
	for (int kind = 0; kind < PATH_KINDS; kind++)
		free(copies[kind]);
}

int ruleset_build(const struct ruleset_source *source, struct ruleset *ret, char **error)
{
	struct ruleset ruleset = {
		.policy = source->policy, .scope = source->scope, .base = source->rule_base};
	int r;

	assert(!source->earlier || source->policy->derived);
	if (source->earlier)
		inherit_resolved_patterns(&ruleset, source->earlier);
	r = ruleset_compile_paths(&ruleset, error);
	if (r >= 0 && source->facts)
		r = ruleset_compile_network(&ruleset, source->facts, error);
	if (r < 0)
		ruleset_clear(&ruleset);
	else
		*ret = ruleset;
	return r;
}

int ruleset_compile(const struct policy *policy, const struct scope *scope,
                    const struct network_facts *facts, struct ruleset *ret, char **error)
{
	struct ruleset_source source = {.policy = policy, .scope = scope, .facts = facts};

	return ruleset_build(&source, ret, error);
}

void ruleset_clear(struct ruleset *ruleset)
{
	resolved_patterns_clear(&ruleset->resolved);
	free(ruleset->tables.rows);
	free(ruleset->writable.rows);
	free(ruleset->rules.items);
	names_clear(&ruleset->names);
	*ruleset = (struct ruleset){};
}

uint32_t ruleset_add_rule(struct ruleset *ruleset, const struct entry *entry, int list)
{
	vec_push(&ruleset->rules, {.entry = entry, .list = list});
	return ruleset_first_rule(ruleset) + ruleset->rules.count - 1;
}

const struct rule *ruleset_rule(const struct ruleset *ruleset, uint32_t rule)
{
	uint32_t index = rule - ruleset_first_rule(ruleset);

	return index < ruleset->rules.count ? &ruleset->rules.items[index] : NULL;
}

char *builtin_rule_name(uint32_t rule)
{
	return rule < RULE_FIRST && builtin_rule_names[rule]
	               ? xformat("builtin:%s", builtin_rule_names[rule])
	               : NULL;
}

char *ruleset_rule_name(const struct ruleset *ruleset, uint32_t rule)
{
	const struct rule *found = ruleset_rule(ruleset, rule);

	return found ? origin_format(&found->entry->origin) : builtin_rule_name(rule);
}

bool tables_walk(const struct tables *tables, const char *path, bool directory, struct cursor *ret)
{
	const uint32_t *root = tables->layout.root;

	if (!cursor_start(ret, tables, root[AUTOMATON_ROOTED], root[AUTOMATON_ANY_DEPTH]))
		return false;
	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");

		if (length >= NAME_SIZE)
			return false;
		*(char *)mempcpy(ret->name, path, length) = 0;
		path += length;
		if (!cursor_enter(ret, tables, *path || directory))
			return false;
	}
	return true;
}

uint32_t ruleset_credential_rule(const struct ruleset *ruleset, const struct credential *credential)
{
	for_each(name, &ruleset->names.rules)
		if (name->has_credential && ruleset_rule(ruleset, name->rule)->entry ==
		                                    credential->fields[FIELD_NAME].items)
			return name->rule;
	return BUILTIN_PROXY;
}

void resolved_patterns_clear(resolved_patterns *list)
{
	for_each(resolved, list)
		free(resolved->pattern);
	free(list->items);
}
