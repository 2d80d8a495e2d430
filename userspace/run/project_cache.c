// SPDX-License-Identifier: GPL-2.0-only
/*
 * Some tools keep their settings among their caches, and some keep large downloads there. Symbolic
 * links carry both into the project's cache. They grant nothing, as the rules apply to where a link
 * leads. An earlier sandbox wrote the cache, so no link in it is followed here.
 */

#include "run/project_cache.h"

#include "base/file.h"
#include "host/run_detached.h"
#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#define MAX_LINKED_DOWNLOADS 1024 /* in each directory */

/* Directories in the host's ~/.cache, each entry of which is a browser or a model. */
static const char *const download_directories[] = {
	"ms-playwright",         "Cypress", "huggingface/hub",
	"torch/hub/checkpoints", "whisper", "llama.cpp",
};

static const char *const gradle_settings[] = {"gradle.properties", "init.gradle", "init.gradle.kts",
                                              "init.d"};

/* Opens a directory beneath the cache, and makes it and its parents if they are missing. */
static int open_in_cache(int cache, const char *path)
{
	_cleanup_free_ char *copy = xstrdup(path);
	_cleanup_close_ int directory = -EBADF;
	char *rest = copy;

	for (const char *name; (name = strsep(&rest, "/"));) {
		int parent = directory < 0 ? cache : directory, child;

		mkdirat(parent, name, 0700);
		child = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (child < 0)
			return last_error();
		closep(&directory);
		directory = child;
	}
	return TAKE_FD(directory);
}

/* Mostly the link is there already. If it cannot be made, the tool has its defaults. */
static void link_setting(int cache, const char *tool, const char *from, const char *name)
{
	_cleanup_free_ char *target = path_absolute(from, name);
	_cleanup_close_ int directory =
		access(target, R_OK) < 0 ? -ENOENT : open_in_cache(cache, tool);

	if (directory >= 0 && symlinkat(target, directory, name) < 0)
		return;
}

static void link_settings(const struct scope *scope, int cache)
{
	_cleanup_free_ char *cargo = path_absolute(scope->home, getenv("CARGO_HOME") ?: ".cargo");
	_cleanup_free_ char *gradle =
		path_absolute(scope->home, getenv("GRADLE_USER_HOME") ?: ".gradle");
	_cleanup_free_ char *above_cargo = path_parent(cargo);

	/* In the home, cargo finds its settings by climbing from the project. */
	if (!endswith(cargo, "/.cargo") || !path_within(scope->root, above_cargo))
		link_setting(cache, "cargo", cargo, "config.toml");
	for (size_t i = 0; i < ELEMENTS(gradle_settings) && access(gradle, F_OK) == 0; i++)
		link_setting(cache, "gradle", gradle, gradle_settings[i]);
}

/* A link to what the host has removed would keep the tool from downloading that again. */
static void remove_dangling_links(int directory, const char *from)
{
	_cleanup_close_ int copy = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = copy < 0 ? NULL : fdopendir(copy);

	if (listing)
		TAKE_FD(copy);
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		_cleanup_free_ char *expected = path_absolute(from, entry->d_name);
		char target[PATH_MAX] = "";

		if (readlinkat(directory, entry->d_name, target, sizeof(target) - 1) > 0 &&
		    streq(target, expected) && access(expected, F_OK) < 0)
			unlinkat(directory, entry->d_name, 0);
	}
}

/* Each entry gets a link of its own, so that the tool can still add others beside them. */
static void link_downloads(int cache, const char *host_cache, const char *path)
{
	_cleanup_free_ char *from = path_absolute(host_cache, path);
	_cleanup_(closedirp) DIR *listing = opendir(from);
	_cleanup_close_ int directory =
		listing ? open_in_cache(cache, path)
			: file_openat2(cache, path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	const struct dirent *entry;

	if (directory < 0)
		return;
	remove_dangling_links(directory, from);
	for (int i = 0; listing && i < MAX_LINKED_DOWNLOADS && (entry = readdir(listing)); i++) {
		_cleanup_free_ char *target = path_absolute(from, entry->d_name);

		/* The tools write their locks and records under such names. */
		if (strchr("._", entry->d_name[0]) || endswith(entry->d_name, ".txt"))
			continue;
		if (symlinkat(target, directory, entry->d_name) < 0 && errno != EEXIST)
			return;
	}
}

static int make_cache(void *context)
{
	const struct scope *scope = context;
	_cleanup_free_ char *host_cache =
		path_absolute(scope->home, getenv("XDG_CACHE_HOME") ?: ".cache");
	_cleanup_close_ int cache = -EBADF;
	int r;

	/* A system user's home may not exist, and is not cordon's to make. */
	if (access(scope->home, F_OK) < 0)
		return last_error();
	r = directories_make(scope->cache);
	if (r < 0)
		return r;
	cache = open(scope->cache, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (cache < 0)
		return last_error();
	link_settings(scope, cache);
	/* Inside another sandbox of this project, the caller's cache is this one. */
	for (size_t i = 0; i < ELEMENTS(download_directories) && !streq(host_cache, scope->cache);
	     i++)
		link_downloads(cache, host_cache, download_directories[i]);
	return 0;
}

const char *project_cache_prepare(const struct plan *plan)
{
	const char *cache = plan->scope.cache;
	void *scope = (void *)&plan->scope;
	int r;

	if (!cache || !policy_find_anchor(plan->policy, PATH_WRITE, ANCHOR_CACHE))
		return NULL;
	/* An ephemeral run uses a cache that is there, and leaves none behind. */
	if (plan->policy->ephemeral && access(cache, F_OK) < 0)
		return NULL;
	r = plan->user.uid == geteuid() ? make_cache(scope)
	                                : run_detached(&plan->user, make_cache, scope, NULL);
	return r < 0 ? NULL : cache;
}
