// SPDX-License-Identifier: GPL-2.0-only
/*
 * Matches HTTP requests against credentials. Servers decode and normalize paths in different ways,
 * so a request gets a secret only if its path means the same to all of them.
 */

#include "policy/model/request.h"

#include <ctype.h>
#include <fnmatch.h>

#define MAX_DECODINGS 3
#define BRANCHES "refs/heads/"

static bool name_matches(const char *glob, const char *text)
{
	_cleanup_free_ char *pattern = xstrndup(glob, strcspn(glob, "/"));
	_cleanup_free_ char *name = xstrndup(text, strcspn(text, "/"));

	/* Servers fold empty names away, so no wildcard stands for one. */
	return *name ? fnmatch(pattern, name, FNM_NOESCAPE) == 0 : !*pattern;
}

static const char *next_name(const char *names)
{
	const char *slash = strchr(names, '/');

	return slash ? slash + 1 : NULL;
}

static bool is_any_depth(const char *glob)
{
	return glob && startswith(glob, "**");
}

/* Backtracks only to the latest **, which bounds the work. */
bool glob_matches(const char *glob, const char *text)
{
	const char *after_stars = NULL, *taken = NULL;

	while (text) {
		if (is_any_depth(glob)) {
			glob = after_stars = next_name(glob);
			taken = text;
			if (!glob)
				return true;
		} else if (glob && name_matches(glob, text)) {
			glob = next_name(glob);
			text = next_name(text);
		} else if (taken) {
			glob = after_stars;
			text = taken = next_name(taken);
		} else {
			return false;
		}
	}
	while (is_any_depth(glob))
		glob = next_name(glob);
	return !glob;
}

/* Decodes in place. Returns how many escapes there were, or -1 if one hides a separator. */
static int decode_once(char *path)
{
	int count = 0;
	char *out = path;

	for (const char *in = path; *in; in++, out++) {
		*out = *in;
		if (in[0] == '%' && tolower((unsigned char)in[1]) == 'u')
			return -1;
		if (in[0] != '%' || !isxdigit((unsigned char)in[1]) ||
		    !isxdigit((unsigned char)in[2]))
			continue;
		*out = (char)strtoul((char[]){in[1], in[2], 0}, NULL, 16);
		/* C0 and C1 start overlong encodings of ASCII. */
		if (iscntrl((unsigned char)*out) || strchr("/\\\xc0\xc1", *out))
			return -1;
		in += 2;
		count++;
	}
	*out = 0;
	return count;
}

/* Percent-decodes a path repeatedly, as a chain of servers might. NULL if that is ambiguous. */
static char *decode(const char *path)
{
	_cleanup_free_ char *copy = xstrdup(path);
	int count = 1;

	for (int round = 0; count > 0 && round <= MAX_DECODINGS; round++)
		count = decode_once(copy);
	return count ? NULL : TAKE_PTR(copy);
}

bool path_is_plain(const char *path)
{
	_cleanup_free_ char *decoded = decode(path);

	if (!decoded || path[0] != '/' || strpbrk(path, "\\\xc0\xc1"))
		return false;
	/* Some servers cut a name short at ; or a space before they look for dots. */
	for (const char *name = decoded; name; name = next_name(name)) {
		size_t dots = strspn(name, ".");

		if ((dots == 1 || dots == 2) && strchr("/; ?#", name[dots]))
			return false;
	}
	return true;
}

static char *find_escaped_slash(const char *target)
{
	char *found = strcasestr(target, "%2f");

	return found && found < strchrnul(target, '?') ? found : NULL;
}

void path_unescape_slashes(char *target)
{
	for (char *at = target; (at = find_escaped_slash(at));) {
		*at++ = '/';
		memmove(at, at + 2, strlen(at + 2) + 1);
	}
}

/* Counts the escaped slashes in a path, and turns each %2F into %2f. */
static size_t count_escaped_slashes(char *path)
{
	size_t count = 0;

	for (; (path = find_escaped_slash(path)); path += 3, count++)
		path[2] = 'f';
	return count;
}

/*
 * Whether `requests` lists a request. Glob and path must have equally many escaped slashes, so that
 * no wildcard matches one.
 */
static bool lists_request(const struct credential *credential, const char *method, char *path)
{
	size_t escaped = count_escaped_slashes(path);

	for_each(entry, &credential->fields[FIELD_REQUESTS]) {
		_cleanup_free_ char *copy = xstrdup(entry->text);
		char *glob = copy;
		const char *wanted = strsep(&glob, " ");

		if ((streq(wanted, "*") || streq(wanted, method)) &&
		    count_escaped_slashes(glob) == escaped && glob_matches(glob, path))
			return true;
	}
	return false;
}

/* Normalizes a path as some servers do: lower case, no empty names, and no ;parameters. */
static void fold_names(char *path)
{
	char *out = path;

	for (const char *in = path; *(in += *in == ';' ? strcspn(in, "/") : 0); in++)
		if (*in != '/' || out == path || out[-1] != '/')
			*out++ = (char)tolower((unsigned char)*in);
	*out = 0;
}

static bool names_loose_object(const char *path)
{
	static const char digits[] = "0123456789abcdef";

	for (const char *at = path; (at = strstr(at, "/objects/"));) {
		at += strlen("/objects");
		if (strspn(at + 1, digits) == 2 && at[3] == '/' && strspn(at + 4, digits) >= 38)
			return true;
	}
	return false;
}

/* Whether a server might take the path for part of git's smart or dumb HTTP protocol. */
static bool looks_like_git(const char *path)
{
	static const char *const markers[] = {"/git-receive-pack",
	                                      "/git-upload-",
	                                      "/info/refs",
	                                      "/objects/info/packs",
	                                      "/objects/info/alternates",
	                                      "/objects/info/http-alternates",
	                                      "/objects/pack/pack-",
	                                      "/objects/pack/loose-"};
	_cleanup_free_ char *decoded = decode(path), *folded = decoded ? xstrdup(decoded) : NULL;

	if (!decoded)
		return true;
	fold_names(folded);
	for (size_t i = 0; i < ELEMENTS(markers); i++)
		if (strcasestr(decoded, markers[i]) || strstr(folded, markers[i]))
			return true;
	return endswith(folded, ".git/head") || names_loose_object(folded);
}

static char *without_git_suffix(const char *text, size_t length)
{
	char *copy = xstrndup(text, length);

	if (endswith(copy, ".git"))
		copy[length - strlen(".git")] = 0;
	return copy;
}

static struct credential_match check_git(const struct credential *credential,
                                         const struct request *request)
{
	static const struct git_endpoint {
		const char *method, *ending;
		bool pushes;
	} endpoints[] = {
		{"GET", "/info/refs?service=git-upload-pack"},
		{"GET", "/info/refs?service=git-receive-pack"},
		{"POST", "/git-upload-pack"},
		{"POST", "/git-receive-pack", true},
	};

	for (const struct git_endpoint *endpoint = endpoints;
	     endpoint < endpoints + ELEMENTS(endpoints); endpoint++) {
		_cleanup_free_ char *repository = NULL;

		if (!streq(request->method, endpoint->method) ||
		    !endswith(request->target, endpoint->ending))
			continue;
		repository = without_git_suffix(request->target,
		                                strlen(request->target) - strlen(endpoint->ending));
		if (!*repository || strpbrk(repository, "?;") || looks_like_git(repository))
			break;
		for_each(entry, &credential->fields[FIELD_REPOS]) {
			_cleanup_free_ char *glob =
				without_git_suffix(entry->text, strlen(entry->text));

			if (glob_matches(glob, repository + 1))
				return (struct credential_match){.credential = credential,
				                                 .pushes = endpoint->pushes};
		}
		return (struct credential_match){.credential = credential,
		                                 .refusal =
		                                         "git.repos does not list this repository"};
	}
	return (struct credential_match){
		.credential = credential,
		.refusal = "this is neither a fetch nor a push by smart HTTP"};
}

static bool covers_host(const struct credential *credential, const struct request *request)
{
	for_each(entry, &credential->fields[FIELD_HOSTS]) {
		struct destination host;

		credential_host(entry, &host);
		if (request->port >= host.ports[0].first && request->port <= host.ports[0].last &&
		    (host.name[0] == '*' ? endswith(request->host, host.name + 1)
		                         : streq(request->host, host.name)))
			return true;
	}
	return false;
}

/* Whether a server might take the path for its GraphQL endpoint. */
static bool looks_like_graphql(const char *path)
{
	_cleanup_free_ char *folded = decode(path);
	const char *rest;

	if (!folded)
		return true;
	fold_names(folded);
	rest = startswith(folded, "/graphql") ?: startswith(folded, "/api/graphql");
	return rest && (!*rest || strchr("/. ?#", *rest));
}

static struct credential_match check_graphql(const struct credential *credential,
                                             const struct request *request)
{
	/* A server may prefer a query in the URL to the one in the body. */
	if (!streq(request->method, "POST") ||
	    (!streq(request->target, "/graphql") && !streq(request->target, "/api/graphql")))
		return (struct credential_match){
			.credential = credential,
			.refusal = "this is not a POST to /graphql or /api/graphql, with no query"};
	return (struct credential_match){.credential = credential, .is_graphql = true};
}

bool graphql_is_listed(const struct credential *credential, const char *field)
{
	for_each(entry, &credential->fields[FIELD_GRAPHQL])
		if (fnmatch(entry->text, field, 0) == 0)
			return true;
	return false;
}

/* The protocols that a credential can limit by more than the path. */
enum protocol {
	PROTOCOL_OTHER,
	PROTOCOL_GIT,
	PROTOCOL_GRAPHQL,
};

static bool limits(const struct credential *credential, enum protocol protocol)
{
	return protocol == PROTOCOL_GIT ? credential->has_git : credential->has_graphql;
}

static struct credential_match check_credential(const struct credential *credential,
                                                const struct request *request, char *path,
                                                enum protocol protocol)
{
	_cleanup_free_ char *unescaped = xstrdup(path);
	bool covers_all = !credential->has_requests && !limits(credential, PROTOCOL_GIT) &&
	                  !limits(credential, PROTOCOL_GRAPHQL);
	bool is_listed = covers_all || lists_request(credential, request->method, path);

	if (method_echoes(request->method))
		return (struct credential_match){.credential = credential,
		                                 .refusal = "this method would echo the secret"};
	path_unescape_slashes(unescaped);
	if (!path_is_plain(unescaped) || (!streq(path, unescaped) && (protocol || !is_listed)))
		return (struct credential_match){
			.credential = credential,
			.refusal = "the path has a dot segment or an encoded separator"};
	if (protocol == PROTOCOL_GRAPHQL)
		return check_graphql(credential, request);
	if (protocol == PROTOCOL_GIT || (credential->has_git && !credential->has_requests))
		return check_git(credential, request);
	if (!is_listed)
		return (struct credential_match){.credential = credential,
		                                 .refusal = "no entry of requests matches"};
	/* npm's registries take /@scope%2fname both ways. Other servers, as GitLab, need the
	 * escape. */
	return (struct credential_match){.credential = credential,
	                                 .unescapes = !covers_all && !streq(path, unescaped) &&
	                                              strstr(path, "/@")};
}

/* Returns the request's protocol if some credential limits that on its host. */
static enum protocol find_protocol(const struct policy *policy, const struct request *request,
                                   const char *path)
{
	_cleanup_free_ char *unescaped = xstrdup(path);
	bool git = false, graphql = false;

	for_each(credential, &policy->credentials) {
		git |= limits(credential, PROTOCOL_GIT) && covers_host(credential, request);
		graphql |= limits(credential, PROTOCOL_GRAPHQL) && covers_host(credential, request);
	}
	path_unescape_slashes(unescaped);
	if (git && looks_like_git(unescaped))
		return PROTOCOL_GIT;
	return graphql && looks_like_graphql(unescaped) ? PROTOCOL_GRAPHQL : PROTOCOL_OTHER;
}

struct credential_match request_match(const struct policy *policy, const struct request *request)
{
	_cleanup_free_ char *path = xstrndup(request->target, strcspn(request->target, "?"));
	struct credential_match nearest = {.refusal = "no credential is for this host"};
	enum protocol protocol = find_protocol(policy, request, path);

	/* Optional credentials come last, and the client chooses among them by its placeholder. */
	for (int optional = 0; optional < 2; optional++) {
		for_each(credential, &policy->credentials) {
			struct credential_match match = {
				.credential = credential,
				.refusal = "the request holds no placeholder"};

			/* Once a credential limits a protocol on a host, no other may serve it
			 * there. */
			if (credential->is_optional != optional ||
			    !covers_host(credential, request) ||
			    (protocol && !limits(credential, protocol)))
				continue;
			if (!optional || request->placeholders &
			                         1ULL << (credential - policy->credentials.items))
				match = check_credential(credential, request, path, protocol);
			if (!match.refusal)
				return match;
			if (!nearest.credential)
				nearest = match;
		}
	}
	return nearest;
}

const struct credential *request_find_oauth(const struct policy *policy,
                                            const struct request *request)
{
	_cleanup_free_ char *usual = xformat("https://%s%s", request->host, request->target);
	_cleanup_free_ char *full =
		xformat("https://%s:%u%s", request->host, request->port, request->target);

	for_each(credential, &policy->credentials) {
		const char *url = credential_text(credential, FIELD_OAUTH_URL);

		if (url && streq(request->method, "POST") &&
		    (streq(url, full) || (request->port == 443 && streq(url, usual))))
			return credential;
	}
	return NULL;
}

/* Checks a ref's name by the main rules of git-check-ref-format(1). */
static bool is_ref_name(const char *ref)
{
	for (const char *at = ref; *at; at++)
		if (iscntrl((unsigned char)*at) || strchr(" ~^:?*[\\", *at))
			return false;
	return !strstr(ref, "..") && !strstr(ref, "/.") && !strstr(ref, "//") &&
	       !strstr(ref, "@{") && !endswith(ref, "/");
}

const char *push_refusal(const struct credential *credential, const char *ref, bool deletes)
{
	const char *branch = startswith(ref, BRANCHES);

	if (!is_ref_name(ref))
		return "this is no ref name";
	if (deletes)
		return "nothing may be deleted";
	if (!branch)
		return startswith(ref, "refs/tags/") ? "tags may not be pushed"
		                                     : "only branches may be pushed";
	for_each(entry, &credential->fields[FIELD_PUSH])
		if (glob_matches(entry->text, branch))
			return NULL;
	return "git.push does not list this branch";
}
