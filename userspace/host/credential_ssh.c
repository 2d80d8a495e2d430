// SPDX-License-Identifier: GPL-2.0-only

#include "host/credential_ssh.h"

#include "base/file.h"
#include "host/credentials.h"
#include "host/run_as_user.h"
#include "policy/model/ssh.h"
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_NAME ".cordon-ssh-agent"

void ssh_add_rules(struct policy *policy, const char *tmpdir)
{
	_cleanup_free_ char *socket = NULL, *cause = NULL;
	struct ssh_host host;

	for_each(entry, &policy->lists[LIST_SSH_HOSTS])
		if (ssh_host_parse(entry->text, &host, &cause) >= 0)
			policy_append(policy, LIST_ALLOW,
			              strchr(host.name, ':')
			                      ? xformat("[%s]:%u", host.name, host.port)
			                      : xformat("%s:%u", host.name, host.port),
			              entry->origin);
	if (!tmpdir || !policy_has_ssh(policy))
		return;
	socket = path_absolute(tmpdir, SOCKET_NAME);
	policy_add_builtin(policy, PATH_SOCKET, socket, "builtin:ssh-agent");
}

static int socket_at(const char *path, struct sockaddr_un *ret)
{
	int fd;

	*ret = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (strlen(path) >= sizeof(ret->sun_path))
		return -ENAMETOOLONG;
	stpcpy(ret->sun_path, path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd < 0 ? last_error() : fd;
}

int ssh_connect_to_agent(char **cause)
{
	const char *path = getenv("SSH_AUTH_SOCK") ?: "";
	struct sockaddr_un address;
	_cleanup_close_ int fd = socket_at(path, &address);

	if (!*path)
		return fail(cause, ENOENT, "SSH_AUTH_SOCK is not set");
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return fail(cause, fd < 0 ? fd : errno, "cannot reach the agent at %s: %m", path);
	return TAKE_FD(fd);
}

struct listening {
	int fd;
	struct sockaddr_un address;
};

static int bind_privately(void *context)
{
	const struct listening *listening = context;

	umask(0177);
	return bind(listening->fd, (const struct sockaddr *)&listening->address,
	            sizeof(listening->address)) < 0
	               ? last_error()
	               : 0;
}

int ssh_listen(const char *path, const struct user *user)
{
	struct listening listening;
	_cleanup_close_ int fd = socket_at(path, &listening.address);
	int r;

	if (fd < 0)
		return fd;
	/* The directory is the user's, so root must not make or change a file in it. */
	listening.fd = fd;
	r = run_as_user(user, bind_privately, &listening);
	if (r < 0)
		return r;
	return listen(fd, SOMAXCONN) < 0 ? last_error() : TAKE_FD(fd);
}

/* Sorts the lines that `ssh-keygen -F` has printed: [MARKER] NAMES TYPE KEY [COMMENT]. */
static void take_keys(char *lines, strings *keys, strings *revoked)
{
	for (char *line; (line = strsep(&lines, "\n"));) {
		char *state;
		const char *first = strtok_r(line, " \t", &state), *key = NULL;
		bool is_revoked = first && streq(first, "@revoked");

		if (!first || first[0] == '#' || (first[0] == '@' && !is_revoked))
			continue;
		for (int i = 0; i < (is_revoked ? 3 : 2); i++)
			key = strtok_r(NULL, " \t\r", &state);
		if (key)
			vec_push(is_revoked ? revoked : keys, xstrdup(key));
	}
}

/* ssh-keygen knows hashed names and patterns. It is not run on a file that the sandbox can write.
 */
static int search_file(const struct plan *plan, const char *name, const char *file, strings *keys,
                       strings *revoked, char **cause)
{
	struct entry words[] = {{.text = "ssh-keygen"},
	                        {.text = "-F"},
	                        {.text = (char *)name},
	                        {.text = "-f"},
	                        {.text = (char *)file}};
	_cleanup_free_ char *lines = NULL;
	size_t size;
	int r = credential_command_run(&plan->ruleset, &plan->user,
	                               &(entries){.items = words, .count = ELEMENTS(words)}, &lines,
	                               &size, cause);

	/* It fails if the file is missing, or lacks the name. */
	if (r == -EIO)
		return 0;
	if (r < 0)
		return r;
	take_keys(lines, keys, revoked);
	return 0;
}

static int find_host_keys(const struct plan *plan, const char *text, struct secrets *secrets,
                          char **cause)
{
	static const char *const files[] = {"~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"};
	_cleanup_(strings_clear) strings keys = {}, revoked = {};
	size_t before = secrets->ssh_host_keys.count;
	_cleanup_free_ char *name = NULL;
	struct ssh_host host;
	int r = ssh_host_parse(text, &host, cause);

	if (r < 0)
		return r;
	name = host.port == SSH_PORT ? xstrdup(host.name)
	                             : xformat("[%s]:%u", host.name, host.port);
	for (size_t i = 0; i < ELEMENTS(files); i++) {
		r = search_file(plan, name, files[i], &keys, &revoked, cause);
		if (r < 0)
			return r;
	}
	for_each(key, &keys)
		if (!strings_have(&revoked, *key))
			vec_push(&secrets->ssh_host_keys,
			         {.host = xstrdup(text), .key = TAKE_PTR(*key)});
	if (secrets->ssh_host_keys.count == before)
		return fail(cause, ENOENT,
		            "neither %s nor %s has a key for %s; log in there once, outside the "
		            "sandbox",
		            files[0], files[1], name);
	return 0;
}

static int log_at(const struct entry *entry, int error, const char *cause)
{
	_cleanup_free_ char *origin = origin_format(&entry->origin);

	return log_error(error, "%s: ssh: %s", origin, cause);
}

int ssh_prepare(const struct plan *plan, const char *tmpdir, struct secrets *secrets)
{
	const entries *hosts = &plan->policy->lists[LIST_SSH_HOSTS];
	const struct entry *first =
		hosts->count ? hosts->items : plan->policy->lists[LIST_SSH_SIGN].items;
	const char *agent = getenv("SSH_AUTH_SOCK");
	_cleanup_free_ char *cause = NULL;

	if (!agent || !*agent)
		return log_at(
			first, ENOENT,
			getenv("SUDO_UID")
				? "SSH_AUTH_SOCK is not set; pass it on with "
				  "`sudo --preserve-env=SSH_AUTH_SOCK`"
				: "SSH_AUTH_SOCK is not set; start ssh-agent, and run ssh-add");
	for_each(entry, hosts) {
		int r = find_host_keys(plan, entry->text, secrets, &cause);

		if (r < 0)
			return log_at(entry, r, cause);
	}
	secrets->ssh_socket = path_absolute(tmpdir, SOCKET_NAME);
	return 0;
}
