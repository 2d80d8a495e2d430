// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "policy/model/environment.h"
#include "policy/model/request.h"

#define ONE(keys) "credentials:\n- {name: a, " keys "}\n"
#define SOURCE "from: {env: A}, "
#define BASE SOURCE "hosts: [api.example], basic: u"

TEST(a_bad_credential_is_told_its_fix)
{
	static const char *const cases[][2] = {
		{"credentials: {name: a}", "is a list"},
		{"credentials: [{" BASE "}]", "needs a name"},
		{"credentials: [{name: 'a b'}]", "letters, digits"},
		{ONE("hosts: [a], basic: u"), "one source"},
		{ONE("from: {env: A, file: f}, hosts: [a], basic: u"), "one source"},
		{ONE("from: {env: $A}"), "bare name"},
		{ONE("from: {file: '*.key'}"), "no wildcard"},
		{ONE("from: {command: gh auth token}"), "list of words"},
		{ONE(SOURCE "basic: u"), "add 'hosts:'"},
		{ONE(SOURCE "hosts: ['*']"), "to everyone"},
		{ONE(SOURCE "hosts: [192.0.2.1]"), "use a host name"},
		{ONE(SOURCE "hosts: ['localhost:8443']"), "use a host name"},
		{ONE(SOURCE "hosts: ['a:80']"), "only over TLS"},
		{ONE(SOURCE "hosts: [a]"), "either 'header:' or 'basic:'"},
		{ONE(BASE ", header: 'K: {secret}'"), "either 'header:' or 'basic:'"},
		{ONE("header: 'K: pasted'"), "one line with {secret}"},
		{ONE("header: \"K: {secret}\\r\\nL: x\""), "one line with {secret}"},
		{ONE("header: 'Host: {secret}'"), "steers"},
		{ONE("basic: 'u:p'"), "only the user name"},
		{ONE(BASE ", requests: null"), "requests has no value"},
		{ONE("requests: [/a]"), "is no request"},
		{ONE("requests: ['get /a']"), "is no request"},
		{ONE("requests: ['TRACE /a']"), "echo"},
		{ONE("requests: ['GET /a?b=c']"), "query"},
		{ONE("requests: ['GET /a**']"), "stands alone"},
		{ONE(BASE ", git: null"), "add 'repos:'"},
		{ONE("git: {repos: ['https://a/b']}"), "is no repository"},
		{ONE("git: {push: [refs/tags/v1]}"), "is no branch"},
		{ONE("host: a"), "did you mean 'hosts'?"},
		{ONE(BASE) "- {name: a, " BASE "}", "p.yaml:3 has a credential called 'a' too"},
	};

	for (size_t i = 0; i < ELEMENTS(cases); i++)
		ASSERT_HAS(compile(cases[i][0], NULL)->error, cases[i][1]);
}

static const char *printed(const char *text)
{
	char *result;
	size_t size;
	FILE *out = must(open_memstream(&result, &size));

	policy_print(&compile(text, NULL)->policy, out);
	fclose(out);
	return keep(result);
}

TEST(printed_credentials_read_back)
{
	const char *once =
		strchr(printed(ONE("from: {file: ~/k}, hosts: a, basic: u, requests: [], "
	                           "git: {repos: a/b, push: c}")),
	               '\n');
	const struct policy *again = &compile(once, NULL)->policy;

	CU_ASSERT_FATAL(again->credentials.count == 1);
	CU_ASSERT(again->credentials.items->has_requests && again->lists[PATH_DENY].count == 1);
	ASSERT_TEXT(again->credentials.items->fields[FIELD_PUSH].items->text, "c");
}

TEST(sources_are_hidden_without_being_listed)
{
	struct fixture *fixture =
		compile("env: {keep: [A], set: {B: x}}\n" ONE(
				BASE ", env: B") "- {name: b, from: "
	                                         "{file: ~/key}, hosts: a, basic: u}",
	                NULL);
	_cleanup_(strings_clear) strings inside = {};

	policy_filter_environment(&fixture->policy, (char *[]){"A=real", "AB=1", NULL}, &inside);
	CU_ASSERT_FATAL(inside.count == 2);
	ASSERT_TEXT(inside.items[0], "AB=1");
	ASSERT_TEXT(inside.items[1], "B=cordon-stand-in-a");
	CU_ASSERT(!decide_file(&fixture->ruleset, "/home/u/key", false).allowed);
	CU_ASSERT(decide_file(&fixture->ruleset, "/home/u/keys", false).allowed);
}

TEST(a_credentials_host_is_reachable_but_not_open)
{
	const struct ruleset *ruleset =
		&compile("network: {allow: [b.example], deny: [c.example]}\n" ONE(
				 SOURCE "hosts: ['*.example'], basic: u"),
	                 NULL)
			 ->ruleset;

	CU_ASSERT(names_check(&ruleset->names, "a.example", 443).only_credential);
	CU_ASSERT(!names_check(&ruleset->names, "a.example", 80).allowed);
	CU_ASSERT(!decide_host(ruleset, "a.example", 443).allowed);
	CU_ASSERT(names_check(&ruleset->names, "b.example", 443).has_credential);
	CU_ASSERT(decide_host(ruleset, "b.example", 443).allowed);
	CU_ASSERT(!names_check(&ruleset->names, "c.example", 443).has_credential);
}

TEST(globs_over_names)
{
	static const char *const yes[][2] = {
		{"/a/**", "/a"},          {"/a/**", "/a/b/c/"}, {"/**", "/"},
		{"/a/*/c", "/a/b/c"},     {"/**/c", "/a/c/c"},  {"a/*-x", "a/b-x"},
		{"**/b/**/d", "b/b/c/d"},
	};
	static const char *const no[][2] = {
		{"/a/**", "/ab"},    {"/a/*", "/a/b/c"}, {"/a/*", "/a/"}, {"/a", "/a/"},
		{"/a/*/c", "/a//c"}, {"/**/c", "/c/a"},  {"/a", "/A"},    {"/a/b", "/a"},
	};

	for (size_t i = 0; i < ELEMENTS(yes); i++)
		CU_ASSERT(glob_matches(yes[i][0], yes[i][1]));
	for (size_t i = 0; i < ELEMENTS(no); i++)
		CU_ASSERT(!glob_matches(no[i][0], no[i][1]));
}

TEST(paths_that_a_server_might_resolve)
{
	static const char *const plain[] = {"/", "/a..b/.c/...", "/a%20b/100%25", "/caf%C3%A9",
	                                    "/a//b"};
	static const char *const odd[] = {
		"/a/..",    "/./a",        "/%2e/a",  "/.%2E/a",    "/..;x/a",  "/..%20/a",
		"/a%2fb",   "/a%5Cb",      "/a\\b",   "/a%252f",    "/%25252e", "/a%00",
		"/%c0%afa", "/\xc0\xae/a", "/%u002f", "/%25252525", "*",
	};

	for (size_t i = 0; i < ELEMENTS(plain); i++)
		CU_ASSERT(path_is_plain(plain[i]));
	for (size_t i = 0; i < ELEMENTS(odd); i++)
		ASSERT_TEXT(path_is_plain(odd[i]) ? odd[i] : "refused", "refused");
}

/* The name of the credential that matches, or else the refusal. */
static const char *outcome(const char *rules, const char *method, const char *target)
{
	struct credential_match match =
		request_match(&compile(rules, NULL)->policy,
	                      &(struct request){"api.example", 443, method, target});

	return match.refusal
	               ?: keep(xformat("%s%s", match.credential->fields[FIELD_NAME].items->text,
	                               match.pushes ? " pushes" : ""));
}

TEST(an_escaped_slash_passes_only_where_a_rule_spells_it)
{
	static const char rules[] = ONE(BASE ", requests: ['GET /@acme%2F*', 'GET /open/**']");
	char target[] = "/@acme%2Fpkg?a=%2f";

	ASSERT_TEXT(outcome(rules, "GET", "/@acme%2fpkg"), "a");
	ASSERT_HAS(outcome(rules, "GET", "/@acme%2f.."), "encoded separator");
	ASSERT_HAS(outcome(rules, "GET", "/@acme%2fa%2fb"), "encoded separator");
	ASSERT_HAS(outcome(rules, "GET", "/open/a%2fb"), "encoded separator");
	ASSERT_TEXT(outcome(ONE(BASE), "GET", "/a%2fb"), "a");
	ASSERT_HAS(outcome(ONE(BASE), "GET", "/a%2f..%2fb"), "encoded separator");
	ASSERT_TEXT(outcome(rules, "GET", "/open/a?b=%2f../"), "a");
	ASSERT_HAS(outcome(ONE(BASE ", requests: []"), "GET", "/"), "no entry");
	path_unescape_slashes(target);
	ASSERT_TEXT(target, "/@acme/pkg?a=%2f");
}

TEST(no_broader_credential_gets_round_git)
{
	static const char rules[] = ONE(BASE) "- {name: g, " BASE ", git: {repos: [acme/app.git]}}";

	ASSERT_TEXT(outcome(rules, "GET", "/acme/app/archive.zip"), "a");
	ASSERT_TEXT(outcome(rules, "GET", "/acme/app/info/refs?service=git-upload-pack"), "g");
	ASSERT_TEXT(outcome(rules, "POST", "/acme/app.git/git-receive-pack"), "g pushes");
	ASSERT_HAS(outcome(rules, "POST", "/acme/other/git-receive-pack"), "does not list");
	ASSERT_HAS(outcome(rules, "POST", "/acme/app/GIT-receive-pac%6b"), "neither");
	ASSERT_HAS(outcome(rules, "POST", "/acme/app/git-receive-pack/"), "neither");
	ASSERT_HAS(outcome(rules, "POST", "/acme/app/git-receive-pack?/git-upload-pack"),
	           "neither");
	ASSERT_HAS(outcome(rules, "POST", "/git-upload-pack"), "neither");
	ASSERT_HAS(outcome(rules, "GET", "/acme/other/info//refs?service=git-upload-pack"),
	           "neither");
	ASSERT_HAS(outcome(rules, "GET", "/acme/other/info;a/refs"), "neither");
	ASSERT_HAS(outcome(rules, "GET", "/acme/other.git/HEAD"), "neither");
	ASSERT_HAS(outcome(rules, "GET", "/acme/other/objects/info/packs"), "neither");
	ASSERT_HAS(outcome(rules, "GET", "/acme/other/objects/pack/pack-1.pack"), "neither");
	ASSERT_HAS(outcome(rules, "GET", keep(xformat("/acme/other/objects/ab/%038d", 0))),
	           "neither");
	ASSERT_TEXT(outcome(rules, "GET", "/acme/app/blob/HEAD"), "a");
	ASSERT_TEXT(outcome(rules, "GET", "/acme/app/raw/src/objects/info/panel.ts"), "a");
	ASSERT_TEXT(outcome(rules, "GET", keep(xformat("/acme/app.git/info/lfs/objects/%064d", 0))),
	            "a");
}

TEST(only_listed_branches_are_pushed)
{
	const struct credential *credential =
		compile(ONE(BASE ", git: {repos: r, push: ['agent/*', 'deep/**']}"), NULL)
			->policy.credentials.items;

	CU_ASSERT_PTR_NULL(push_refusal(credential, "refs/heads/agent/fix", false));
	CU_ASSERT_PTR_NULL(push_refusal(credential, "refs/heads/deep/a/b", false));
	ASSERT_HAS(push_refusal(credential, "refs/heads/agent/a/b", false), "does not list");
	ASSERT_HAS(push_refusal(credential, "refs/heads/agent/fix", true), "deleted");
	ASSERT_HAS(push_refusal(credential, "refs/heads/deep/../main", false), "no ref name");
	ASSERT_HAS(push_refusal(credential, "refs/tags/agent/v1", false), "tags");
	ASSERT_HAS(push_refusal(credential, "refs/for/agent/fix", false), "only branches");
}
