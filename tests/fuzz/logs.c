// SPDX-License-Identifier: GPL-2.0-only

#include "fuzz.h"

#include "author/logs.h"
#include "author/saved.h"

static void on_event(const struct event *event, void *context)
{
	assert(event->op < OPS && event->verdict < VERDICTS && event->endpoint.port <= UINT16_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = NULL, *error = NULL;
	struct log_totals totals = {};
	size_t length = 0;

	if (saved_decode("fuzz", (const char *)data, size, &text, &length, &error) < 0 ||
	    logs_read("fuzz", text, length, on_event, NULL, &totals, &error) < 0)
		assert(error && !strchr(error, '\n'));
	return 0;
}
