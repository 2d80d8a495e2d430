// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "host/package_managers.h"

static char *answer_to(const char *entry, const char *output)
{
	char *answer = NULL;

	return registry_read(registry_find(entry), output, &answer) < 0 ? NULL : keep(answer);
}

static char *hosts_of(const char *entry, const char *output)
{
	_cleanup_(strings_clear) strings hosts = {};
	char *text = "";

	registry_destinations(answer_to(entry, output) ?: "", &hosts);
	for_each(host, &hosts)
		text = keep(xformat("%s%s ", text, *host));
	return text;
}

TEST(npm_with_scopes_and_no_secret)
{
	static const char output[] = "{\"registry\": \"https://me:s3cret@mirror.test/npm/\", "
				     "\"cafile\": \"/etc/ca.pem\","
				     " \"@acme:registry\": \"http://acme.test:4873/@acme/\", "
				     "\"//mirror.test/:_authToken\": \"s3cret\"}";

	ASSERT_TEXT(answer_to("{npm}", output), "registry=https://mirror.test/npm/\n"
	                                        "@acme:registry=http://acme.test:4873/@acme/\n"
	                                        "cafile=/etc/ca.pem\n");
	ASSERT_TEXT(hosts_of("{npm}", output), "mirror.test acme.test:4873 ");
	CU_ASSERT_PTR_NULL(answer_to("{npm}", "npm ERR!"));
}

TEST(an_answer_names_single_hosts_only)
{
	static const char *const urls[] = {"https://*/",
	                                   "https://*.test/",
	                                   "https://a.test:1-9/",
	                                   "file:///srv",
	                                   "https://a.test\\nx=https://b.test",
	                                   "https://u:p/w@a.test/"};

	for (size_t i = 0; i < ELEMENTS(urls); i++)
		ASSERT_TEXT(hosts_of("{npm}", keep(xformat("{\"registry\": \"%s\"}", urls[i]))),
		            "");
	ASSERT_TEXT(hosts_of("{npm}", "{\"registry\": \"http://[::1]:81/\"}"), "[::1]:81 ");
}

TEST(pip_by_precedence)
{
	ASSERT_TEXT(hosts_of("{pypi}",
	                     "global.index-url='https://a.test/simple'\n"
	                     "install.index-url='https://b.test/simple'\n"
	                     "global.extra-index-url='\\nhttps://c.test/\\nhttps://d.test/'\n"
	                     "global.find-links='/srv/wheels'\n"),
	            "b.test c.test d.test ");
	ASSERT_TEXT(
		hosts_of("{pypi}",
	                 ":env:.index-url='https://e.test'\nglobal.index-url='https://a.test'\n"),
		"e.test ");
	ASSERT_HAS(hosts_of("{pypi}", ""), " files.");
}

TEST(cargo_follows_replacements)
{
	ASSERT_TEXT(
		hosts_of("{cargo}",
	                 "{\"source\": {\"crates-io\": {\"replace-with\": \"m\"},"
	                 " \"m\": {\"registry\": \"sparse+https://m.test/\"}},"
	                 " \"registries\": {\"own\": {\"index\": \"ssh://git@g.test/index\"}}}"),
		"m.test g.test:22 ");
	ASSERT_TEXT(hosts_of("{cargo}", "{\"source\": {\"crates-io\": {\"replace-with\": \"v\"},"
	                                " \"v\": {\"directory\": \"vendor\"}}}"),
	            "");
	ASSERT_HAS(hosts_of("{cargo}", "{}"), " static.");
	CU_ASSERT_PTR_NULL(answer_to(
		"{cargo}", "{\"source\": {\"crates-io\": {\"replace-with\": \"crates-io\"}}}"));
}

TEST(go_proxies_and_sums)
{
	ASSERT_TEXT(hosts_of("{go}", "{\"GOPROXY\": \"https://a.test|https://b.test,direct\", "
	                             "\"GOSUMDB\": \"s.test+key\"}"),
	            "a.test b.test s.test ");
	ASSERT_TEXT(hosts_of("{go}",
	                     "{\"GOPROXY\": \"off\", \"GOSUMDB\": \"s.test+key https://t.test\"}"),
	            "t.test ");
	ASSERT_TEXT(hosts_of("{go}", "{\"GOPROXY\": \"direct\", \"GOSUMDB\": \"off\"}"), "");
}

TEST(uv_takes_indexes_but_no_proxy_or_place_to_publish)
{
	ASSERT_TEXT(hosts_of("{uv}",
	                     "\nhttps-proxy = \"http://proxy.test:3128\"\n"
	                     "extra-index-url = [\n 'https://a.test/', # https://old.test/\n"
	                     " 'https://me:s3cret@b.test/']\n"
	                     "[[index]]\nurl=\"https://c.test/?a=b\"\ndefault = true\n"
	                     "publish-url = \"https://upload.test/\"\n"),
	            "a.test b.test c.test ");
	ASSERT_TEXT(hosts_of("{uv}", "\n# UV_DEFAULT_INDEX\nurl https://a.test/\n"), "a.test ");
	ASSERT_HAS(hosts_of("{uv}", ""), " files.");
}

TEST(yarn_of_either_generation)
{
	ASSERT_TEXT(hosts_of("{yarn}",
	                     "\nregistry \"https://a.test\"\n\"@x:registry\" \"https://b.test\"\n"
	                     "proxy \"http://proxy.test\"\n"),
	            "a.test b.test ");
	ASSERT_TEXT(hosts_of("{yarn}",
	                     "\nnpmRegistryServer: https://a.test\nhttpProxy: http://proxy.test\n"),
	            "a.test ");
}

TEST(maven_without_comments_schemas_or_the_blocking_mirror)
{
	static const char settings[] =
		"<settings xmlns=\"http://schema.test/\"><!--<url>https://old.test/</url>"
		"<mirrorOf>*</mirrorOf>--><mirrorOf>external:http:*</mirrorOf>"
		"<url>http://0.0.0.0/</url><url>\n https://a.test:8443/m2\n</url></settings>";

	ASSERT_HAS(hosts_of("{maven}", settings), "a.test:8443 repo.");
	CU_ASSERT(startswith(hosts_of("{maven}", settings), "a.test") != NULL);
	ASSERT_TEXT(hosts_of("{maven}", "<mirrorOf>*</mirrorOf><url>https://a.test/</url>"),
	            "a.test ");
}

TEST(gradle_without_comments)
{
	CU_ASSERT(startswith(hosts_of("{gradle}",
	                              "/* url http://licence.test/ */ // url 'https://old.test'\n"
	                              "maven { url 'https://a.test/' }\nmaven(\"https://b.test\")"),
	                     "a.test b.test repo.") != NULL);
}
