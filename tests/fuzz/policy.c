// SPDX-License-Identifier: GPL-2.0-only

#include "fuzz.h"

#include "policy/ruleset.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_(ruleset_clear) struct ruleset ruleset = {};
	_cleanup_free_ char *error = NULL;
	struct scope scope = {"/none/home/project", "/none/home", "/none/home/project"};
	struct cursor cursor;

	/* An include could name any file on this host, a terminal among them. */
	if (memmem(data, size, "include", strlen("include")))
		return 0;
	if (policy_load_text(&policy, "fuzz", (const char *)data, size, &error) < 0 ||
	    ruleset_compile(&policy, &scope, &(struct network_facts){}, &ruleset, &error) < 0)
		assert(error && !strchr(error, '\n'));
	else
		assert(tables_walk(&ruleset.tables, "/none/home/project/a/.b", false, &cursor));
	return 0;
}
