// SPDX-License-Identifier: GPL-2.0-only
/* What credentials parse besides HTTP: a refresh, a login, AWS keys, and a request to be signed. */

#include "fuzz.h"

#include "host/credential_login.h"
#include "host/credentials.h"
#include "proxy/credentials/oauth.h"
#include "proxy/credentials/page_links.h"
#include "proxy/credentials/sigv4.h"

/* The lines are the target, and then headers as NAME VALUE. */
static void sign(const struct credential *credential, char *lines)
{
	_cleanup_(http_clear) struct http_head head = {.method = xstrdup("GET"),
	                                               .target = xstrdup(strsep(&lines, "\n"))};
	struct sigv4_scope scope;
	const char *value;

	for (char *line; (line = strsep(&lines, "\n"));) {
		const char *name = strsep(&line, " ");

		http_add(&head, name, line ?: "");
	}
	page_links_rewrite(&head, head.target);
	if (sigv4_find_scope(credential, &head, &scope))
		return;
	assert(streq(scope.service, "s3") || streq(scope.service, "sts"));
	sigv4_hash_body(&scope, NULL, 0);
	sigv4_sign(&head, &scope, "id secret-key token", 0);
	assert(http_find(&head, "authorization", &value) == 1 && strstr(value, "Credential=id/"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct entry services[] = {{.text = "s3"}, {.text = "sts"}};
	static const struct credential credential = {
		.fields[FIELD_AWS_SERVICE] = {.items = services, .count = 2}};
	_cleanup_free_ char *text = xstrndup((const char *)data, size), *keys = NULL, *cause = NULL;
	_cleanup_(refresh_request_clear) struct refresh_request refresh = {};
	uint64_t expires;

	/* A value must not add a field to the form that holds the real token. */
	if (refresh_request_parse((const char *)data, size, "x", &refresh) && !refresh.is_json)
		assert(!strpbrk(refresh.client_id ?: "", "&;=") &&
		       !strpbrk(refresh.client_secret ?: "", "&;="));
	free(login_member(text, "a.b"));
	if (aws_keys_parse(&credential, text, &keys, &expires, &cause) >= 0)
		assert(strchr(keys, ' '));
	sign(&credential, text);
	return 0;
}
