// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * An agent signs whatever bytes it is given, so the filter reads those bytes, and lets two kinds
 * pass. One is a signature as ssh-keygen makes it for git, which starts with "SSHSIG" and names a
 * namespace (OpenSSH's PROTOCOL.sshsig).
 *
 * The other is a login (RFC 4252, section 7). It holds a session id, but no host name. So before a
 * login, ssh sends session-bind@openssh.com (PROTOCOL.agent) with the server's host key, and that
 * key's signature on the session id. Only the server can make that signature, and its key exchange
 * gives each session another id. A login for a bound id is therefore of no use at any other server.
 */

#include "proxy/ssh/filter.h"

#include "proxy/ssh/host_key.h"
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/param.h>

#define AGENT_REQUEST_IDENTITIES 11
#define AGENT_SIGN_REQUEST 13
#define AGENT_EXTENSION 27
#define USERAUTH_REQUEST 50

#define SIGNATURE_MAGIC "SSHSIG"
#define MAX_SHOWN 24 /* bytes of a name that the sandbox has chosen */

_printf_(3, 4) static struct ssh_decision
	decide(const char *action, const struct ssh_rule *rule, const char *format, ...)
{
	struct ssh_decision decision = {.allowed = rule, .action = action, .rule = rule};
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(decision.detail, sizeof(decision.detail), format, arguments);
	va_end(arguments);
	return decision;
}

static char *to_base64(const uint8_t *data, size_t size)
{
	char *text = xcalloc(4 * (size / 3 + 1) + 1, 1);

	EVP_EncodeBlock((uint8_t *)text, data, (int)size);
	return text;
}

/* Returns what `ssh-add -l` shows after "SHA256:". */
static char *fingerprint(struct wire key)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char *text = to_base64(must(SHA256(key.data, key.size, digest)), sizeof(digest));

	*strchrnul(text, '=') = 0;
	return text;
}

static const struct ssh_rule *find_host(const struct proxy_config *config, struct wire key)
{
	_cleanup_free_ char *text = to_base64(key.data, key.size);

	for_each(known, &config->secrets->ssh_host_keys)
		for_each(rule, &config->ssh_rules)
			if (rule->is_host && streq(rule->text, known->host) &&
			    streq(known->key, text))
				return rule;
	return NULL;
}

/* Returns why the connection cannot be bound, or NULL. */
static const char *bind_session(const struct proxy_config *config, struct ssh_binding *binding,
                                struct wire request)
{
	struct wire key = wire_string(&request), id = wire_string(&request);
	struct wire signature = wire_string(&request);
	bool forwards = wire_number(&request, 1);
	const struct ssh_rule *host;

	if (!wire_is_finished(&request) || !id.size || id.size > MAX_SSH_SESSION_ID)
		return "malformed session-bind";
	if (forwards)
		return "the agent may not be forwarded";
	if (binding->host)
		return "the connection is bound to a session already";
	host = find_host(config, key);
	if (!host)
		return "the server's key is not that of any host in ssh.hosts";
	if (!host_key_verify(key, signature, id))
		return "the server has not signed this session";
	binding->host = host;
	binding->session_id_size = id.size;
	memcpy(binding->session_id, id.data, id.size);
	return NULL;
}

/* `data` is what follows the magic. */
static struct ssh_decision check_signature(const struct proxy_config *config, struct wire data,
                                           const char *key)
{
	struct wire namespace = wire_string(&data), reserved = wire_string(&data);
	struct wire algorithm = wire_string(&data), digest = wire_string(&data);

	if (!wire_is_finished(&data) || reserved.size ||
	    (!(wire_is(algorithm, "sha256") && digest.size == SHA256_DIGEST_LENGTH) &&
	     !(wire_is(algorithm, "sha512") && digest.size == SHA512_DIGEST_LENGTH)))
		return decide("sign", NULL, "malformed signature request");
	for_each(rule, &config->ssh_rules)
		if (!rule->is_host && wire_is(namespace, rule->text))
			return decide("sign", rule, "%.*s, with SHA256:%s", MAX_SHOWN, rule->text,
			              key);
	return decide("sign", NULL, "ssh.sign does not list %.*s",
	              (int)MIN(namespace.size, MAX_SHOWN), namespace.data);
}

static struct ssh_decision check_login(const struct proxy_config *config,
                                       const struct ssh_binding *binding, struct wire data,
                                       const char *key)
{
	struct wire id = wire_string(&data);
	bool is_login = wire_number(&data, 1) == USERAUTH_REQUEST;
	struct wire user = wire_string(&data), service = wire_string(&data);
	struct wire method = wire_string(&data);
	bool names_host = wire_is(method, "publickey-hostbound-v00@openssh.com");
	const struct ssh_rule *host = binding->host;

	is_login &= wire_number(&data, 1) == 1 && wire_is(service, "ssh-connection") &&
	            (names_host || wire_is(method, "publickey"));
	wire_string(&data); /* the algorithm */
	wire_string(&data); /* the user's key */
	if (names_host && !find_host(config, wire_string(&data)))
		host = NULL;
	if (!is_login || !wire_is_finished(&data))
		return decide("sign", NULL, "this is neither a login nor a signed file");
	if (binding->fault)
		return decide("login", NULL, "%s", binding->fault);
	if (!host || !wire_equals(id, binding->session_id, binding->session_id_size))
		return decide(
			"login", NULL,
			"the client has not proved which server this is, as OpenSSH 8.9 does");
	return decide("login", host, "as %.*s, with SHA256:%s", (int)MIN(user.size, MAX_SHOWN),
	              user.data, key);
}

static struct ssh_decision check_sign_request(const struct proxy_config *config,
                                              const struct ssh_binding *binding,
                                              struct wire request)
{
	_cleanup_free_ char *key = fingerprint(wire_string(&request));
	struct wire data = wire_string(&request), rest = data;

	wire_number(&request, 4); /* flags, which choose RSA's digest */
	if (!wire_is_finished(&request))
		return decide("sign", NULL, "malformed signature request");
	if (!wire_is(wire_take(&rest, strlen(SIGNATURE_MAGIC)), SIGNATURE_MAGIC))
		return check_login(config, binding, data, key);
	if (binding->fault)
		return decide("sign", NULL, "%s", binding->fault);
	return check_signature(config, rest, key);
}

struct ssh_decision ssh_filter(const struct proxy_config *config, struct ssh_binding *binding,
                               struct wire request)
{
	unsigned type = wire_number(&request, 1);

	if (type == AGENT_REQUEST_IDENTITIES && wire_is_finished(&request))
		return (struct ssh_decision){.allowed = true};
	if (type == AGENT_SIGN_REQUEST)
		return check_sign_request(config, binding, request);
	if (type != AGENT_EXTENSION || !wire_is(wire_string(&request), "session-bind@openssh.com"))
		return decide("agent", NULL,
		              "the agent only lists keys and signs; this is request %u", type);
	/* ssh binds every session, even one that needs no key, so a fault is reported only later.
	 */
	if (!binding->fault)
		binding->fault = bind_session(config, binding, request);
	return (struct ssh_decision){.allowed = !binding->fault};
}
