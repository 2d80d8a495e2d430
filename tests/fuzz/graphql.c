// SPDX-License-Identifier: GPL-2.0-only
/* A GraphQL request's body. The input is tried both as the body, and as the query inside one. */

#include "fuzz.h"

#include "proxy/credentials/graphql.h"
#include <jansson.h>

static const char *parse_query(const char *query, strings *fields)
{
	json_auto_t *request = json_pack("{ss}", "query", query);
	_cleanup_free_ char *body = request ? json_dumps(request, 0) : xstrdup("");

	return graphql_list_fields(body, strlen(body), fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(strings_clear) strings raw = {}, alone = {}, extended = {};
	_cleanup_free_ char *query = xstrndup((const char *)data, size);
	_cleanup_free_ char *longer = xformat("%s\nmutation { last }", query);

	if (!graphql_list_fields((const char *)data, size, &raw))
		assert(raw.count);
	/* A document that passes has ended, so nothing in it can hide what follows. */
	if (!parse_query(query, &alone) && !parse_query(longer, &extended))
		assert(extended.count == alone.count + 1 &&
		       streq(extended.items[alone.count], "mutation last"));
	return 0;
}
