// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "base/file.h"
#include <CUnit/Basic.h>

static strings kept;
static VEC(struct fixture *) fixtures;
static char *directory;

static void set_up(void)
{
	directory = xstrdup("/tmp/cordon-unit-XXXXXX");
	if (!mkdtemp(directory) || chdir(directory) < 0)
		abort();
}

static void tear_down(void)
{
	for_each(each, &fixtures) {
		ruleset_clear(&(*each)->ruleset);
		policy_clear(&(*each)->policy);
		free((*each)->error);
		free(*each);
	}
	fixtures.count = 0;
	strings_clear(&kept);
	if (chdir("/") < 0 || tree_remove(directory) < 0)
		abort();
	free(directory);
}

void test_register(const char *suite, const char *name, void (*run)(void))
{
	if (!CU_registry_initialized() && CU_initialize_registry() != CUE_SUCCESS)
		abort();
	must(CU_add_test(CU_get_suite(suite)
	                         ?: CU_add_suite_with_setup_and_teardown(suite, NULL, NULL, set_up,
	                                                                 tear_down),
	                 name, run));
}

void check_text(const char *text, const char *expected, bool whole, const char *file, unsigned line)
{
	bool good = text && (whole ? streq(text, expected) : strstr(text, expected) != NULL);

	CU_assertImplementation(good, line,
	                        keep(xformat("\"%s\" against \"%s\"", text ?: "(null)", expected)),
	                        file, "", false);
}

char *keep(char *text)
{
	return vec_push(&kept, text);
}

void put(const char *path, const char *text)
{
	_cleanup_fclose_ FILE *file = must(fopen(path, "we"));

	fputs(text, file);
}

struct fixture *compile(const char *text, const struct network_facts *facts)
{
	struct fixture *fixture = vec_push(&fixtures, xcalloc(1, sizeof(*fixture)));
	const char *whole = keep(xformat("version: 1\n%s", text));

	fixture->scope = (struct scope){"/home/u/p", "/home/u", "/home/u/p", "/home/u/p/.git",
	                                .owner = getuid()};
	if (policy_load_text(&fixture->policy, "p.yaml", whole, strlen(whole), &fixture->error) >=
	    0)
		ruleset_compile(&fixture->policy, &fixture->scope,
		                facts ?: &(struct network_facts){}, &fixture->ruleset,
		                &fixture->error);
	return fixture;
}

int main(void)
{
	unsigned failed;

	CU_basic_set_mode(CU_BRM_SILENT);
	CU_basic_run_tests();
	CU_basic_show_failures(CU_get_failure_list());
	failed = CU_get_number_of_tests_failed();
	printf("\n%u passed, %u failed\n", CU_get_number_of_tests_run() - failed, failed);
	CU_cleanup_registry();
	return failed != 0;
}
