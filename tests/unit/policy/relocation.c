// SPDX-License-Identifier: GPL-2.0-only
/* The test's directory holds the passwd home, u, and the project, u/p. */

#include "test.h"

#include "base/file.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"

/* Puts the test's directory in place of each @. */
static char *placed(const char *text)
{
	const char *at = strchr(text, '@');
	char *result = keep(xstrdup(text));

	for (; at; at = strchr(result, '@'))
		result = keep(xformat("%.*s%s%s", (int)strcspn(result, "@"), result,
		                      keep(getcwd(NULL, 0)), at + 1));
	return result;
}

/* "rw", "r" or "-" for each path. Variables and paths are parted by spaces. */
static const char *rights(const char *variables, const char *text, const char *paths)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_(scope_clear) struct scope scope = {};
	_cleanup_(ruleset_clear) struct ruleset ruleset = {};
	_cleanup_free_ char *error = NULL;
	char *whole = placed(keep(xformat("{version: 1, %s}", text)));
	char *environment[8] = {}, **saved = environ, *rest = placed(variables), *result = "";

	for (size_t i = 0; rest; i++)
		environment[i] = strsep(&rest, " ");
	directories_make(placed("@/u/p/.git"));
	environ = environment;
	scope_find(placed("@/u/p"), placed("@/u"), getuid(), &scope);
	environ = saved;
	if (policy_load_text(&policy, "p.yaml", whole, strlen(whole), &error) < 0 ||
	    ruleset_compile(&policy, &scope, &(struct network_facts){}, &ruleset, &error) < 0)
		return keep(TAKE_PTR(error));
	for (rest = placed(paths); rest;) {
		const char *path = strsep(&rest, " "), *right = "-";

		if (path_match_allows(path_match_of(&ruleset, path, ACCESS_WRITE)))
			right = "rw";
		else if (decide_file(&ruleset, path, false).allowed)
			right = "r";
		result = keep(xformat("%s%s%s", result, right, rest ? " " : ""));
	}
	return result;
}

#define DEFAULT "include: default"

TEST(both_homes_are_covered)
{
	const char *paths = "@/u/.ssh/id @/h/.ssh/id @/h/.ssh/config @/h/.ssh/id.pub @/h/notes";

	ASSERT_TEXT(rights("A=1", DEFAULT, paths), "- r r r r");
	ASSERT_TEXT(rights("HOME=@/h", DEFAULT, paths), "- - r r r");
	ASSERT_TEXT(rights("HOME=../../h//", DEFAULT, paths), "- - r r r");
	ASSERT_TEXT(rights("HOME=@/h", "files: {write: '@', readonly: ~/a}", "@/h/a @/h/b"),
	            "r rw");
	ASSERT_TEXT(rights("HOME=@/h", "files: {deny: '~', except: ~/a}", "@/h/a @/h/b"), "r -");
	ASSERT_TEXT(rights("HOME=@/h*", DEFAULT, "@/h*/.netrc @/hh/.netrc"), "- r");
}

TEST(a_tools_variable_is_covered)
{
	ASSERT_TEXT(rights("XDG_CONFIG_HOME=@/c", DEFAULT, "@/c/gh/hosts @/c/vim @/u/.config/gh"),
	            "- r -");
	ASSERT_TEXT(rights("XDG_DATA_HOME=@/d", "files: {deny: '~/**/*.pem'}", "@/d/a/b.pem @/d/b"),
	            "- r");
	ASSERT_TEXT(rights("KUBECONFIG=@/a::k:~/b", DEFAULT, "@/a @/u/p/k @/u/b @/u/p/l"),
	            "- - - rw");
	ASSERT_TEXT(rights("GNUPGHOME=@/g CARGO_HOME=@/c HISTFILE=@/h", DEFAULT,
	                   "@/g/key @/c/credentials.toml @/c/bin/cargo @/h"),
	            "- - r -");
	ASSERT_TEXT(rights("KUBECONFIG=@/a", "files: {deny: ~/.ssh}", "@/a"), "r");
}

TEST(a_link_in_the_value_is_followed)
{
	directories_make(placed("@/real/deep"));
	CU_ASSERT_EQUAL(symlink("real/deep", "link"), 0);
	ASSERT_TEXT(rights("GNUPGHOME=@/link", DEFAULT, "@/real/deep/key"), "-");
	ASSERT_TEXT(rights("NETRC=@/link/../n", DEFAULT, "@/real/n @/n"), "- r");
}

TEST(a_value_that_is_too_wide_leaves_work_alone)
{
	ASSERT_TEXT(rights("HOME=/", DEFAULT, "/.ssh/id /etc/passwd @/u/p/a"), "- r rw");
	ASSERT_TEXT(rights("HOME=/", "files: {deny: '~'}", "/etc/passwd @/u/a"), "r -");
	ASSERT_TEXT(rights("HOME=.", DEFAULT, "@/u/p/.netrc @/u/p/a"), "- rw");
	ASSERT_TEXT(rights("GNUPGHOME=. KUBECONFIG=/:@/u", DEFAULT, "@/u/p/a @/u/a"), "rw r");
	ASSERT_TEXT(rights("DOCKER_CONFIG=.", DEFAULT, "@/u/p/config.json @/u/p/a"), "- rw");
	ASSERT_TEXT(rights("NETRC=/dev/null HOME=", DEFAULT, "/dev/null @/u/p/.netrc"), "r rw");
}

TEST(exceptions_stay_in_step)
{
	const char *aws = "AWS_CONFIG_FILE=@/c AWS_SHARED_CREDENTIALS_FILE=@/k";

	ASSERT_TEXT(rights(aws, DEFAULT, "@/c @/k"), "- -");
	ASSERT_TEXT(rights(aws, DEFAULT ", files: {except: ~/.aws/config}", "@/c @/k"), "r -");
	ASSERT_TEXT(rights(aws, DEFAULT ", files: {except: '@/c'}", "@/c @/k"), "r -");
	ASSERT_TEXT(rights("KUBECONFIG=~/.kube/dev/config",
	                   DEFAULT ", files: {except: ~/.kube/dev}",
	                   "@/u/.kube/dev/config @/u/.kube/config"),
	            "r -");
}

TEST(a_variable_lifts_no_other_rule)
{
	ASSERT_TEXT(rights("HOME=@/h", DEFAULT ", files: {deny: '@/h'}", "@/h/.ssh/config"), "-");
	ASSERT_TEXT(rights("CODEX_HOME=@/u/.aws", "include: codex", "@/u/.aws/auth.json"), "-");
}

/* ~/.claude.json is in files.checked: `run` writes it, and the rules keep it read-only. */
TEST(an_agent_works_where_its_state_has_moved)
{
	const char *codex = "@/x/auth.json @/x/sessions/a @/x/config.toml @/x/.env";

	ASSERT_TEXT(rights("CODEX_HOME=@/x", DEFAULT, codex), "- r r -");
	ASSERT_TEXT(rights("CODEX_HOME=@/x", "include: codex", codex), "rw rw r r");
	ASSERT_TEXT(rights("HOME=@/h", "include: claude-code",
	                   "@/h/.claude/.credentials.json @/h/.claude.json @/h/.claude/hooks/a "
	                   "@/h/.codex/auth.json @/h/.bashrc"),
	            "rw r r - r");
	ASSERT_TEXT(
		rights("CLAUDE_CONFIG_DIR=@/x", DEFAULT, "@/x/.credentials.json @/x/.claude.json"),
		"- -");
	ASSERT_TEXT(rights("CLAUDE_CONFIG_DIR=@/x", "include: claude-code",
	                   "@/x/.credentials.json @/x/.claude.json @/x/settings.json"),
	            "rw r r");
	ASSERT_TEXT(rights("GEMINI_CLI_HOME=@/x", "include: gemini-cli",
	                   "@/x/.gemini/oauth_creds.json @/x/.gemini/.env @/x/a"),
	            "rw r r");
}

TEST(no_other_grant_follows)
{
	ASSERT_TEXT(rights("HOME=@/h", "files: {write: ~/a}", "@/h/a @/u/a"), "r rw");
	ASSERT_TEXT(rights("CODEX_HOME=@/u", "include: codex", "@/u/.bashrc"), "r");
	ASSERT_TEXT(rights("CODEX_HOME=@/u/.config", "include: codex", "@/u/.config/a"), "r");
	ASSERT_TEXT(rights("CODEX_HOME=/", "include: codex", "/etc/a"), "r");
}

TEST(a_rule_follows_however_it_is_spelled)
{
	const char *spellings[] = {"~/.kube/",  "~//.kube", "~/./.kube", "~/a/../.kube",
	                           "~/.kube/.", "~/.k*",    "~/?kube",   "~/.kube/**"};

	for (size_t i = 0; i < ELEMENTS(spellings); i++) {
		const char *policy = keep(xformat("files: {deny: '%s'}", spellings[i]));

		ASSERT_TEXT(rights("KUBECONFIG=@/k", policy, "@/k @/l"), "- r");
	}
}

TEST(a_variable_lifts_no_rule_with_a_wildcard)
{
	const char *paths = "@/h/.ssh/config @/h/.ssh/known_hosts";

	ASSERT_TEXT(rights("HOME=@/h", DEFAULT ", files: {deny: '@/*/.ssh'}", paths), "- -");
	ASSERT_TEXT(rights("HOME=@/h", DEFAULT ", files: {deny: '@/h/.ssh/c*'}", paths), "- r");
	ASSERT_TEXT(rights("HOME=@/h", DEFAULT ", files: {deny: '**/config'}", paths), "- r");
	ASSERT_TEXT(rights("HOME=@/h", DEFAULT ", files: {deny: '@/hh'}", paths), "r r");
}
