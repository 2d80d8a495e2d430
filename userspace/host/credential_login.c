// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * A sandbox has no mounts of its own, so the copy cannot take the real file's place. Instead the
 * program is told by a variable to look in another directory. If that variable moves all of the
 * program's state, the directory also gets a link to each of the real file's neighbours, and the
 * policy's rules hold through those.
 *
 * What the program adds beside the links should outlast the run, so such a directory lies in the
 * project's cache. Sandboxes can write there, even now. So cordon works in it as the user and
 * follows no link, and it removes whatever they have put at a name that they may not write in the
 * real directory.
 */

#include "host/credential_login.h"

#include "base/file.h"
#include "host/credentials.h"
#include "host/run_as_user.h"
#include "policy/resolve/decide.h"
#include <dirent.h>
#include <jansson.h>
#include <sys/file.h>
#include <sys/stat.h>

#define COPIES_DIRECTORY "logins"

/* Returns the object that holds a member, or NULL. *member is left as the member's own key. */
static json_t *find_parent(json_t *object, const char **member)
{
	for (const char *dot; (dot = strchr(*member, '.')); *member = dot + 1) {
		_cleanup_free_ char *key = xstrndup(*member, dot - *member);

		object = json_object_get(object, key);
	}
	return json_is_object(object) ? object : NULL;
}

/* `member` may be NULL, here and in set_member(). */
static const char *get_member(json_t *root, const char *member)
{
	json_t *parent = member ? find_parent(root, &member) : NULL;
	const char *text = parent ? json_string_value(json_object_get(parent, member)) : NULL;

	return text && *text ? text : NULL;
}

/* Takes `value` over. */
static void set_member(json_t *root, const char *member, json_t *value)
{
	json_t *parent = member ? find_parent(root, &member) : NULL;

	if (parent)
		json_object_set(parent, member, value);
	json_decref(value);
}

char *login_member(const char *text, const char *member)
{
	json_auto_t *root = json_loads(text, 0, NULL);
	const char *value = get_member(root, member);

	return value ? xstrdup(value) : NULL;
}

/* Programs read their account and its expiry from a JWT. Without its signature it proves nothing.
 */
static json_t *placeholder_for(const struct credential *credential, const char *token)
{
	_cleanup_free_ char *placeholder = credential_placeholder(credential);
	const char *claims = strchr(token, '.'),
		   *signature = claims ? strchr(claims + 1, '.') : NULL;

	if (startswith(token, "eyJ") && signature && signature[1] && !strchr(signature + 1, '.'))
		replace(&placeholder,
		        xformat("%.*s.%s", (int)(signature - token), token, placeholder));
	return must(json_string(placeholder));
}

/* The tokens of OAuth (RFC 6749, 5.1, and OpenID Connect), and the keys that name their members. */
static const struct token {
	const char *name;
	enum field field;
} tokens[] = {
	{"access_token", FIELD_FROM_MEMBER},
	{"refresh_token", FIELD_OAUTH_REFRESH_TOKEN},
	{"id_token", FIELD_OAUTH_ID_TOKEN},
};

static int load(const struct ruleset *rules, const struct user *user,
                const struct credential *credential, json_t **ret, char **ret_path, char **cause)
{
	_cleanup_(secret_freep) char *text = NULL;
	_cleanup_free_ char *path = NULL;
	json_t *root;
	size_t size;
	int r = credential_file_read(rules, user, credential, &path, &text, &size, cause);

	if (r < 0)
		return r;
	root = json_loadb(text, size, 0, NULL);
	if (!root)
		return fail(cause, EINVAL, "%s is not JSON", path);
	*ret = root;
	*ret_path = TAKE_PTR(path);
	return 0;
}

/* The lock's name starts with the login's, so the sandbox is denied it too. */
static int take_lock(const char *login, char **cause)
{
	_cleanup_free_ char *path = xformat("%s.cordon-lock", login);
	_cleanup_close_ int fd =
		open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return TAKE_FD(fd);
	if (errno == EWOULDBLOCK)
		return fail(cause, EBUSY, "another run is refreshing %s", login);
	return fail(cause, errno, "cannot lock %s: %m", path);
}

int login_read_refresh_token(const struct ruleset *rules, const struct user *user,
                             const struct credential *credential, char **ret, int *ret_lock,
                             char **cause)
{
	_cleanup_free_ char *path = NULL, *same_path = NULL;
	json_auto_t *unlocked = NULL, *root = NULL;
	_cleanup_close_ int lock = -EBADF;
	const char *token;
	int r = load(rules, user, credential, &unlocked, &path, cause);

	if (r < 0)
		return r;
	lock = take_lock(path, cause);
	if (lock < 0)
		return lock;
	/* Another run may have spent the token between the first reading and the lock. */
	r = load(rules, user, credential, &root, &same_path, cause);
	if (r < 0)
		return r;
	token = get_member(root, credential_text(credential, FIELD_OAUTH_REFRESH_TOKEN));
	if (!token)
		return fail(cause, ENOENT, "%s has no refresh token; log in outside the sandbox",
		            path);
	*ret = xstrdup(token);
	*ret_lock = TAKE_FD(lock);
	return 0;
}

int login_save_tokens(const struct ruleset *rules, const struct user *user,
                      const struct credential *credential, const char *answer, char **ret,
                      char **cause)
{
	static const char *const harmless[] = {"token_type", "expires_in", "scope"};
	json_auto_t *given = json_loads(answer, 0, NULL), *shown = must(json_object()),
		    *root = NULL;
	json_int_t seconds = json_integer_value(json_object_get(given, "expires_in"));
	_cleanup_(secret_freep) char *text = NULL;
	_cleanup_free_ char *path = NULL;
	int r;

	if (!get_member(given, "access_token"))
		return fail(cause, EBADMSG, "the server's answer has no access_token");
	r = load(rules, user, credential, &root, &path, cause);
	if (r < 0)
		return r;
	for (const struct token *token = tokens; token < tokens + ELEMENTS(tokens); token++) {
		const char *value = get_member(given, token->name);

		if (!value)
			continue;
		set_member(root, credential_text(credential, token->field),
		           must(json_string(value)));
		set_member(shown, token->name, placeholder_for(credential, value));
	}
	if (seconds > 0 && seconds <= INT32_MAX)
		set_member(root, credential_text(credential, FIELD_OAUTH_EXPIRES),
		           must(json_integer((json_int_t)wall_clock_now() + seconds * 1000)));
	for (size_t i = 0; i < ELEMENTS(harmless); i++)
		json_object_set(shown, harmless[i], json_object_get(given, harmless[i]));

	/* The temporary file's name starts with this one's, so the sandbox is denied that too. */
	text = must(json_dumps(root, JSON_INDENT(2)));
	r = file_replace(path, text, strlen(text));
	if (r < 0)
		return fail(cause, r, "cannot save the new tokens in %s: %m", path);
	*ret = must(json_dumps(shown, JSON_COMPACT));
	return 0;
}

struct copy {
	const struct ruleset *rules;
	const char *base;     /* a directory that cordon has made */
	char *directory;      /* of the copy, from `base` */
	char *real_directory; /* of the real file */
	const char *name;
	char *text;
	bool has_links;
};

static void copy_clear(struct copy *copy)
{
	free(copy->directory);
	free(copy->real_directory);
	free(copy->text);
}

/* Makes the directories of a relative path, and opens the last. Follows no link. */
static int open_beneath(const char *base, const char *path)
{
	_cleanup_close_ int fd = open(base, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_free_ char *names = xstrdup(path);
	char *rest = names;

	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		_cleanup_close_ int parent = TAKE_FD(fd);

		mkdirat(parent, name, 0700);
		fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	return fd < 0 ? last_error() : TAKE_FD(fd);
}

/* Whether an entry of the copy's directory may stay. `real` is its name in the real directory. */
static bool may_stay(const struct copy *copy, int directory, const char *name, const char *real)
{
	char target[PATH_MAX] = "";

	if (readlinkat(directory, name, target, sizeof(target) - 1) >= 0)
		return streq(target, real) &&
		       faccessat(AT_FDCWD, real, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
	return streq(name, copy->name) || decide_file(copy->rules, real, true).allowed;
}

static const char *next_name(DIR *listing)
{
	const struct dirent *entry;

	do
		entry = readdir(listing);
	while (entry && (streq(entry->d_name, ".") || streq(entry->d_name, "..")));
	return entry ? entry->d_name : NULL;
}

static int link_neighbours(const struct copy *copy, int directory)
{
	_cleanup_free_ char *own_path = xformat("/proc/self/fd/%d", directory);
	_cleanup_(closedirp) DIR *own = opendir(own_path), *real = opendir(copy->real_directory);

	if (!own || !real)
		return last_error();
	for (const char *name; (name = next_name(own));) {
		_cleanup_free_ char *target = path_absolute(copy->real_directory, name);
		_cleanup_free_ char *path = path_absolute(own_path, name);
		int r = may_stay(copy, directory, name, target) ? 0 : tree_remove(path);

		if (r < 0 && r != -ENOENT)
			return r;
	}
	for (const char *name; (name = next_name(real));) {
		_cleanup_free_ char *target = path_absolute(copy->real_directory, name);

		if (!startswith(name, copy->name) && symlinkat(target, directory, name) < 0 &&
		    errno != EEXIST)
			return last_error();
	}
	return 0;
}

static int write_copy(void *context)
{
	const struct copy *copy = context;
	_cleanup_close_ int directory = open_beneath(copy->base, copy->directory);
	int r;

	if (directory < 0)
		return directory;
	r = copy->has_links ? link_neighbours(copy, directory) : 0;
	if (r < 0)
		return r;
	return file_replace_at(directory, copy->name, copy->text, 0600);
}

static void put_placeholders(const struct policy *policy, const char *file, json_t *root)
{
	for_each(credential, &policy->credentials) {
		if (!streq(credential_text(credential, FIELD_FROM_FILE) ?: "", file))
			continue;
		for (size_t i = 0; i < ELEMENTS(tokens); i++) {
			const char *member = credential_text(credential, tokens[i].field);
			const char *token = get_member(root, member);

			if (token)
				set_member(root, member, placeholder_for(credential, token));
		}
	}
}

static bool has_cache(const struct plan *plan)
{
	return plan->scope.cache && !plan->policy->ephemeral &&
	       policy_find_anchor(plan->policy, PATH_WRITE, ANCHOR_CACHE) &&
	       access(plan->scope.cache, F_OK) == 0;
}

int login_write_copy(const struct plan *plan, const struct credential *credential,
                     const char *tmpdir, char **ret, char **cause)
{
	_cleanup_(copy_clear) struct copy copy = {
		.rules = &plan->ruleset,
		.has_links = credential_flag(credential, FIELD_COPY_LINKS)};
	const char *file = credential_text(credential, FIELD_FROM_FILE);
	const char *variable = credential_text(credential, FIELD_COPY_VARIABLE);
	const char *below = credential_text(credential, FIELD_COPY_DIRECTORY);
	_cleanup_free_ char *path = NULL;
	json_auto_t *root = NULL;
	int r = load(&plan->ruleset, &plan->user, credential, &root, &path, cause);

	if (r < 0)
		return r;
	put_placeholders(plan->policy, file, root);
	copy.text = must(json_dumps(root, JSON_INDENT(2)));
	copy.base = copy.has_links && has_cache(plan) ? plan->scope.cache : tmpdir;
	copy.directory =
		xformat(COPIES_DIRECTORY "/%s%s%s", variable, below ? "/" : "", below ?: "");
	copy.real_directory = path_parent(path);
	copy.name = strrchr(path, '/') + 1;
	r = run_as_user(&plan->user, write_copy, &copy);
	if (r < 0)
		return fail(cause, r, "cannot write a copy of %s in %s/%s: %m", path, copy.base,
		            copy.directory);
	*ret = xformat("%s/" COPIES_DIRECTORY "/%s", copy.base, variable);
	return 0;
}
