// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "proxy/credentials/graphql.h"
#include <jansson.h>

/* Returns the fields with a comma after each, or else the fault. */
static const char *fields_in_body(const char *body)
{
	_cleanup_(strings_clear) strings fields = {};
	const char *fault = graphql_list_fields(body, strlen(body), &fields), *list = "";

	for_each(field, &fields)
		list = keep(xformat("%s%s,", list, *field));
	return fault ?: list;
}

static const char *fields_in(const char *query)
{
	json_auto_t *request = must(json_pack("{ss}", "query", query));

	return fields_in_body(keep(must(json_dumps(request, 0))));
}

TEST(names_and_aliases_do_not_count)
{
	ASSERT_TEXT(fields_in("{a, b {c}}"), "query a,query b,");
	ASSERT_TEXT(fields_in("mutation safe($x: [In!] = [{a: -1.5e3}]) @d(a: 1) {safe: risky @e}"),
	            "mutation risky,");
	ASSERT_TEXT(fields_in("query query {mutation} fragment F on T {a {b}} subscription {c}"),
	            "query mutation,subscription c,");
}

TEST(strings_and_comments_hide_no_field)
{
	ASSERT_TEXT(fields_in("mutation {a(x: \"\\\") #\\\\\", y: \"\") b}"),
	            "mutation a,mutation b,");
	ASSERT_TEXT(fields_in("mutation {a(x: \"\"\"\" )\n\"\"\") # \" {\r\nb}"),
	            "mutation a,mutation b,");
}

TEST(what_servers_might_read_otherwise_is_refused)
{
	static const char *const queries[] = {
		"",
		"{}",
		"{a",
		"{a}}",
		"{a(]}",
		"{a #\rb\n}",
		"{a #\u2028b\n}",
		"{a(x: \"\n\")}",
		"{a(x: \"\\q\")}",
		"{a(x: 'b')}",
		"{a(x: \"\"\"\\\"\"\")}",
		"{a(x: \"\"\"b\"\"\"\")}",
		"type T {a}",
		"fragment F on T {a}",
	};

	for (size_t i = 0; i < ELEMENTS(queries); i++)
		ASSERT_TEXT(fields_in(queries[i]), "malformed GraphQL");
	ASSERT_HAS(fields_in("mutation {... on Mutation {a}}"), "hides its fields");
	ASSERT_HAS(fields_in_body("{\"query\": \"{a}\", \"query\": \"{b}\"}"),
	           "not one JSON object");
	ASSERT_HAS(fields_in_body("{\"query\": \"{a}\", \"extensions\": {}}"),
	           "not one JSON object");
	ASSERT_HAS(fields_in_body("[{\"query\": \"{a}\"}]"), "not one JSON object");
	ASSERT_HAS(fields_in_body("{\"query\": \"{a}\\u0000 mutation {b}\"}"),
	           "not one JSON object");
}
