// SPDX-License-Identifier: GPL-2.0-only
/*
 * git parses the file before and after. A key may be added, changed or removed if the table below
 * has it. All other keys must keep their values and their order.
 */

#include "run/checked/git_settings.h"

#include "base/file.h"
#include "host/git_program.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/pattern.h"
#include <fnmatch.h>

#define MAX_NOTES 1024

enum value_kind {
	VALUE_ANY,
	VALUE_FALSE,
	VALUE_STORAGE,  /* may also be a URI that names another directory */
	VALUE_URL,      /* a push to a local path runs that repository's hooks */
	VALUE_REMOTE,   /* git takes a name that is no remote's for a path */
	VALUE_UPDATE,   /* a command if it starts with "!" */
	VALUE_WORKTREE, /* a checkout writes there */
	VALUE_UNKNOWN,
};

/*
 * From git-config(1), as patterns for fnmatch(3), which a space separates. The first match counts.
 * git prints sections and names in lower case.
 */
static const struct {
	enum value_kind kind;
	const char *keys;
} harmless_keys[] = {
	{VALUE_URL, "remote.*.url remote.*.pushurl submodule.*.url"},
	{VALUE_REMOTE,
         "branch.*.remote branch.*.pushremote remote.pushdefault checkout.defaultremote"},
	{VALUE_UPDATE, "submodule.*.update"},
	{VALUE_WORKTREE, "core.worktree"},
	{VALUE_FALSE, "core.bare"},
	{VALUE_STORAGE, "extensions.refstorage"},
	{VALUE_UNKNOWN, "branch.*.mergeoptions"},
	{VALUE_ANY,
         /* Editors and forges keep notes of their own under a branch's name. */
         "branch.* user.* author.* committer.* advice.* color.* column.* feature.* index.* log.* "
         "pull.ff pull.rebase rerere.* rebase.auto* rebase.updaterefs rebase.abbreviatecommands "
         "push.default push.autosetupremote push.followtags push.useforceifincludes "
         "fetch.prune fetch.prunetags fetch.parallel fetch.writecommitgraph "
         "merge.ff merge.conflictstyle merge.log merge.renames merge.renamelimit merge.autostash "
         "diff.algorithm diff.context diff.renames diff.renamelimit diff.colormoved diff.noprefix "
         "diff.mnemonicprefix diff.submodule status.short status.branch status.showstash "
         "commit.gpgsign commit.verbose commit.cleanup tag.gpgsign tag.sort gpg.format "
         "blame.ignorerevsfile blame.markignoredlines init.defaultbranch gc.auto maintenance.auto "
         "core.repositoryformatversion core.filemode core.symlinks core.ignorecase core.autocrlf "
         "core.precomposeunicode core.eol core.safecrlf core.quotepath core.abbrev core.whitespace "
         "core.commentchar core.logallrefupdates core.sparsecheckout core.sparsecheckoutcone "
         "core.untrackedcache core.preloadindex core.longpaths core.compression http.postbuffer "
         "extensions.worktreeconfig extensions.objectformat extensions.relativeworktrees "
         "remote.*.fetch remote.*.tagopt remote.*.prune remote.*.promisor "
         "remote.*.partialclonefilter remote.*.followremotehead remote.*.gh-resolved "
         "submodule.active submodule.recurse submodule.*.active submodule.*.branch "
         "push.recursesubmodules fetch.recursesubmodules fetch.all pull.autostash merge.stat "
         "status.showuntrackedfiles status.submodulesummary diff.ignoresubmodules "
         "diff.indentheuristic "
         "stash.show* grep.linenumber grep.patterntype format.signoff format.subjectprefix "
         "apply.whitespace am.threeway submodule.fetchjobs submodule.*.ignore remote.*.prunetags "
         "submodule.*.shallow lfs.repositoryformatversion lfs.*.access lfs.*.locksverify"},
};

struct setting_line {
	const char *key, *value; /* a key alone has the value "true" */
	enum value_kind kind;
};

struct settings {
	char *text;
	VEC(struct setting_line) lines;
};

static void settings_clear(struct settings *settings)
{
	free(settings->text);
	free(settings->lines.items);
}

static enum value_kind kind_of(const char *key)
{
	for (size_t i = 0; i < ELEMENTS(harmless_keys); i++) {
		_cleanup_free_ char *patterns = xstrdup(harmless_keys[i].keys);

		for (char *rest = patterns, *pattern; (pattern = strsep(&rest, " "));)
			if (fnmatch(pattern, key, 0) == 0)
				return harmless_keys[i].kind;
	}
	return VALUE_UNKNOWN;
}

static int parse(const struct isolated_git *git, const struct contents *contents,
                 struct settings *out, char **reason)
{
	static const char *const arguments[] = {"config", "--list", "-z", "--no-includes",
	                                        "--file", "-",      NULL};
	size_t size;
	int r = contents->bytes ? isolated_git_run(git, arguments, contents->bytes, contents->size,
	                                           &out->text, &size)
	                        : 0;

	if (r == -EBADMSG)
		return fail(reason, EPERM, "git cannot parse it");
	if (r < 0 || !contents->bytes)
		return r;
	for (char *value = out->text, *next; value < out->text + size; value = next) {
		const char *key;

		next = value + strlen(value) + 1;
		key = strsep(&value, "\n");
		vec_push(&out->lines, {.key = key, .value = value ?: "true", .kind = kind_of(key)});
	}
	return 0;
}

static bool lines_equal(const struct setting_line *a, const struct setting_line *b)
{
	return streq(a->key, b->key) && streq(a->value, b->value);
}

static bool has_line(const struct settings *settings, const struct setting_line *wanted)
{
	for_each(line, &settings->lines)
		if (lines_equal(line, wanted))
			return true;
	return false;
}

static bool has_value(const struct settings *settings, enum value_kind kind, const char *value)
{
	for_each(line, &settings->lines)
		if (line->kind == kind && streq(line->value, value))
			return true;
	return false;
}

static const char *url_of(const struct settings *settings, const char *remote)
{
	_cleanup_free_ char *key = xformat("remote.%s.url", remote);
	const char *url = NULL;

	/* An empty value takes back those before it. */
	for_each(line, &settings->lines)
		if (streq(line->key, key))
			url = *line->value ? line->value : NULL;
	return url;
}

/* Whether the key is remote.NAME.KEY, and that remote has no URL. */
static bool lacks_url(const struct settings *settings, const char *key)
{
	const char *name = startswith(key, "remote."), *end = strrchr(key, '.');
	_cleanup_free_ char *remote = name && end >= name ? xstrndup(name, end - name) : NULL;

	return remote && !url_of(settings, remote);
}

/* Returns the next line from *at on whose key the table lacks, or NULL. */
static const struct setting_line *next_unknown(const struct settings *settings, size_t *at)
{
	while (*at < settings->lines.count)
		if (settings->lines.items[(*at)++].kind == VALUE_UNKNOWN)
			return &settings->lines.items[*at - 1];
	return NULL;
}

static int check_unknown_keys(const struct settings *before, const struct settings *after,
                              char **reason)
{
	for (size_t i = 0, j = 0;;) {
		const struct setting_line *old = next_unknown(before, &i),
					  *new = next_unknown(after, &j);

		if (!old && !new)
			return 0;
		if (!old || !new || !lines_equal(old, new))
			return fail(reason, EPERM,
			            "%s is not among the keys that are known to run no program",
			            !old || (new && !has_line(before, new)) ? new->key : old->key);
	}
}

struct link_search {
	const struct ruleset *ruleset;
	bool untrusted;
};

static bool note_untrusted_link(const char *link, void *context)
{
	struct link_search *search = context;

	search->untrusted |= !ruleset_trusts_link(link, (void *)search->ruleset);
	return true;
}

/* Whether the sandbox could put a hook or a configuration into a repository at this path. */
static bool can_plant_at(const struct settings_change *change, const char *path)
{
	static const char *const inside[] = {"/any", "/config", "/hooks/update", "/.git/config",
	                                     "/.git/hooks/update"};
	const struct ruleset *ruleset = &change->plan->ruleset;
	struct link_search links = {.ruleset = ruleset};
	_cleanup_free_ char *real = path_resolve(path, note_untrusted_link, &links);
	const struct backend_sandbox *sandbox = change->sandbox;

	for (size_t i = 0; i < ELEMENTS(inside); i++) {
		_cleanup_free_ char *file = xformat("%s%s", real, inside[i]);
		struct decision decision = decide_file(ruleset, file, true);
		const struct rule *rule = ruleset_rule(ruleset, decision.rule);

		if (decision.allowed && (!rule || rule->list != PATH_SCRATCH))
			return true;
	}
	/* In a scratch directory it can only if it has made, or can still make, some part of the
	 * path. */
	while (access(real, F_OK) < 0)
		replace(&real, path_parent(real));
	for_each(entry, &ruleset->policy->lists[PATH_SCRATCH]) {
		_cleanup_free_ char *top = plan_entry_path(change->plan, entry);

		if (top && path_within(real, top) &&
		    (streq(real, top) || sandbox->backend->has_created(sandbox, real) != 0))
			return true;
	}
	return links.untrusted;
}

static bool is_safe_path(const struct settings_change *change, const char *text)
{
	_cleanup_free_ char *path = path_absolute(change->repository->root, text);

	if (text[0] == '~' || !path_climbs_only_at_start(text) || can_plant_at(change, path))
		return false;
	/* git tries this name if nothing is at the other. */
	if (access(path, F_OK) == 0)
		return true;
	replace(&path, xformat("%s.git", path));
	return !can_plant_at(change, path);
}

static bool is_safe_url(const struct settings_change *change, const char *url)
{
	const char *rest = startswith(url, "file://"), *colon = strchr(url, ':');

	if (startswith(url, "https://") || startswith(url, "http://") || startswith(url, "git://"))
		return true;
	if (rest)
		return rest[0] == '/' && !strchr(rest, '%') && is_safe_path(change, rest);
	/* ssh may lead back to this host. */
	rest = startswith(url, "ssh://");
	if (rest)
		return rest[0] != '-' && strchr(rest, '/') &&
		       is_safe_path(change, strchr(rest, '/'));
	if (!colon || memchr(url, '/', colon - url))
		return *url && is_safe_path(change, url);
	/* NAME:: and NAME:// start the program git-remote-NAME. What is left is scp's HOST:PATH. */
	if (url[0] == '-' || strstr(url, "::") || strstr(url, "://"))
		return false;
	return colon[1] != '/' || is_safe_path(change, colon + 1);
}

/*
 * Whether a submodule's worktree lies among the project's own files. That of a repository from
 * before the run cannot move, as a relative core.hooksPath was locked where it was.
 */
static bool is_safe_worktree(const struct settings_change *change, const char *value)
{
	const struct repository *repository = change->repository;
	_cleanup_free_ char *directory = path_parent(change->path),
			    *path = path_absolute(directory, value);
	_cleanup_free_ char *real = path_resolve(path, NULL, NULL),
			    *file = xformat("%s/file", path);

	if (!path_climbs_only_at_start(value) || !streq(path, real))
		return false;
	if (streq(directory, repository->git) || streq(directory, repository->own))
		return streq(path, repository->root);
	return strstr(directory + strlen(repository->git), "/modules/") &&
	       !strcasestr(file, "/.git/") &&
	       decide_file(&change->plan->ruleset, file, true).allowed &&
	       !path_within(change->plan->scope.root, path);
}

static const char *value_fault(const struct settings_change *change, const struct settings *before,
                               const struct settings *after, const struct setting_line *line)
{
	const char *value = line->value;

	switch (line->kind) {
	case VALUE_FALSE:
		return streq(value, "false") ? NULL : "can only be false";
	case VALUE_STORAGE:
		return streq(value, "files") || streq(value, "reftable")
		               ? NULL
		               : "can only be files or reftable";
	case VALUE_UPDATE:
		return value[0] != '!' ? NULL : "would run a command";
	case VALUE_WORKTREE:
		return has_line(before, line) || is_safe_worktree(change, value)
		               ? NULL
		               : "is not a submodule's directory in the project";
	case VALUE_REMOTE:
		if (streq(value, ".") || url_of(after, value) ||
		    (strchr(value, ':') && is_safe_url(change, value)))
			return NULL;
		return "names no remote, so git would take it for a directory";
	case VALUE_URL:
		if (has_value(before, VALUE_URL, value) || is_safe_url(change, value))
			return NULL;
		return "leads to a program, or to a directory where the sandbox could put hooks";
	default:
		return NULL;
	}
}

static int check_values(const struct settings_change *change, const struct settings *before,
                        const struct settings *after, char **reason)
{
	for_each(line, &after->lines) {
		const char *fault;

		if (lacks_url(after, line->key) &&
		    !(has_line(before, line) && lacks_url(before, line->key)))
			return fail(reason, EPERM,
			            "%s is for a remote with no URL, whose name git would take for "
			            "a directory",
			            line->key);
		/* A line that names a remote must be checked again if that remote may have gone. */
		if (has_line(before, line) &&
		    (line->kind != VALUE_REMOTE || !url_of(before, line->value)))
			continue;
		fault = value_fault(change, before, after, line);
		if (fault)
			return fail(reason, EPERM, "%s %s", line->key, fault);
	}
	return 0;
}

/* Returns NAME for the key remote.NAME.url, or NULL. */
static char *remote_in(const char *key)
{
	const char *name = startswith(key, "remote.");

	return name && endswith(name, ".url") ? xstrndup(name, strlen(name) - strlen(".url"))
	                                      : NULL;
}

static char *new_name_of(const struct settings *before, const struct settings *after,
                         const char *remote)
{
	const char *url = url_of(before, remote);

	if (!url || url_of(after, remote))
		return NULL;
	for_each(line, &after->lines)
		if (streq(line->value, url) && !has_line(before, line))
			return remote_in(line->key);
	return NULL;
}

/*
 * `git remote rename` renames the section first, and then each key that names the remote. In
 * between those keys would name a directory. So they are changed here along with the section, to
 * the values that git is about to give them. Returns how many were.
 */
static int follow_renamed_remotes(const struct isolated_git *git, const struct settings *before,
                                  const struct settings *after, struct contents *contents)
{
	_cleanup_free_ char *copy = xformat("%s/copy", git->directory);
	int count = 0;

	for_each(line, &after->lines) {
		_cleanup_free_ char *name =
			line->kind == VALUE_REMOTE ? new_name_of(before, after, line->value) : NULL;
		char *bytes;
		int r;

		if (!name)
			continue;
		r = file_replace(copy, contents->bytes, contents->size);
		if (r < 0)
			return r;
		r = isolated_git_run(
			git,
			(const char *[]){"config", "--file", copy, "--", line->key, name, NULL}, "",
			0, NULL, NULL);
		if (r < 0)
			return r;
		r = file_read(copy, MAX_CHECKED_SIZE, &bytes, &contents->size);
		if (r < 0)
			return r;
		replace(&contents->bytes, bytes);
		count++;
	}
	return count;
}

static void add_note(strings *notes, char *text)
{
	if (notes->count < MAX_NOTES && !strings_have(notes, text))
		vec_push(notes, text);
	else
		free(text);
}

/* The user's next push would go elsewhere than they think. */
static void note_changed_remotes(const struct settings *before, const struct settings *after,
                                 strings *notes)
{
	for_each(line, &before->lines) {
		_cleanup_free_ char *name = remote_in(line->key),
				    *push = xformat("remote.%s.pushurl", name ?: "");

		if (!name)
			continue;
		if (!url_of(after, name))
			add_note(notes, xformat("removed the remote %s (%s), so git now takes that "
			                        "name for a directory",
			                        name, line->value));
		for_each(other, &after->lines)
			if ((streq(other->key, line->key) || streq(other->key, push)) &&
			    !has_line(before, other))
				add_note(notes, xformat("set %s to %s", other->key, other->value));
	}
	/* A remote that is back as it was needs no note. */
	for_each(line, &after->lines) {
		_cleanup_free_ char *name = remote_in(line->key);
		_cleanup_free_ char *note =
			xformat("removed the remote %s (%s),", name ?: "", line->value);

		strings_drop(notes, note);
	}
}

int git_settings_check(const struct settings_change *change, strings *notes, char **reason)
{
	_cleanup_(settings_clear) struct settings before = {}, after = {}, completed = {};
	_cleanup_(isolated_git_clear) struct isolated_git git = {};
	const struct settings *result = &after;
	int r = isolated_git_open(change->plan, NULL, &git);

	if (r < 0)
		return r;
	r = parse(&git, change->before, &before, reason);
	if (r < 0)
		return r;
	r = parse(&git, change->after, &after, reason);
	if (r < 0)
		return r;
	r = follow_renamed_remotes(&git, &before, &after, change->after);
	if (r > 0) {
		result = &completed;
		r = parse(&git, change->after, &completed, reason);
	}
	if (r < 0)
		return r;
	r = check_unknown_keys(&before, result, reason);
	if (r < 0)
		return r;
	r = check_values(change, &before, result, reason);
	if (r < 0)
		return r;
	note_changed_remotes(&before, result, notes);
	return 0;
}

int git_settings_check_keys(const struct plan *plan, const struct contents *contents, char **reason)
{
	_cleanup_(isolated_git_clear) struct isolated_git git = {};
	_cleanup_(settings_clear) struct settings settings = {};
	int r = isolated_git_open(plan, NULL, &git);

	if (r < 0)
		return r;
	r = parse(&git, contents, &settings, reason);
	if (r < 0)
		return r;
	for_each(line, &settings.lines)
		if (line->kind == VALUE_UPDATE && line->value[0] == '!')
			return fail(reason, EPERM, "%s would run a command", line->key);
	return check_unknown_keys(&(struct settings){}, &settings, reason);
}
