// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whole conversations. The first byte chooses the version, and whether the server is an upstream
 * proxy. Then come turns, each a byte that says who speaks, a byte of length, and that many bytes.
 * An empty turn hangs up.
 */

#include "fuzz.h"

#include "proxy/rig.h"
#include <sys/param.h>

static const char rules[] =
	"version: 1\n"
	"network: {allow: [api.example]}\n"
	"credentials:\n"
	"- {name: a, from: {env: A}, hosts: api.example, header: 'Key: {secret}',\n"
	"   requests: ['* /open/**'], git: {repos: app, push: 'agent/*'}, graphql: 'query a'}\n"
	"- {name: b, from: {env: B}, hosts: api.example, aws: {service: s3, region: r},\n"
	"   requests: ['* /bucket/**']}";

/* What the server was sent reads back without fault, and has the secret only where it belongs. */
static void check_requests(struct evbuffer *sent, bool forwards)
{
	_cleanup_(evbuffer_freep) struct evbuffer *body = evbuffer_new();
	struct http_reader reader = {};
	enum http_step step;
	const char *value;

	while ((step = http_read(&reader, sent, body)) != HTTP_MORE) {
		assert(step != HTTP_BAD);
		if (step == HTTP_HEAD && http_find(&reader.head, "key", &value) &&
		    streq(value, RIG_SECRET))
			assert(startswith(reader.head.target, "/open") ||
			       startswith(reader.head.target, "/app") ||
			       endswith(reader.head.target, "/graphql"));
		if (step == HTTP_HEAD && forwards)
			assert(startswith(reader.head.target, "http://api.example") &&
			       strchr("/", reader.head.target[strlen("http://api.example")]));
		if (step == HTTP_HEAD && http_find(&reader.head, "upgrade", &value))
			break;
		if (step == HTTP_END)
			http_reader_reset(&reader);
	}
	http_reader_reset(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct scope scope = {"/none", "/none", "/none"};
	static const struct upstream upstream = {.credentials = "user:password"};
	bool forwards = size && (data[0] & 3) == 2;
	static struct ruleset ruleset;
	static struct policy policy;
	_cleanup_(rig_freep) struct rig *rig = NULL;
	char *error = NULL;

	if (!ruleset.policy) {
		policy_load_text(&policy, "fuzz", rules, strlen(rules), &error);
		ruleset_compile(&policy, &scope, &(struct network_facts){}, &ruleset, &error);
		assert(!error);
	}
	/* The fuzzer learns strings from comparisons, this one among them. */
	if (!size || memmem(data, size, RIG_SECRET, 4))
		return 0;
	rig = rig_new(&ruleset, data[0] & 1);
	rig->pair->upstream = forwards ? &upstream : NULL;
	for (size_t at = 1, length; at + 2 <= size; at += 2 + length) {
		length = MIN(data[at + 1], size - at - 2);
		rig_send(rig, data[at] & 1, length ? data + at + 2 : NULL, length);
	}
	assert(evbuffer_search(rig->to_client, RIG_SECRET, strlen(RIG_SECRET), NULL).pos < 0);
	if (!(data[0] & 1))
		check_requests(rig->to_server, forwards);
	rig_send(rig, true, NULL, 0);
	assert(!rig->server.body_bytes && !rig->server.header_bytes);
	return 0;
}
