// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "host/package_managers.h"
#include "policy/parse/shipped.h"
#include "tools/lint/warnings.h"

static const char *bare(const char *policy)
{
	struct fixture *fixture = compile(policy, NULL);
	_cleanup_(strings_clear) strings warnings = {};
	const char *text = "";

	CU_ASSERT_PTR_NULL_FATAL(fixture->error);
	warnings_find(&fixture->ruleset, "p.yaml", &warnings);
	for_each(warning, &warnings)
		text = keep(xformat("%s%s\n", text, *warning));
	return text;
}

static const char *warnings(const char *policy)
{
	return bare(keep(xformat("include: default\n%s", policy)));
}

TEST(shipped_policies_draw_none)
{
	for (const struct shipped_policy *each = shipped_policies; each->name; each++)
		if (!registry_find(keep(xformat("{%s}", each->name))) && !streq(each->name, "pnpm"))
			ASSERT_TEXT(bare(keep(xformat("include: [default, %s]", each->name))), "");
}

TEST(sockets_that_lead_out)
{
	ASSERT_HAS(warnings("network: {sockets: /var/run/docker.sock}"),
	           "p.yaml:3:20: warning: /var/run/docker.sock reaches Docker");
	ASSERT_HAS(warnings("network: {sockets: /run/user/1000/bus}"), "reaches D-Bus");
	ASSERT_HAS(warnings("network: {sockets: '@/tmp/dbus-*'}"), "reaches D-Bus");
	ASSERT_HAS(warnings("network: {sockets: /run}"), "reaches Docker");
	ASSERT_HAS(warnings("network: {sockets: '/tmp/*'}"), "reaches ");
	ASSERT_HAS(warnings("network: {allow: 'localhost:2375'}"), "Docker's port");
	ASSERT_TEXT(warnings("network: {sockets: [/run/postgresql/.s.PGSQL.5432, '@mine', "
	                     "/tmp/app.sock]}"),
	            "");
}

TEST(start_up_files)
{
	ASSERT_HAS(warnings("files: {write: '~'}"), "~ lets the sandbox write ~/.bashrc");
	ASSERT_HAS(warnings("files: {write: '~/.z*'}"), "write ~/.zshrc");
	ASSERT_HAS(warnings("files: {write: ~/.local}"), "~/.local/share/systemd");
	ASSERT_TEXT(warnings("files: {write: [~/.cache/app, '~/.tool.json*']}"), "");
	ASSERT_TEXT(warnings("files: {write: '~/.bashr?', readonly: '~/.bashrc'}"), "");
}

TEST(open_reading)
{
	ASSERT_HAS(bare("files: {write: ., deny: ./secret}"),
	           "p.yaml:1:1: warning: reading is open");
	ASSERT_HAS(bare("files: {read: /}"), "reading is open");
	ASSERT_TEXT(bare("files: {deny: ~/.ssh}"), "");
	ASSERT_TEXT(bare("files: {deny: '~/.ssh/id_*'}"), "");
	ASSERT_TEXT(bare("files: {read: [/usr, .]}"), "");
}

TEST(rules_that_can_never_match)
{
	ASSERT_HAS(warnings("files: {write: ~/.aws/cli}"),
	           "~/.aws/cli can never match, as ~/.aws (credentials.yaml:");
	ASSERT_HAS(warnings("files: {write: 'a/*.o', readonly: a}"), "a/*.o can never match");
	ASSERT_HAS(warnings("files: {except: ~/notes}"), "except grants nothing");
	ASSERT_HAS(warnings("files: {except: ~/.aws}"), "just the same path wins");
	ASSERT_HAS(warnings("network: {allow: a.x.test, deny: '*.x.test'}"),
	           "a.x.test can never match");
	ASSERT_HAS(warnings("network: {allow: '10.1.0.0/16:22', deny: 10.0.0.0/8}"),
	           "can never match");
	put("key", "");
	ASSERT_HAS(warnings(keep(xformat("files: {deny: '%s/key/'}", keep(getcwd(NULL, 0))))),
	           "remove the /");
}

TEST(rules_that_can)
{
	ASSERT_TEXT(warnings("files: {write: ~/.aws/cli, except: ~/.aws/cli}"), "");
	ASSERT_TEXT(warnings("files: {write: a, deny: a, except: a/b}"), "");
	ASSERT_TEXT(warnings("files: {deny: '**/.env*', except: '**/.env.example'}"), "");
	ASSERT_TEXT(warnings("files: {read: a, readonly: a}"), "");
	ASSERT_TEXT(warnings("network: {allow: ['*.x.test', 'y.test', '*', '10.0.0.0/8'],"
	                     " deny: [a.x.test, 'y.test:80', 10.0.0.0/16]}"),
	            "");
}
