// SPDX-License-Identifier: GPL-2.0-only

#include "fuzz.h"

#include "audit/summary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup((const char *)data, size), *error = NULL;
	_cleanup_(names_clear) struct names names = {};
	_cleanup_(summary_clear) struct summary summary = {};
	struct scope scope = {"/", "/", "/"};
	struct policy policy = {};
	struct ruleset ruleset = {.policy = &policy, .scope = &scope};

	/* The same bytes as /etc/hosts, and as /etc/resolv.conf. */
	names_read_hosts(&names, text);
	assert(summary_init(&summary, &ruleset, text, &error) == 0);
	return 0;
}
