// SPDX-License-Identifier: GPL-2.0-only

#include "tools/learn/host_layout.h"

#include "base/file.h"
#include "policy/resolve/pattern.h"

/* A policy reads these whole, and never writes them whole. */
static const char *const system_directories[] = {
	"/usr",
	"/etc",
	"/proc",
	"/sys",
	"/bin",
	"/sbin",
	"/lib",
	"/lib64",
	"/usr/lib",
	"/usr/share",
	"/usr/local",
	"/usr/local/lib",
	"/usr/local/share",
};

static bool is_project_entry(const struct entry *entry)
{
	return entry->text[0] == '{';
}

static bool is_restricted(const struct host_layout *layout, const char *pattern)
{
	_cleanup_free_ char *path = pattern_unescape(pattern, strlen(pattern));

	return path_match_of(layout->run, path, layout->access).restriction;
}

static void find_sensitive(struct host_layout *layout, int list)
{
	for_each(entry, &layout->policy.lists[list]) {
		_cleanup_(strings_clear) strings aliases = {};

		if (!is_project_entry(entry) && !strstr(entry->text, CACHE_DIRECTORY))
			pattern_list_aliases(entry->text, layout->run->scope, &aliases);
		/*
		 * A credential's directory is not proposed even where a rule would still hide it.
		 */
		for_each(alias, &aliases)
			if (list == PATH_DENY || !is_restricted(layout, *alias))
				vec_push(&layout->sensitive, TAKE_PTR(*alias));
	}
}

/* Adds the credentials and start-up files that an environment variable has moved. */
static void find_relocated_sensitive(struct host_layout *layout)
{
	for_each(alias, &layout->known.resolved) {
		bool is_startup_file = alias->kind == PATH_PROTECT &&
		                       layout->access == ACCESS_WRITE &&
		                       !is_restricted(layout, alias->pattern);

		if (alias->relocated && (alias->kind == PATH_DENY || is_startup_file))
			vec_push(&layout->sensitive, xstrdup(alias->pattern));
	}
}

int host_layout_init(struct host_layout *layout, const struct ruleset *run, enum access access,
                     char **error)
{
	const struct scope *scope = run->scope;
	int r;

	*layout = (struct host_layout){.run = run, .access = access};
	r = policy_load(&layout->policy, "default", error);
	if (r < 0)
		return r;
	for (const struct unsafe_path *unsafe = startup_files; unsafe->entry; unsafe++)
		policy_append(&layout->policy, PATH_PROTECT, xstrdup(unsafe->entry),
		              (struct origin){.file = unsafe->what});

	find_sensitive(layout, PATH_DENY);
	for (size_t i = 0; shared_directories[i]; i++)
		pattern_list_aliases(shared_directories[i], scope, &layout->shared);
	if (access == ACCESS_WRITE) {
		find_sensitive(layout, PATH_PROTECT);
		for (size_t i = 0; i < ELEMENTS(system_directories); i++)
			pattern_list_aliases(system_directories[i], scope, &layout->shared);
	}
	pattern_list_aliases("~", scope, &layout->shared);
	if (!path_within(scope->home, scope->root))
		pattern_list_aliases("{root}", scope, &layout->root);
	r = ruleset_compile(&layout->policy, scope, NULL, &layout->known, error);
	if (r < 0)
		return r;
	find_relocated_sensitive(layout);
	return 0;
}

void host_layout_clear(struct host_layout *layout)
{
	ruleset_clear(&layout->known);
	policy_clear(&layout->policy);
	strings_clear(&layout->shared);
	strings_clear(&layout->sensitive);
	strings_clear(&layout->root);
}

const char *host_layout_refusal_reason(const struct host_layout *layout, const char *path)
{
	const struct rule *rule = ruleset_rule(
		&layout->known, path_match_of(&layout->known, path, layout->access).restriction);

	if (!rule)
		return NULL;
	if (rule->list == PATH_DENY || rule->list == PATH_HIDE)
		return "it is a credential";
	return "what is written there later runs outside the sandbox";
}

static size_t depth_of(const char *pattern)
{
	size_t depth = 0;

	for (; *pattern; pattern++)
		depth += *pattern == '/';
	return depth;
}

static bool is_among(const strings *directories, const char *pattern)
{
	for_each(directory, directories)
		if (depth_of(*directory) == depth_of(pattern) &&
		    pattern_overlaps(*directory, pattern))
			return true;
	return false;
}

static bool covers_any(const strings *patterns, const char *pattern)
{
	for_each(each, patterns)
		if (pattern_covers(pattern, *each))
			return true;
	return false;
}

bool host_layout_is_project(const struct host_layout *layout, const char *pattern)
{
	return is_among(&layout->root, pattern) && !is_among(&layout->shared, pattern) &&
	       !covers_any(&layout->shared, pattern);
}

bool host_layout_is_too_wide(const struct host_layout *layout, const char *pattern)
{
	return is_among(&layout->shared, pattern) || covers_any(&layout->shared, pattern) ||
	       covers_any(&layout->root, pattern);
}

bool host_layout_has_sensitive(const struct host_layout *layout, const char *pattern)
{
	for_each(sensitive, &layout->sensitive)
		if (pattern_overlaps(*sensitive, pattern) &&
		    (depth_of(pattern) <= depth_of(*sensitive) || strpbrk(pattern, "*?")))
			return true;
	return false;
}

bool host_layout_may_list(const struct host_layout *layout, const char *pattern)
{
	static const char *const private[] = {"~", "/home", "/root"};
	_cleanup_(strings_clear) strings homes = {};

	for (size_t i = 0; i < ELEMENTS(private); i++)
		pattern_list_aliases(private[i], layout -> run -> scope, &homes);
	for_each(home, &homes)
		if (pattern_overlaps(*home, pattern))
			return false;
	return layout->access == ACCESS_READ;
}

bool host_layout_is_program_directory(const struct host_layout *layout, const char *pattern)
{
	static const char *const programs[] = {"/var/lib", "/var/cache", "/var/log"};
	_cleanup_free_ char *parent = path_parent(pattern);
	_cleanup_free_ char *entry = pattern_abbreviate(pattern, layout->run->scope);

	for (size_t i = 0; i < ELEMENTS(programs); i++)
		if (streq(parent, programs[i]))
			return true;
	for (size_t i = 0; i < ELEMENTS(system_directories); i++)
		if (streq(pattern, system_directories[i]))
			return true;
	if (layout->access == ACCESS_READ && streq(parent, "/opt"))
		return true;
	return startswith(entry, "~/.") || host_layout_is_project(layout, parent);
}

void host_layout_add_restrictions(const struct host_layout *layout, const char *pattern,
                                  struct draft *draft)
{
	bool writing = layout->access == ACCESS_WRITE;

	for (int list = writing ? PATH_READONLY : PATH_DENY; list <= PATH_DENY; list++) {
		for_each(entry, &layout->policy.lists[list]) {
			_cleanup_free_ char *restriction =
				pattern_expand(entry->text, layout->run->scope);

			/*
			 * For a write grant, only lock the path: the run may have read it unlogged.
			 */
			if (restriction && is_project_entry(entry) &&
			    (pattern_covers(pattern, restriction) ||
			     pattern_overlaps(pattern, restriction)) &&
			    !is_restricted(layout, restriction))
				lines_add(&draft->lists[writing ? list_as_written(PATH_READONLY,
				                                                  entry)
				                                : PATH_DENY],
				          entry->text, "as in the default policy");
		}
	}
}
