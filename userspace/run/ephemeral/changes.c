// SPDX-License-Identifier: GPL-2.0-only
/* Walks those directories of the project that the upper layers have, and compares their entries. */

#include "run/ephemeral/changes.h"

#include "base/file.h"
#include "host/git_locks.h"
#include "policy/resolve/folding.h"
#include "run/ephemeral/commits.h"
#include "run/ephemeral/gitignore.h"
#include "run/ephemeral/next_index.h"
#include "run/ephemeral/transaction.h"

#define MAX_IGNORE_FILE (1 << 20)

struct scan {
	struct changes *changes;
	ignore_rules ignore;
	strings tracked; /* sorted */
	strings locked;  /* the hooks and configuration of the host's repositories in the project */
};

/* What holds for a directory holds for all beneath it. */
struct place {
	unsigned depth;
	bool ignored;
	bool moved; /* the host has put another directory at its path */
};

static void scan_clear(struct scan *scan)
{
	ignore_rules_truncate(&scan->ignore, 0);
	strings_clear(&scan->tracked);
	strings_clear(&scan->locked);
}

unsigned git_mode(const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return S_IFREG | (status->st_mode & S_IXUSR ? 0755 : 0644);
	return S_ISLNK(status->st_mode) ? S_IFLNK : 0;
}

const char *changes_name(const struct changes *changes, const char *path)
{
	const char *rest = path_within(path, changes->plan->scope.root);

	return !rest ? path : *rest ? rest + 1 : ".";
}

void changes_omit(struct changes *changes, const char *name, enum omission_reason reason)
{
	vec_push(&changes->omissions,
	         {.name = xstrdup(name[0] == '/' ? changes_name(changes, name) : name),
	          .reason = reason});
}

static void omit_unreadable(struct changes *changes, const char *path, int error)
{
	_cleanup_free_ char *name =
		xformat("%s (%s)", changes_name(changes, path), strerror(-error));

	changes_omit(changes, name, OMITTED_UNREADABLE);
}

/* Whether the path is selected, or with `or_above` leads to one that is. */
static bool is_selected(const struct changes *changes, const char *path, bool or_above)
{
	for_each(selected, &changes->selected)
		if (path_within(path, *selected) || (or_above && path_within(*selected, path)))
			return true;
	return !changes->selected.count;
}

/* A path that the user has named counts even if git ignores it. */
static bool is_named(const struct changes *changes, const char *path, bool or_above)
{
	for_each(selected, &changes->selected)
		if (streq(*selected, path) || (or_above && path_within(*selected, path)))
			return true;
	return false;
}

static bool tracks_beneath(const struct scan *scan, const char *name)
{
	_cleanup_free_ char *prefix = xformat("%s/", name);
	size_t at = names_search(&scan->tracked, prefix);

	return at < scan->tracked.count && startswith(scan->tracked.items[at], prefix);
}

bool change_is_allowed(const struct changes *changes, const struct change *change)
{
	enum access access = S_ISLNK(change->sandbox.st_mode) ? ACCESS_SYMLINK : ACCESS_WRITE;
	struct path_result result = {};

	if (!path_result_add_folded(&result, &changes->plan->ruleset.tables, change->path, false,
	                            access))
		return false;
	if (result.only_hidden && !change->host.st_mode)
		result.restriction = RULE_NONE;
	return !path_result_refusal(&result, access);
}

/* The policy locks what the project's repository runs. This finds the same for one inside it. */
static int lock_nested_repository(struct scan *scan, const char *path)
{
	const struct plan *plan = scan->changes->plan;
	_cleanup_(scope_clear) struct scope nested = {};
	int r = scope_find(path, plan->user.home, plan->user.uid, &nested);

	return r < 0 ? r : git_locks_list(plan, &nested, &scan->locked);
}

/* A file or a link above a locked path would decide what is found there. */
static bool is_locked(const struct scan *scan, const char *path)
{
	for_each(locked, &scan->locked)
		if (path_within(path, *locked) || path_within(*locked, path))
			return true;
	return false;
}

/* A file system may ignore case, and Windows' drop final dots and spaces or use a short name. */
static bool is_reserved_name(const char *name)
{
	return (!strncasecmp(name, ".git", 4) && !name[4 + strspn(name + 4, ". ")]) ||
	       !strcasecmp(name, "git~1") || !strcasecmp(name, STAGING_DIRECTORY);
}

static bool either_side_has(const struct changes *changes, const char *directory, const char *name)
{
	_cleanup_free_ char *path = path_join(directory, name);

	return layer_has(changes->overlays, LAYER_SANDBOX, path) ||
	       layer_has(changes->overlays, LAYER_HOST, path);
}

/* git takes such a directory for a repository whatever its name is, and obeys the config there. */
static bool is_git_directory(const struct changes *changes, const char *path)
{
	return either_side_has(changes, path, "HEAD") &&
	       (either_side_has(changes, path, "commondir") ||
	        (either_side_has(changes, path, "objects") &&
	         either_side_has(changes, path, "refs")));
}

/* Returns 1 or 0. */
static int have_same_contents(const struct changes *changes, const struct change *change)
{
	_cleanup_free_ char *old = NULL, *new = NULL;
	size_t old_size, new_size;
	int r;

	if (change->host.st_size != change->sandbox.st_size)
		return 0;
	r = layer_read(changes->overlays, LAYER_HOST, change->path, MAX_FILE_SIZE, &old, &old_size);
	if (r < 0)
		return r;
	r = layer_read(changes->overlays, LAYER_SANDBOX, change->path, MAX_FILE_SIZE, &new,
	               &new_size);
	if (r < 0)
		return r;
	return old_size == new_size && !memcmp(old, new, old_size);
}

static int compare_file(struct scan *scan, struct change change, struct place place)
{
	struct changes *changes = scan->changes;
	unsigned old = git_mode(&change.host), new = git_mode(&change.sandbox);
	const char *name = changes_name(changes, change.path);
	int r;

	if (!is_selected(changes, change.path, false))
		return 0;
	if (change.sandbox.st_mode && !new && !S_ISDIR(change.sandbox.st_mode))
		changes_omit(changes, change.path, OMITTED_SPECIAL);
	if ((!old && !new) ||
	    !baseline_sandbox_has_changed(&changes->baseline, change.path, &change.sandbox))
		return 0;
	if ((place.ignored || ignore_rules_match(&scan->ignore, name, false)) &&
	    !names_have(&scan->tracked, name) && !is_named(changes, change.path, false)) {
		changes_omit(changes, change.path, OMITTED_IGNORED);
		return 0;
	}
	if (change.sandbox.st_size > MAX_FILE_SIZE)
		return -EFBIG;
	r = old == new ? have_same_contents(changes, &change) : 0;
	if (r)
		return r;
	if (!change_is_allowed(changes, &change) || is_locked(scan, change.path)) {
		changes_omit(changes, change.path, OMITTED_LOCKED);
		return 0;
	}
	/* A directory's own times say nothing of the files in it, which are compared one by one. */
	change.conflict =
		!S_ISDIR(change.host.st_mode) &&
		(baseline_host_has_changed(&changes->baseline, change.path, &change.host) ||
	         (old && place.moved && !baseline_has(&changes->baseline, change.path)));
	change.path = xstrdup(change.path);
	vec_push(&changes->files, change);
	return 0;
}

static void add_ignore_file(struct scan *scan, const char *path, size_t skip)
{
	_cleanup_free_ char *text = NULL;
	struct stat status;

	if (layer_stat(scan->changes->overlays, LAYER_SANDBOX, path, &status) >= 0 &&
	    S_ISREG(status.st_mode) &&
	    layer_read(scan->changes->overlays, LAYER_SANDBOX, path, MAX_IGNORE_FILE, &text,
	               NULL) >= 0)
		ignore_rules_add(&scan->ignore, text, skip);
}

/* An overlay may start deeper in the project, beneath directories that have no upper layer. */
static int list_entries(const struct changes *changes, const char *path, strings *out)
{
	for_each(overlay, &changes->overlays->list) {
		const char *rest = path_within(overlay->path, path);

		if (rest && *rest)
			vec_push(out, xstrndup(rest + 1, strcspn(rest + 1, "/")));
	}
	return baseline_list_touched(&changes->baseline, path, out);
}

static int compare_entry(struct scan *scan, char *path, struct place place);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_TREE_DEPTH
static int compare_entries(struct scan *scan, const char *path, struct place place)
{
	_cleanup_free_ char *ignore_file = path_join(path, ".gitignore"),
			    *git = path_join(path, ".git");
	_cleanup_(strings_clear) strings names = {};
	struct changes *changes = scan->changes;
	size_t outer_rules = scan->ignore.count;
	int r = list_entries(changes, path, &names);

	if (r < 0)
		return r;
	if ((place.depth || !changes->own_git) && names.count && is_git_directory(changes, path)) {
		changes_omit(changes, path, OMITTED_REPOSITORY);
		return 0;
	}
	r = place.depth && layer_has(changes->overlays, LAYER_HOST, git)
	            ? lock_nested_repository(scan, path)
	            : 0;
	if (r < 0)
		return r;
	add_ignore_file(scan, ignore_file,
	                place.depth ? strlen(changes_name(changes, path)) + 1 : 0);
	place.depth++;
	for_each(name, &names) {
		_cleanup_free_ char *entry = path_join(path, *name);

		if (!is_selected(changes, entry, true) ||
		    streq(entry, changes->plan->scope.git ?: ""))
			continue;
		if (is_reserved_name(*name)) {
			changes_omit(changes, entry, OMITTED_REPOSITORY);
			continue;
		}
		r = place.depth > MAX_TREE_DEPTH ? -ELOOP : compare_entry(scan, entry, place);
		if (r < 0)
			omit_unreadable(changes, entry, r);
	}
	ignore_rules_truncate(&scan->ignore, outer_rules);
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int compare_directory(struct scan *scan, const struct change *change, struct place place)
{
	struct changes *changes = scan->changes;
	const char *name = changes_name(changes, change->path);
	const struct stat *host = &change->host;
	size_t found = changes->files.count + changes->omissions.count;
	int r;

	place.ignored = (place.ignored || ignore_rules_match(&scan->ignore, name, true)) &&
	                !is_named(changes, change->path, false);
	if (place.ignored && !tracks_beneath(scan, name) &&
	    !is_named(changes, change->path, true)) {
		changes_omit(changes, change->path, OMITTED_IGNORED);
		return 0;
	}
	/* A rename sets a directory's ctime alone, and leaves its files' as they were. */
	place.moved |= S_ISDIR(host->st_mode) &&
	               baseline_is_later(&changes->baseline, host->st_ctim) &&
	               !baseline_is_later(&changes->baseline, host->st_mtim);
	r = compare_entries(scan, change->path, place);
	if (r < 0 || !is_selected(changes, change->path, false))
		return r;
	if (!S_ISDIR(change->sandbox.st_mode) && change_is_allowed(changes, change))
		vec_push(&changes->removed_directories, xstrdup(change->path));
	if (!host->st_mode && found == changes->files.count + changes->omissions.count &&
	    !baseline_has(&changes->baseline, change->path))
		changes_omit(changes, change->path, OMITTED_SPECIAL);
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int compare_entry(struct scan *scan, char *path, struct place place)
{
	const struct overlays *overlays = scan->changes->overlays;
	struct change change = {.path = path};
	int r = layer_stat(overlays, LAYER_HOST, path, &change.host);

	if (r < 0)
		return r;
	r = layer_stat(overlays, LAYER_SANDBOX, path, &change.sandbox);
	if (r < 0)
		return r;
	r = S_ISDIR(change.host.st_mode) ? compare_directory(scan, &change, place) : 0;
	if (r < 0)
		return r;
	r = compare_file(scan, change, place);
	if (r < 0)
		return r;
	return S_ISDIR(change.sandbox.st_mode) && !S_ISDIR(change.host.st_mode)
	               ? compare_directory(scan, &change, place)
	               : 0;
}

/* Names the changes beside the project. Those in TMPDIR and the project's cache are meant to go. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the project lies
static void omit_outside(struct changes *changes, const char *path, bool is_top)
{
	const struct scope *scope = &changes->plan->scope;
	const char *const covered[] = {scope->root, scope->git, scope->cache};
	_cleanup_(strings_clear) strings names = {};
	bool leads_on = is_top;

	for (size_t i = 0; i < ELEMENTS(covered); i++) {
		if ((covered[i] && path_within(path, covered[i])) ||
		    startswith(path, TMPDIR_PREFIX))
			return;
		leads_on |= covered[i] && path_within(covered[i], path);
	}
	if (!leads_on) {
		changes_omit(changes, path, OMITTED_OUTSIDE);
		return;
	}
	layer_list(changes->overlays, LAYER_UPPER, path, &names);
	for_each(name, &names) {
		_cleanup_free_ char *entry = path_join(path, *name);

		omit_outside(changes, entry, false);
	}
}

static int add_outer_ignore_files(struct scan *scan)
{
	const struct changes *changes = scan->changes;
	_cleanup_free_ char *path = NULL, *text = NULL;
	int r = private_git_read(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("config", "-z", "--path", "core.excludesFile"),
	                           .with_user_config = true, .may_say_no = true},
		&path, NULL);

	if (r == -ENODATA && getenv("XDG_CONFIG_HOME"))
		path = path_join(getenv("XDG_CONFIG_HOME"), "git/ignore");
	else if (r == -ENODATA)
		path = path_join(changes->plan->scope.home, ".config/git/ignore");
	else if (r < 0)
		return r;
	if (file_read(path, MAX_IGNORE_FILE, &text, NULL) >= 0)
		ignore_rules_add(&scan->ignore, text, 0);
	replace(&path, path_join(changes->plan->scope.git, "info/exclude"));
	add_ignore_file(scan, path, 0);
	return 0;
}

static bool parent_has_changed(const struct changes *changes, const char *path)
{
	_cleanup_free_ char *parent = path_parent(path);
	struct stat status;

	while (lstat(parent, &status) < 0 && !streq(parent, "/"))
		replace(&parent, path_parent(parent));
	return baseline_is_later(&changes->baseline, status.st_ctim);
}

/* A file that seems new may be one that the host has removed. git's first index tells them apart.
 */
static int find_removed_by_host(struct changes *changes)
{
	_cleanup_(strings_clear) strings tracked = {};
	bool listed = false;

	for_each(change, &changes->files) {
		int r;

		if (change->host.st_mode || baseline_has(&changes->baseline, change->path) ||
		    !parent_has_changed(changes, change->path))
			continue;
		r = TAKE_AS(listed, true) ? 0 : index_list_tracked(changes, true, &tracked);
		if (r < 0)
			return r;
		change->conflict = names_have(&tracked, changes_name(changes, change->path));
	}
	return 0;
}

static int read_repository(struct scan *scan)
{
	int r = commits_find(scan->changes);

	if (r < 0)
		return r;
	r = index_list_tracked(scan->changes, false, &scan->tracked);
	if (r < 0)
		return r;
	/* What a commit has removed goes from the host too, even if a pattern ignores it. */
	for_each(name, &scan->changes->untracked)
		vec_push(&scan->tracked, xstrdup(*name));
	names_sort(&scan->tracked);
	return add_outer_ignore_files(scan);
}

int changes_find(struct changes *changes)
{
	_cleanup_(scan_clear) struct scan scan = {.changes = changes};
	const struct scope *scope = &changes->plan->scope;
	int r;

	/* Without git, the files can still be saved. Those that it tracks may count as ignored. */
	if (scope->git && read_repository(&scan) < 0) {
		changes_omit(changes, scope->git, OMITTED_UNREADABLE);
		changes->git_has_failed = true;
	}
	r = compare_entries(&scan, scope->root, (struct place){});
	if (r < 0)
		return log_error(r, "cannot list %s: %m", scope->root);
	for_each(overlay, &changes->overlays->list)
		if (overlay->kind != OVERLAY_SCRATCH && !changes->selected.count)
			omit_outside(changes, overlay->path, true);
	return scope->git && !changes->git_has_failed ? find_removed_by_host(changes) : 0;
}

void changes_clear(struct changes *changes)
{
	for_each(change, &changes->files)
		free(change->path);
	for_each(omission, &changes->omissions)
		free(omission->name);
	for_each(ref, &changes->refs)
		ref_change_clear(ref);
	free(changes->files.items);
	free(changes->omissions.items);
	free(changes->refs.items);
	strings_clear(&changes->selected);
	strings_clear(&changes->removed_directories);
	strings_clear(&changes->commits);
	strings_clear(&changes->skipped);
	strings_clear(&changes->untracked);
	baseline_clear(&changes->baseline);
	private_git_clear(&changes->git);
	free(changes->own_git);
	free(changes->revisions);
	free(changes->old_head);
	free(changes->new_head);
}
