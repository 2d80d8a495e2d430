// SPDX-License-Identifier: GPL-2.0-only

#include "host/credential_select.h"

#include "base/file.h"
#include "host/credential_login.h"
#include "host/credentials.h"
#include "host/read_as_user.h"
#include "policy/resolve/pattern.h"
#include <ctype.h>
#include <regex.h>
#include <sys/stat.h>

#define GATEWAY_DOMAIN ".cordon.internal"

/* Returns the value that env.set gives a variable, or NULL. */
static const char *value_set(const struct policy *policy, const char *name)
{
	const char *value = NULL;

	for_each(entry, &policy->lists[LIST_SET]) {
		const char *rest = startswith(entry->text, name);

		if (rest && *rest == '=')
			value = rest + 1;
	}
	return value;
}

/* Returns the path at which a program will look for a file, given the user's variables, or NULL. */
static char *locate(const struct scope *scope, const char *entry)
{
	_cleanup_free_ char *pattern = pattern_expand(entry, scope);
	size_t longest = 0;

	/* CODEX_HOME and its kin win over HOME. */
	for_each(relocation, &scope->relocations) {
		_cleanup_free_ char *moved = NULL;

		if (anchor_of(entry, NULL) == ANCHOR_HOME && strlen(relocation->usual) > longest)
			moved = relocation_move(relocation, entry);
		if (moved) {
			replace(&pattern, TAKE_PTR(moved));
			longest = strlen(relocation->usual);
		}
	}
	return pattern ? pattern_unescape(pattern, strlen(pattern)) : NULL;
}

static char *locate_source(const struct scope *scope, const struct credential *credential)
{
	const char *file = credential_text(credential, FIELD_FROM_FILE);
	const char *variable = credential_text(credential, FIELD_COPY_VARIABLE);
	const char *directory = variable ? getenv(variable) : NULL;
	_cleanup_free_ char *path = NULL;

	if (!directory || directory[0] != '/')
		return locate(scope, file);
	path = xformat("%s/%s", credential_text(credential, FIELD_COPY_DIRECTORY) ?: ".",
	               basename(file));
	return path_absolute(directory, path);
}

static char *read_text(const struct plan *plan, const char *path)
{
	char *text = NULL;
	size_t size;

	/* The look-up spares most runs a fork. Root may be refused what the user is not. */
	if (path && (access(path, F_OK) == 0 || errno != ENOENT))
		read_file_as_user(&plan->user, path, MAX_LOGIN_FILE, &text, &size);
	return text;
}

static bool has_secret(const struct plan *plan, const struct credential *credential,
                       const char *path)
{
	const char *variable = credential_text(credential, FIELD_FROM_ENV);
	const char *member = credential_text(credential, FIELD_FROM_MEMBER);
	_cleanup_(secret_freep) char *text = NULL, *value = NULL;

	if (variable)
		return *(getenv(variable) ?: "");
	text = read_text(plan, path);
	if (text && member)
		value = login_member(text, member);
	return member ? value != NULL : text && *text;
}

static bool shares_text(const entries *first, const entries *second)
{
	for_each(one, first)
		for_each(other, second)
			if (streq(one->text, other->text))
				return true;
	return false;
}

/* Whether the policy has rules of its own for the same variable or file, which may be narrower. */
static bool is_overruled(const struct policy *policy, const struct credential *credential)
{
	const entries *own = credential->fields;

	for_each(variable, &own[FIELD_ENV])
		if (value_set(policy, variable->text))
			return true;
	for_each(other, &policy->credentials)
		if (!other->is_optional &&
		    (shares_text(&own[FIELD_FROM_ENV], &other->fields[FIELD_FROM_ENV]) ||
		     shares_text(&own[FIELD_FROM_FILE], &other->fields[FIELD_FROM_FILE]) ||
		     shares_text(&own[FIELD_ENV], &other->fields[FIELD_ENV])))
			return true;
	return false;
}

/* Returns an entry of another file, or an option, that asks for the secret itself. Or NULL. */
static const struct entry *find_request_for(const struct plan *plan,
                                            const struct credential *credential, const char *path)
{
	const char *own_file = credential->fields[FIELD_NAME].items->origin.file;
	const char *wanted = path ?: credential_text(credential, FIELD_FROM_ENV);

	for_each(entry, &plan->written.lists[path ? PATH_EXCEPT : LIST_KEEP]) {
		_cleanup_free_ char *named = NULL;

		if (streq(entry->origin.file, own_file))
			continue;
		named = path ? locate(&plan->scope, entry->text) : xstrdup(entry->text);
		if (named && wanted && streq(named, wanted))
			return entry;
	}
	return NULL;
}

/* Returns the path of the credential's settings file if a line of it matches, or else NULL. */
static char *find_in_settings(const struct plan *plan, const struct credential *credential,
                              const char *expression)
{
	const char *file = credential_text(credential, FIELD_UNLESS_FILE);
	_cleanup_free_ char *settings = file ? locate(&plan->scope, file) : NULL;
	_cleanup_(secret_freep) char *text = read_text(plan, settings);
	bool matches;
	regex_t regex;

	if (!text || regcomp(&regex, expression, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
		return NULL;
	matches = regexec(&regex, text, 0, NULL, 0) == 0;
	regfree(&regex);
	return matches ? TAKE_PTR(settings) : NULL;
}

/* A program's settings may set its variables, as NAME=VALUE or in JSON. */
static void warn_of_secret_in_settings(const struct plan *plan, const struct credential *credential)
{
	const char *variable = credential_text(credential, FIELD_FROM_ENV);
	_cleanup_free_ char *expression = NULL, *settings = NULL;

	if (!variable)
		return;
	expression = xformat("^([^#]*[^#_[:alnum:]])?%s\"? *[=:] *[\"']?[[:alnum:]]", variable);
	settings = find_in_settings(plan, credential, expression);
	if (settings)
		log_notice("warning: the sandbox can read the secret of %s, since %s holds it; "
		           "export %s instead",
		           credential_text(credential, FIELD_NAME), settings, variable);
}

/* Returns why the secret has to stay in the sandbox, or NULL. `path` is its file, if it has one. */
static char *find_obstacle(const struct plan *plan, const struct credential *credential,
                           const char *path)
{
	const struct entry *request = find_request_for(plan, credential, path);
	_cleanup_free_ char *origin = request ? origin_format(&request->origin) : NULL;
	_cleanup_free_ char *settings = NULL;
	struct stat status;

	if (origin)
		return xformat("%s asks for that", origin);
	if (path && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
		return xformat("%s is a symbolic link, which a sandbox could have made", path);
	settings = find_in_settings(plan, credential,
	                            credential_text(credential, FIELD_UNLESS_MATCHES));
	return settings ? xformat("%s sends it to a server of its own; write a credential for that",
	                          settings)
	                : NULL;
}

/* Programs save such a file by way of a temporary one beside it, so its kin are denied too. */
static void deny_source(struct policy *policy, struct entry *source, const char *path)
{
	replace(&source->text, pattern_escape(path));
	policy_append(policy, PATH_DENY, xstrdup(source->text), source->origin);
	policy_append(policy, PATH_DENY, xformat("%s*", source->text), source->origin);
}

/* Decides on an optional credential. */
static bool is_selected(const struct plan *plan, struct policy *policy,
                        struct credential *credential)
{
	struct entry *file = credential->fields[FIELD_FROM_FILE].items;
	_cleanup_free_ char *path = file ? locate_source(&plan->scope, credential) : NULL;
	_cleanup_free_ char *obstacle = NULL;

	warn_of_secret_in_settings(plan, credential);
	if (is_overruled(policy, credential) || !has_secret(plan, credential, path))
		return false;
	obstacle = find_obstacle(plan, credential, path);
	if (obstacle) {
		log_notice("warning: the sandbox can read the secret of %s, since %s",
		           credential_text(credential, FIELD_NAME), obstacle);
		return false;
	}
	if (file)
		deny_source(policy, file, path);
	return true;
}

/* Parses http[s]://HOST[:PORT][/PATH]. Returns the path, or NULL. */
static const char *parse_gateway(const char *url, struct gateway *ret, bool *ret_is_name)
{
	const char *authority = startswith(url, "https://") ?: startswith(url, "http://");
	struct gateway gateway = {.is_plain = !startswith(url, "https://")};
	size_t length = authority ? strcspn(authority, "/?#") : 0;
	_cleanup_free_ char *cause = NULL;
	struct destination where;

	if (!length || length >= sizeof(gateway.authority) || memchr(authority, '*', length))
		return NULL;
	memcpy(gateway.authority, authority, length);
	if (destination_parse(gateway.authority, false, &where, &cause) < 0 ||
	    where.ports[0].first != where.ports[0].last)
		return NULL;
	snprintf(gateway.host, sizeof(gateway.host), "%.*s", HOST_SIZE - 1,
	         where.type == DESTINATION_ADDRESSES ? address_format(&where.first).text
	                                             : where.name);
	gateway.port = where.port_given ? where.ports[0].first : gateway.is_plain ? 80 : 443;
	*ret = gateway;
	*ret_is_name = where.type == DESTINATION_NAME;
	return authority + length;
}

/*
 * The proxy sees only connections to names, and adds a secret only inside TLS. For any other
 * gateway the sandbox gets an https:// URL with a name that the proxy alone knows.
 */
static void add_gateway(const struct plan *plan, struct policy *policy,
                        struct credential *credential)
{
	const struct entry *variable = credential->fields[FIELD_GATEWAY].items;
	const char *url = value_set(&plan->written, variable->text) ?: getenv(variable->text),
		   *path;
	struct gateway gateway;
	bool is_name;
	char *host;

	path = url ? parse_gateway(url, &gateway, &is_name) : NULL;
	if (!path)
		return;
	if (is_name && !gateway.is_plain) {
		host = xformat("%s:%u", gateway.host, gateway.port);
	} else {
		snprintf(gateway.alias, sizeof(gateway.alias), "%.63s" GATEWAY_DOMAIN,
		         variable->text);
		for (char *at = gateway.alias; *at; at++)
			*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
		credential->gateway = gateway;
		host = xformat("%s:443", gateway.alias);
		policy_append(policy, LIST_SET,
		              xformat("%s=https://%s%s", variable->text, gateway.alias, path),
		              (struct origin){.file = "builtin:gateway"});
	}
	vec_push(&credential->fields[FIELD_HOSTS], {.text = host, .origin = variable->origin});
	/* Its program also makes requests that carry no key. */
	if (credential->is_optional)
		policy_append(policy, LIST_ALLOW, xstrdup(host),
		              (struct origin){.file = "builtin:gateway"});
}

void credentials_select(const struct plan *plan, struct policy *policy)
{
	size_t count = policy->credentials.count;
	bool selected[MAX_CREDENTIALS];

	for (size_t i = 0; i < count; i++) {
		struct credential *credential = &policy->credentials.items[i];

		selected[i] = !credential->is_optional || is_selected(plan, policy, credential);
		if (selected[i] && credential->fields[FIELD_GATEWAY].count)
			add_gateway(plan, policy, credential);
	}
	policy->credentials.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (selected[i])
			policy->credentials.items[policy->credentials.count++] =
				policy->credentials.items[i];
		else
			credential_clear(&policy->credentials.items[i]);
	}
}
