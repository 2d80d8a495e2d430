// SPDX-License-Identifier: GPL-2.0-only
/* An import is judged by what the compiled result allows. */

#include "test.h"

#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"
#include "tools/import/import.h"

struct result {
	const struct ruleset *rules;
	char *policy, *report, *error;
};

/* The settings are written with ' for ". */
static struct result import_at(enum import_format format, const char *path, const char *settings)
{
	struct scope scope = {"/home/u/p", "/home/u", "/home/u/p", "/home/u/p/.git"};
	_cleanup_(import_clear) struct import import = {format, "s.json", path, &scope};
	struct result result = {.report = ""};
	char *text = keep(xstrdup(settings));
	struct fixture *fixture;

	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';
	if (import_read(&import, text, strlen(text)) < 0)
		return (struct result){.error = keep(TAKE_PTR(import.error))};
	for_each(remark, &import.remarks)
		result.report = keep(xformat("%s%s: %s: %s\n", result.report,
		                             outcome_names[remark->outcome], remark->key ?: "",
		                             remark->text ?: ""));
	result.policy = keep(draft_format(&import.draft));
	fixture = compile(strstr(result.policy, "version: 1\n") + strlen("version: 1\n"), NULL);
	CU_ASSERT_PTR_NULL_FATAL(fixture->error);
	result.rules = &fixture->ruleset;
	return result;
}

static struct result srt(const char *settings)
{
	return import_at(IMPORT_SRT, "/home/u/.srt-settings.json", settings);
}

static struct result claude(const char *settings)
{
	return import_at(IMPORT_CLAUDE, "/home/u/p/.claude/settings.json", settings);
}

/* "rw", "r" or "-", for a path from the project. */
static const char *mode(struct result result, const char *path)
{
	path = path[0] == '/' ? path : keep(xformat("/home/u/p/%s", path));
	if (path_match_allows(path_match_of(result.rules, path, ACCESS_WRITE)))
		return "rw";
	return path_match_allows(path_match_of(result.rules, path, ACCESS_READ)) ? "r" : "-";
}

static bool reaches(struct result result, const char *name, uint16_t port)
{
	return names_check(&result.rules->names, name, port).allowed;
}

TEST(srt_grants_nothing_by_itself)
{
	struct result result = srt("{'filesystem': {}, 'network': {'allowedDomains': []}}");

	ASSERT_TEXT(mode(result, "a"), "r");
	CU_ASSERT(!reaches(result, "a.test", 443));
}

TEST(domains)
{
	struct result result = srt("{'network': {'allowedDomains': ['a.test', '*.w.test', "
	                           "'p.test:8443', '[::1]', 'é.test'],"
	                           " 'deniedDomains': ['no.w.test', '*:25'], "
	                           "'deniedResolvedAddresses': ['10.1.2.3/8', 'fc00::/7']}}");

	CU_ASSERT(reaches(result, "a.test", 22) && reaches(result, "x.y.w.test", 9) &&
	          reaches(result, "p.test", 8443));
	CU_ASSERT(!reaches(result, "w.test", 443) && !reaches(result, "p.test", 443));
	CU_ASSERT(!reaches(result, "no.w.test", 22) && !reaches(result, "a.test", 25));
	CU_ASSERT(decide_address(result.rules, &(struct endpoint){{0, 1}, 5}).allowed);
	ASSERT_HAS(result.policy, "10.0.0.0/8");
	ASSERT_HAS(result.policy, "[fc00::/7]");
	ASSERT_HAS(result.report, "unsupported: network.allowedDomains: é.test");
}

TEST(reading_is_reopened_and_deny_write_always_wins)
{
	struct result result =
		srt("{'filesystem': {'denyRead': ['/home', '**/.env', '~/same', '/srv'],"
	            " 'allowRead': ['.', '~/same', 'locked/pub'], 'allowWrite': ['.', "
	            "'/srv/out/**', '/srv/ro/in'],"
	            " 'denyWrite': ['locked/', '/srv/ro']}}");

	ASSERT_TEXT(mode(result, "/home/u/other"), "-");
	ASSERT_TEXT(mode(result, "src/a.c"), "rw");
	ASSERT_TEXT(mode(result, "src/.env"), "-");
	ASSERT_TEXT(mode(result, "/opt/.env"), "r");
	ASSERT_TEXT(mode(result, "/home/u/same/a"), "r");
	ASSERT_TEXT(mode(result, "/srv/a"), "-");
	ASSERT_TEXT(mode(result, "/srv/out/a"), "rw");
	ASSERT_TEXT(mode(result, "/srv/ro/in/a"), "r");
	ASSERT_TEXT(mode(result, "locked"), "r");
	ASSERT_TEXT(mode(result, "locked/pub/a"), "r");
}

TEST(a_lock_holds_in_whichever_directory_the_policy_is_used)
{
	struct result result = srt("{'filesystem': {'denyRead': ['/home'], 'allowWrite': ['.'], "
	                           "'denyWrite': ['~/kept']}}");

	ASSERT_TEXT(mode(result, "a"), "rw");
	ASSERT_HAS(result.policy, "\"~/kept/**/*\"");
}

TEST(an_exception_with_wildcards_unlocks_nothing)
{
	struct result result = srt("{'filesystem': {'denyRead': ['**/.env*'], 'allowWrite': ['.'],"
	                           " 'allowRead': ['**/*.json']}}");

	ASSERT_TEXT(mode(result, ".vscode/tasks.json"), "r");
	ASSERT_TEXT(mode(result, ".git/hooks/a.json"), "r");
	ASSERT_TEXT(mode(result, ".mcp.json"), "r");
	ASSERT_TEXT(mode(result, "package.json"), "rw");

	result = srt("{'filesystem': {'denyRead': ['**/.env*'], 'allowWrite': ['.'],"
	             " 'allowRead': ['**/.env.example'], 'denyWrite': ['.env*']}}");
	ASSERT_TEXT(mode(result, ".env.example"), "r");
	ASSERT_HAS(result.report, "warning: all of ./**/.env.example is locked");
}

TEST(deny_write_wins_over_every_pairing)
{
	static const char *const globs[] = {"a",       "a/b",      "a/*",    "*/b",     "**/b",
	                                    "**/*.x",  "a/**/c.x", "*",      "a*",      "**/c*",
	                                    "?/b/c.x", "*/*/c.x",  "**/b/*", "**/*c.x", "**/c.*"};
	static const char *const paths[] = {"a",   "a/b",     "a/b/c.x", "a/c.x",
	                                    "d/b", "d/b/c.x", "c.x",     "ab/c.x"};

	for (size_t i = 0; i < ELEMENTS(globs) * ELEMENTS(globs); i++) {
		const char *lock = globs[i / ELEMENTS(globs)], *open = globs[i % ELEMENTS(globs)];
		const struct ruleset *locks =
			&compile(keep(xformat("files: {readonly: './%s'}", lock)), NULL)->ruleset;
		struct result result =
			srt(keep(xformat("{'filesystem': {'denyRead': ['/srv'], 'allowWrite': "
		                         "['.'], 'allowRead': ['%s'], 'denyWrite': ['%s']}}",
		                         open, lock)));

		for (size_t j = 0; j < ELEMENTS(paths); j++) {
			const char *path = keep(xformat("/home/u/p/%s", paths[j]));

			if (path_match_of(locks, path, ACCESS_WRITE).restriction &&
			    !streq(mode(result, path), "r"))
				ASSERT_TEXT(keep(xformat("%s lifts %s from %s", open, lock, path)),
				            "");
		}
	}
}

TEST(what_is_always_locked_there)
{
	struct result result = srt("{'filesystem': {'allowWrite': ['.']}}");

	ASSERT_TEXT(mode(result, ".git/hooks/pre-commit"), "r");
	ASSERT_TEXT(mode(result, ".git/config"), "r");
	ASSERT_TEXT(mode(result, ".mcp.json"), "r");
	ASSERT_TEXT(mode(result, "node_modules/a/.vscode/x"), "rw");
	ASSERT_TEXT(mode(srt("{'filesystem': {'allowWrite': ['.'], 'allowGitConfig': true}}"),
	                 ".git/config"),
	            "rw");
}

TEST(globs)
{
	struct result result = srt("{'filesystem': {'denyRead': ['key[0-2x].txt', '**.pem', "
	                           "'a**z', '{a,b}', '$HOME', '~x', 'sp ']}}");
	static const char *const denied[] = {"key1.txt", "keyx.txt", "c.pem", "d/e/c.pem", "abz",
	                                     "a/b/cz",   "{a,b}",    "$HOME", "~x",        "sp "};

	for (size_t i = 0; i < ELEMENTS(denied); i++)
		ASSERT_TEXT(mode(result, denied[i]), "-");
	ASSERT_TEXT(mode(result, "key3.txt"), "r");
	ASSERT_TEXT(mode(result, "b"), "r");
}

TEST(a_restriction_that_cannot_be_kept_stops_the_import)
{
	ASSERT_HAS(srt("{'filesystem': {'denyRead': ['[!a]']}}").error,
	           "filesystem.denyRead: [!a]: cordon has no [sets]");
	ASSERT_HAS(srt("{'network': {'deniedDomains': ['https://a.test']}}").error, "is a URL");
	ASSERT_HAS(srt("{'filesystem': {'denyRead': '~/.ssh'}}").error,
	           "filesystem.denyRead takes a list");
	ASSERT_HAS(srt("{'filesystem': {'denyRead': [1]}}").error, "only strings");
	ASSERT_HAS(srt("{'filesystem': {'denyRead': [], 'denyRead': []}}").error, "merge the two");
	ASSERT_HAS(srt("{'filesystem': {},\n}").error, "s.json:2:1: ");
	ASSERT_HAS(srt("{'filesystem': {").error, "cut short");
	ASSERT_HAS(srt(" \n").error, "is empty");
	ASSERT_HAS(srt("{'sandbox': {}}").error, "use `cordon import claude`");
	ASSERT_HAS(claude("{'network': {}}").error, "use `cordon import srt`");
}

TEST(every_key_is_reported)
{
	struct result result =
		srt("{'filesystem': {'allowWrite': ['*.log'], 'denyRead': []},"
	            " 'network': {'allowUnixSockets': ['/run/a'], 'allowLocalBinding': true, "
	            "'httpProxyPort': 1,"
	            " 'parentProxy': {'https': 'http://s.test:1', 'http': 'http://p.test:1'}}, "
	            "'ripgrep': {}}");

	ASSERT_HAS(result.report, "changed: filesystem.allowWrite: *.log: warning: ");
	ASSERT_HAS(result.report, "carried over: filesystem.denyRead");
	ASSERT_HAS(result.report, "changed: network.allowUnixSockets: /run/a: warning: ");
	ASSERT_HAS(result.report, "changed: network.allowLocalBinding: warning: ");
	ASSERT_HAS(result.report, "unsupported: network.httpProxyPort");
	ASSERT_HAS(result.report, "unsupported: ripgrep");
	ASSERT_HAS(result.policy, "upstream: \"http://s.test:1\"");
}

TEST(a_secret_with_no_hosts_goes_nowhere)
{
	struct result result =
		srt("{'network': {'allowedDomains': ['a.test']}, 'credentials': {'envVars':"
	            " [{'name': 'A', 'mode': 'mask'}, {'name': 'B', 'mode': 'deny'}],"
	            " 'files': [{'path': '~/.tok', 'mode': 'mask', 'extract': '(.)', "
	            "'injectHosts': ['a.test']}]}}");

	CU_ASSERT_PTR_NULL(strstr(result.policy, "credentials:"));
	CU_ASSERT_EQUAL(result.rules->policy->lists[LIST_DROP].count, 2);
	ASSERT_TEXT(mode(result, "/home/u/.tok"), "-");
	ASSERT_HAS(result.report, "A is withheld, not masked: with no injectHosts");
}

TEST(a_masked_secret_goes_to_its_own_hosts)
{
	struct result result =
		srt("{'credentials': {'envVars': [{'name': 'GH_TOKEN', 'mode': 'mask', "
	            "'injectHosts': ['a.test', 'b.test']}],"
	            " 'files': [{'path': '~/.tok', 'mode': 'mask', 'injectHosts': ['c.test']}]}}");

	CU_ASSERT_PTR_NULL_FATAL(result.error);
	ASSERT_HAS(result.policy, "      env: GH_TOKEN\n    env: GH_TOKEN\n    hosts:\n      - "
	                          "a.test\n      - b.test\n");
	ASSERT_HAS(result.policy, "      file: ~/.tok\n");
	ASSERT_HAS(result.report, "changed: credentials.envVars: GH_TOKEN: ");
}

TEST(claude_permissions)
{
	struct result result =
		claude("{'model': 'x', 'permissions': {'additionalDirectories': ['../docs/'],"
	               " 'allow': ['Edit(//srv/out/**)', 'WebFetch(domain:a.test)', 'Bash(ls:*)', "
	               "'Read(//etc/key)'],"
	               " 'deny': ['Read(.env)', 'Read(./top)', 'Read(//etc/key)', 'Edit(/ci/**)', "
	               "'Read(~/x)', 'WebFetch(domain:b.a.test)']}}");

	ASSERT_TEXT(mode(result, "a"), "rw");
	ASSERT_TEXT(mode(result, "/home/u/docs/a"), "rw");
	ASSERT_TEXT(mode(result, "/srv/out/a"), "rw");
	ASSERT_TEXT(mode(result, "deep/er/.env"), "-");
	ASSERT_TEXT(mode(result, "top"), "-");
	ASSERT_TEXT(mode(result, "deep/top"), "rw");
	ASSERT_TEXT(mode(result, "/etc/key"), "-");
	ASSERT_TEXT(mode(result, "ci/run"), "r");
	ASSERT_TEXT(mode(result, "/home/u/x"), "-");
	ASSERT_TEXT(mode(result, ".claude/settings.json"), "r");
	CU_ASSERT(reaches(result, "a.test", 443));
	ASSERT_HAS(result.report, "unsupported: permissions: 1 Bash(...) rule:");
	ASSERT_HAS(result.report, "unsupported: model");
	ASSERT_HAS(result.report, "-p claude-code");
}

TEST(claude_user_settings_start_in_their_own_directory)
{
	struct result result =
		import_at(IMPORT_CLAUDE, "/home/u/.claude/settings.json",
	                  "{'sandbox': {'filesystem': {'allowWrite': ['./out', '/abs']}},"
	                  " 'permissions': {'deny': ['Read(/private)', 'Read(./here)']}}");

	ASSERT_TEXT(mode(result, "/home/u/.claude/out/a"), "rw");
	ASSERT_TEXT(mode(result, "/abs/a"), "rw");
	ASSERT_TEXT(mode(result, "/home/u/.claude/private"), "-");
	ASSERT_TEXT(mode(result, "here"), "-");
}

static struct result claude_user(const char *settings)
{
	return import_at(IMPORT_CLAUDE, "/home/u/.claude/settings.json", settings);
}

/* The same policy as `cordon run -p claude-code -p FILE` has it. */
static struct result with_agent(struct result result)
{
	const char *body = strstr(result.policy, "version: 1\n") + strlen("version: 1\n");
	struct fixture *fixture = compile(keep(xformat("include: claude-code\n%s", body)), NULL);

	CU_ASSERT_PTR_NULL_FATAL(fixture->error);
	result.rules = &fixture->ruleset;
	return result;
}

TEST(an_unknown_key_that_may_restrict_stops_the_import)
{
	ASSERT_HAS(srt("{'filesystem': {'denyReed': []}}").error,
	           "filesystem.denyReed is unknown, and may restrict something; did you mean "
	           "'denyRead'?");
	ASSERT_HAS(srt("{'filesystem': {'deny': ['a']}}").error, "filesystem.deny is unknown");
	ASSERT_HAS(srt("{'denyRead': ['a']}").error, "denyRead is unknown");
	ASSERT_HAS(srt("{'credentials': {'envVars': [{'name': 'A', 'mode': 'deny', 'only': 1}]}}")
	                   .error,
	           "envVars.only is unknown");
	ASSERT_HAS(srt("{'network': {'parentProxy': {'https': 'ftp://p.test'}}}").error,
	           "network.parentProxy.https: ");
	ASSERT_HAS(claude("{'sandbox': {'network': {'allowNew': false}}}").error,
	           "allowNew is unknown");
	ASSERT_HAS(claude("{'permissions': {'read': {}}}").error, "permissions.read is unknown");
	ASSERT_HAS(claude("{'sandbx': {}}").error, "did you mean 'sandbox'?");
	ASSERT_HAS(claude("{'sandbox': {}, 'network': {}}").error, "network is unknown");
	ASSERT_HAS(claude("{'ignorePatterns': ['a']}").error, "ignorePatterns is unknown");
	ASSERT_HAS(claude("{'sandbox': {'filesystem': {'deny': [{'path': 'a', 'if': 1}]}}}").error,
	           "deny.if is unknown");
	ASSERT_HAS(claude("{'sandbox': {'filesystem': {'deny': [{'path': []}]}}}").error,
	           "is a path");
	ASSERT_HAS(claude("{'sandbox': {'network': {'deny': [{'path': '/a'}]}}}").error,
	           "is a domain");
	ASSERT_HAS(claude("{'sandbox': {'network': {'deny': ['a.*.test']}}}").error,
	           "network.deny: ");
	ASSERT_HAS(claude("{'permissions': {'deny': ['Read(.env']}}").error,
	           "write it as Read(PATH)");
	CU_ASSERT_PTR_NULL(claude("{'$schema': 'a', 'theme': 'a', 'deniedModels': [], 'sandbox': "
	                          "{'//': 'a', 'limits': 'all'}}")
	                           .error);
}

TEST(claude_lists_of_entries)
{
	struct result result =
		claude("{'sandbox': {'filesystem': {'allow': ['/srv/a', {'path': ['/srv/b', "
	               "'/srv/no/in']}],"
	               " 'deny': ['/srv/no', {'path': ['ci', 'cd'], 'access': 'write'}, 'part'], "
	               "'allowRead': ['part/pub'],"
	               " 'ask': [{'path': 'maybe', 'reason': 'a'}]},"
	               " 'network': {'allowedDomains': ['*.test'], 'ask': ['c.test'], 'allow': "
	               "['a.example', {'domain': 'b.example', 'access': 'read'}],"
	               " 'deny': ['a.test', {'domain': ['b.test'], 'path': '/admin'}]}}}");

	ASSERT_TEXT(mode(result, "/srv/a/x"), "rw");
	ASSERT_TEXT(mode(result, "/srv/b/x"), "rw");
	ASSERT_TEXT(mode(result, "/srv/no/in/x"), "-");
	ASSERT_TEXT(mode(result, "cd/x"), "r");
	ASSERT_TEXT(mode(result, "part/x"), "-");
	ASSERT_TEXT(mode(result, "part/pub/x"), "r");
	ASSERT_TEXT(mode(result, "maybe"), "-");
	CU_ASSERT(reaches(result, "d.test", 443) && reaches(result, "a.example", 443));
	CU_ASSERT(!reaches(result, "a.test", 443) && !reaches(result, "b.test", 443) &&
	          !reaches(result, "c.test", 443) && !reaches(result, "b.example", 443));
	ASSERT_HAS(result.report, "b.test: all of it is refused");
	ASSERT_HAS(result.report, "/srv/no/in: warning: it reopens nothing");
}

TEST(the_credential_stores_are_denied_by_default)
{
	const char *none = "{'sandbox': {'credentials': {'preset': 'none'}}}";
	const char *reopened = "{'sandbox': {'filesystem': {'allowRead': ['~/.aws']}}}";
	struct result result = claude("{'sandbox': {'filesystem': {'allowWrite': ['~']}}}");

	ASSERT_TEXT(mode(result, "/home/u/.ssh/id_ed25519"), "-");
	ASSERT_TEXT(mode(result, "/home/u/.ssh/known_hosts"), "r");
	ASSERT_TEXT(mode(result, "/home/u/.claude/.credentials.json"), "-");
	ASSERT_TEXT(mode(with_agent(result), "/home/u/.claude/.credentials.json"), "rw");
	ASSERT_TEXT(mode(with_agent(result), "/home/u/.ssh/config"), "-");
	ASSERT_TEXT(mode(claude_user(none), "/home/u/.aws/config"), "r");
	ASSERT_TEXT(mode(claude(none), "/home/u/.aws/config"), "-");
	ASSERT_TEXT(mode(claude_user(reopened), "/home/u/.aws/config"), "r");
	/* The file's own exception outranks the shipped denial, so no option is needed. */
	ASSERT_HAS(claude_user(reopened).report, "-p FILE -- claude");
	ASSERT_TEXT(mode(with_agent(claude_user(reopened)), "/home/u/.aws/config"), "r");
	ASSERT_TEXT(mode(claude(reopened), "/home/u/.aws/config"), "-");
	ASSERT_TEXT(mode(with_agent(claude("{'permissions': {'deny': ['Read(~/.ssh/**)']}}")),
	                 "/home/u/.ssh/a.pub"),
	            "-");
	ASSERT_TEXT(mode(claude("{'sandbox': {'filesystem': {'disabled': true}}}"), "/srv/a"), "r");
}

TEST(reads_outside_the_working_directories_are_blocked)
{
	const char *settings = "{'permissions': {'blockReadsOutsideWorkingDirectories': true, "
			       "'additionalDirectories': ['/srv/d']},"
			       " 'sandbox': {'filesystem': {'allowRead': ['~/a'], 'allowWrite': "
			       "['~/b', '/tmp/c']}}}";
	struct result result = claude(settings);

	ASSERT_TEXT(mode(result, "a"), "rw");
	ASSERT_TEXT(mode(result, "/srv/d/a"), "rw");
	ASSERT_TEXT(mode(result, "/tmp/c"), "rw");
	ASSERT_TEXT(mode(result, "/usr/bin/git"), "r");
	ASSERT_TEXT(mode(result, "/home/u/.gitconfig"), "r");
	ASSERT_TEXT(mode(result, "/run/media/u/a"), "-");
	ASSERT_TEXT(mode(result, "/home/u/a"), "-");
	ASSERT_TEXT(mode(result, "/home/u/b"), "-");
	ASSERT_TEXT(mode(with_agent(result), "/srv/e"), "-");
	ASSERT_TEXT(mode(claude_user(settings), "/home/u/a"), "r");
	ASSERT_TEXT(mode(claude_user(settings), "/home/u/b"), "rw");
}

TEST(one_directory_is_restricted_at_any_depth)
{
	struct result result =
		claude("{'permissions': {'allow': ['Edit(../o/**)'], 'ask': ['Read(maybe)'], "
	               "'deny': ['Read(secrets/**)',"
	               " 'Edit(ci/**)', 'Read(a/b/**)', 'Read(./top/**)', 'Read(\\\\[id\\\\])']}}");

	ASSERT_TEXT(mode(result, "secrets/a"), "-");
	ASSERT_TEXT(mode(result, "x/y/secrets/a"), "-");
	ASSERT_TEXT(mode(result, "x/ci/a"), "r");
	ASSERT_TEXT(mode(result, "x/a/b/c"), "rw");
	ASSERT_TEXT(mode(result, "x/top/c"), "rw");
	ASSERT_TEXT(mode(result, "x/[id]"), "-");
	ASSERT_TEXT(mode(result, "x/maybe"), "-");
}

TEST(nothing_lifts_a_read_rule)
{
	struct result result = claude(
		"{'sandbox': {'filesystem': {'denyRead': ['both', 'soft'], 'allowWrite': ['~/s/w'],"
		" 'allowRead': ['same', 'both', 'soft', '~/s/r', '**/*.json']}},"
		" 'permissions': {'deny': ['Read(./same)', 'Read(./both)', 'Read(~/s/**)', "
		"'Read(./d/**)']}}");

	ASSERT_TEXT(mode(result, "same"), "-");
	ASSERT_TEXT(mode(result, "both"), "-");
	ASSERT_TEXT(mode(result, "soft"), "rw");
	ASSERT_TEXT(mode(result, "/home/u/s/r"), "-");
	ASSERT_TEXT(mode(result, "/home/u/s/w"), "-");
	ASSERT_TEXT(mode(result, "d/a.json"), "-");
	ASSERT_HAS(result.report,
	           "allowRead: same: warning: it reopens nothing, as Read(./same) in");
	ASSERT_HAS(result.report, "changed: sandbox.filesystem.denyRead: ./soft is not denied");
	CU_ASSERT_PTR_NULL(strstr(result.report, "carried over: sandbox.filesystem.denyRead"));

	result = srt("{'filesystem': {'denyRead': ['~/k'], 'allowRead': ['~/k']}, 'credentials': "
	             "{'files': [{'path': '~/k', 'mode': 'deny'}]}}");
	ASSERT_TEXT(mode(result, "/home/u/k"), "-");
}

TEST(the_working_directory_and_the_agent_outlive_a_denied_home)
{
	struct result result = claude("{'sandbox': {'filesystem': {'denyRead': ['~']}}}");

	ASSERT_TEXT(mode(result, "a"), "rw");
	ASSERT_TEXT(mode(result, "/home/u/.claude/a"), "-");
	ASSERT_HAS(result.report, "--except '~/.claude' ");
	result = claude("{'permissions': {'deny': ['Edit(~/.claude/**)']}}");
	ASSERT_HAS(result.report,
	           "Claude Code itself needs ~/.claude, which Edit(~/.claude/**) closes");
	CU_ASSERT_PTR_NULL(strstr(result.report, "--except"));
}

TEST(every_port_of_the_loopback_is_warned_of)
{
	static const char *const hosts[] = {"localhost", "LOCALHOST:*", "127.0.0.1", "[::1]"};

	for (size_t i = 0; i < ELEMENTS(hosts); i++)
		ASSERT_HAS(srt(keep(xformat("{'network': {'allowedDomains': ['%s']}}", hosts[i])))
		                   .report,
		           "warning: this opens every server");
	ASSERT_HAS(claude("{'permissions': {'allow': ['WebFetch(domain:localhost)']}}").report,
	           "localhost: warning: this opens every server");
	ASSERT_HAS(srt("{'network': {'allowedDomains': ['localhost:3000', '10.0.0.1']}}").report,
	           "carried over: network.allowedDomains");
}

TEST(rules_about_commands_take_one_line)
{
	struct result result = claude("{'permissions': {'allow': ['Bash(ls)', 'Bash(cat:*)'], "
	                              "'deny': ['Bash', 'Read(a)']}}");

	ASSERT_HAS(result.report,
	           "carried over: permissions.deny: \nunsupported: permissions: 3 Bash(...) rules");
	CU_ASSERT(result.report && !strstr(result.report, "permissions.allow"));
}
