// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "host/package_managers.h"
#include "policy/model/environment.h"
#include "policy/parse/shipped.h"
#include <sys/stat.h>

static const char *error_of(const char *reference)
{
	_cleanup_(policy_clear) struct policy policy = {};
	char *error = NULL;

	return policy_load(&policy, reference, &error) < 0 ? keep(error) : NULL;
}

TEST(includes_join_lists_and_the_includer_wins)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_(strings_clear) strings environment = {};
	char *error = NULL;

	mkdir("team", 0700);
	put("team/base.yaml",
	    "{version: 1, name: base, mode: audit, network: {listen: any}, files: {deny: a},"
	    " env: {set: {A: 1, B: 1}, drop: \"*_TOKEN\"}}");
	put("team/left.yaml",
	    "{version: 1, include: base.yaml, files: {deny: b}, env: {keep: OK_TOKEN}}");
	put("top.yaml", "{version: 1, mode: enforce, env: {set: {A: 2}}, include: [team/left.yaml, "
	                "./team/base.yaml]}");
	CU_ASSERT_EQUAL_FATAL(policy_load(&policy, "top.yaml", &error), 0);
	CU_ASSERT_EQUAL_FATAL(policy.lists[PATH_DENY].count, 2);
	ASSERT_TEXT(keep(origin_format(&policy.lists[PATH_DENY].items[0].origin)),
	            "team/base.yaml:1");
	ASSERT_TEXT(policy_name(&policy), "top");
	CU_ASSERT(policy.mode != MODE_AUDIT && policy_listen(&policy) == LISTEN_ANY);

	policy_filter_environment(
		&policy, (char *[]){"A=0", "AB=0", "X_TOKEN=0", "OK_TOKEN=0", NULL}, &environment);
	CU_ASSERT_EQUAL_FATAL(environment.count, 4);
	ASSERT_TEXT(keep(xformat("%s %s %s %s", environment.items[0], environment.items[1],
	                         environment.items[2], environment.items[3])),
	            "AB=0 OK_TOKEN=0 B=1 A=2");
}

TEST(cycles_depth_and_size)
{
	put("a.yaml", "version: 1\ninclude: b.yaml");
	put("b.yaml", "version: 1\ninclude: ./a.yaml");
	ASSERT_HAS(error_of("a.yaml"), "b.yaml:2:10: ./a.yaml includes itself");

	for (int i = 0; i <= MAX_INCLUDE_DEPTH; i++)
		put(keep(xformat("%d.yaml", i)),
		    keep(xformat("version: 1\ninclude: %d.yaml", i + 1)));
	put(keep(xformat("%d.yaml", MAX_INCLUDE_DEPTH + 1)), "version: 1");
	CU_ASSERT_PTR_NULL(error_of("1.yaml"));
	ASSERT_HAS(error_of("0.yaml"), "more than 16 deep");
	ASSERT_HAS(error_of("/dev/zero"), "larger than 4 MiB");
}

TEST(a_name_is_never_a_file_in_the_working_directory)
{
	put("default.yaml", "broken");
	put("local", "version: 1");
	CU_ASSERT_PTR_NULL(error_of("default"));
	ASSERT_HAS(error_of("local"), "or ./local for a file");
}

TEST(shipped_policies_compile)
{
	CU_ASSERT_PTR_NOT_NULL(shipped_policies[0].name);
	for (const struct shipped_policy *each = shipped_policies; each->name; each++) {
		const char *entry = keep(xformat("{%s}", each->name));
		const char *error = compile(keep(xformat("include: %s", each->name)), NULL)->error;

		/* Until its tool has been asked, a registry's entry is no destination at all. */
		if (streq(each->name, "pnpm") || streq(each->name, "yarn"))
			entry = "{npm}"; /* which they include */
		if (registry_find(entry))
			ASSERT_HAS(error, keep(xformat("'%s' is no host name", entry)));
		else
			CU_ASSERT_PTR_NULL(error);
	}
}
