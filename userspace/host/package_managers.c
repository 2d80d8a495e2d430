// SPDX-License-Identifier: GPL-2.0-only

#include "host/package_managers.h"

#include "base/text.h"
#include "policy/model/destination.h"
#include <jansson.h>

#define MAX_SOURCE_HOPS 8

/* The registries that the tools use unless they are set to others. */
#define NPM "registry.npmjs.org"
#define PYPI "pypi.org"
#define CRATES "index.crates.io"
#define YARN "registry.yarnpkg.com"
#define MAVEN_CENTRAL "repo.maven.apache.org"
#define GRADLE_PLUGINS "plugins.gradle.org"
#define GRADLE_RELEASES "services.gradle.org"

#define SETTINGS_PUNCTUATION " \t\r\n\"'<>=,()[]{}"

/* These indexes link to archives on a host of their own. */
static const struct {
	const char *index, *archives;
} archive_hosts[] = {
	{PYPI, "files.pythonhosted.org"},
	{CRATES, "static.crates.io"},
	{GRADLE_PLUGINS, "plugins-artifacts.gradle.org"},
	{MAVEN_CENTRAL, "repo1.maven.org"},
};

static bool is_one_word(const char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text <= ' ' || *text == '\x7f')
			return false;
	return true;
}

/* Writes KEY=URL with no user or password. Skips what is no URL, such as a directory of wheels. */
static void put_url(FILE *answer, const char *key, const char *url)
{
	const char *host = url ? strstr(url, "://") : NULL, *at;

	if (!host || !is_one_word(url) || !is_one_word(key) || strchr(key, '='))
		return;
	host += strlen("://");
	at = strrchr(host, '@');
	/* A password may hold a bare slash, and then nothing tells where the host starts. */
	if (at && at > host + strcspn(host, "/") && at[-1] != '/')
		return;
	fprintf(answer, "%s=%.*s%s\n", key, (int)(host - url), url,
	        at && at[-1] != '/' ? at + 1 : host);
}

static void put_urls(FILE *answer, const char *key, const char *list, const char *separators)
{
	_cleanup_free_ char *copy = xstrdup(list ?: "");
	char *rest = copy, *url;

	while ((url = strsep(&rest, separators)))
		put_url(answer, key, url);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static int parse_npm_config(const char *output, FILE *answer)
{
	json_auto_t *config = json_loads(output, 0, NULL);
	const char *authorities = text_at(config, "cafile");

	if (!text_at(config, "registry"))
		return -EBADMSG;
	for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
		const char *key = json_object_iter_key(at);

		/* yarn reads the answer too, and would prefer this line to its own settings. */
		if (streq(key, "registry") && streq(text_at(config, key), "https://" NPM "/"))
			put_url(answer, "#registry", text_at(config, key));
		else if (streq(key, "registry") || (key[0] == '@' && endswith(key, ":registry")))
			put_url(answer, key, text_at(config, key));
	}
	/* A company's mirror often has a company's certificate. */
	if (authorities && authorities[0] == '/' && is_one_word(authorities))
		fprintf(answer, "cafile=%s\n", authorities);
	return 0;
}

/* Returns one of pip's settings. pip prints SECTION.KEY='VALUE', with \n between a list's items. */
static char *pip_setting(const char *output, const char *key)
{
	static const char *const strongest_first[] = {":env:", "install", "global"};
	_cleanup_free_ char *text = xformat("\n%s", output);

	for (size_t i = 0; i < ELEMENTS(strongest_first); i++) {
		_cleanup_free_ char *lead = xformat("\n%s.%s='", strongest_first[i], key);
		const char *found = strstr(text, lead);
		char *value;

		if (!found)
			continue;
		found += strlen(lead);
		value = xstrndup(found, strcspn(found, "'\n"));
		for (char *escape; (escape = strstr(value, "\\n"));)
			escape[0] = escape[1] = ' ';
		return value;
	}
	return NULL;
}

static int parse_pip_config(const char *output, FILE *answer)
{
	static const char *const keys[] = {"index-url", "extra-index-url", "find-links"};

	for (size_t i = 0; i < ELEMENTS(keys); i++) {
		_cleanup_free_ char *value = pip_setting(output, keys[i]);

		put_urls(answer, keys[i], value ?: i ? NULL : "https://" PYPI "/simple", " ");
	}
	return 0;
}

static int parse_cargo_config(const char *output, FILE *answer)
{
	json_auto_t *config = json_loads(output, 0, NULL);
	json_t *sources = json_object_get(config, "source"),
	       *named = json_object_get(config, "registries");
	const char *source = "crates-io", *next;

	if (!json_is_object(config))
		return -EBADMSG;
	for (int hops = 0; (next = text_at(json_object_get(sources, source), "replace-with"));
	     source = next)
		if (++hops > MAX_SOURCE_HOPS)
			return -EBADMSG;
	put_url(answer, "source",
	        text_at(json_object_get(sources, source), "registry")
	                ?: streq(source, "crates-io") ? "https://" CRATES "/"
	                                              : NULL);
	for (void *at = json_object_iter(named); at; at = json_object_iter_next(named, at))
		put_url(answer, "index", text_at(json_object_iter_value(at), "index"));
	return 0;
}

static int parse_go_config(const char *output, FILE *answer)
{
	json_auto_t *config = json_loads(output, 0, NULL);
	const char *sums = text_at(config, "GOSUMDB");
	_cleanup_free_ char *url = NULL;

	if (!sums || !text_at(config, "GOPROXY"))
		return -EBADMSG;
	put_urls(answer, "GOPROXY", text_at(config, "GOPROXY"), ",|");
	/* GOSUMDB has the form NAME[+KEY][ URL]. */
	url = strchr(sums, ' ') ? xstrdup(strrchr(sums, ' ') + 1)
	                        : xformat("https://%.*s", (int)strcspn(sums, "+"), sums);
	if (*sums && !streq(sums, "off"))
		put_url(answer, "GOSUMDB", url);
	return 0;
}

/* Returns the length of the word at `text`: a key, or a whole URL. */
static size_t word_length(const char *text)
{
	size_t length = strcspn(text, SETTINGS_PUNCTUATION);

	return memmem(text, length, "://", strlen("://")) ? strcspn(text, " \t\r\n\"'<>,)")
	                                                  : length;
}

/*
 * Writes each URL that follows one of these keys. That is all there is to know of TOML, YAML, XML
 * and Groovy here: a URL that is missed is refused, and the summary then names it.
 */
static void put_urls_after(FILE *answer, const char *text, const char *const *keys)
{
	bool wanted = false;

	while (*(text += strspn(text, SETTINGS_PUNCTUATION))) {
		_cleanup_free_ char *word = xstrndup(text, word_length(text));

		text += strlen(word);
		if (startswith(word, "!--"))
			text = strstr(text - strlen(word), "-->") ?: "";
		else if (startswith(word, "/*"))
			text = strstr(text - strlen(word), "*/") ?: "";
		else if (word[0] == '#' || startswith(word, "//"))
			text += strcspn(text, "\n");
		else if (!strstr(word, "://"))
			wanted = text_index(word, keys) >= 0 || endswith(word, ":registry");
		/* Maven's own settings block plain HTTP with a mirror at this address. */
		else if (wanted && !strstr(word, "://0.0.0.0"))
			put_url(answer, "url", word);
	}
}

static int parse_uv_settings(const char *text, FILE *answer)
{
	static const char *const keys[] = {"url", "index-url", "extra-index-url", "find-links",
	                                   NULL};
	_cleanup_free_ char *dense = xcalloc(strlen(text) + 1, 1);

	for (size_t from = 0, to = 0; text[from]; from++)
		if (text[from] != ' ' && text[from] != '\t')
			dense[to++] = text[from];
	put_urls_after(answer, text, keys);
	if (!strstr(dense, "\nindex-url=") && !strstr(dense, "\ndefault=true") &&
	    !strstr(text, "\n# UV_DEFAULT_INDEX\n") && !strstr(text, "\n# UV_INDEX_URL\n"))
		put_url(answer, "url", "https://" PYPI "/simple");
	return 0;
}

static int parse_yarn_settings(const char *text, FILE *answer)
{
	static const char *const keys[] = {"url", "registry", "npmRegistryServer:", NULL};

	put_urls_after(answer, text, keys);
	if (!strstr(text, "\nregistry ") && !strstr(text, "\nnpmRegistryServer:") &&
	    !strstr(text, "\n# YARN_"))
		put_url(answer, "url", "https://" YARN);
	return 0;
}

static int parse_maven_settings(const char *text, FILE *answer)
{
	static const char *const keys[] = {"url", NULL};
	_cleanup_free_ char *active = xstrdup(text);

	for (char *start, *end; (start = strstr(active, "<!--")) && (end = strstr(start, "-->"));)
		memset(start, ' ', end - start);
	put_urls_after(answer, text, keys);
	if (!strstr(active, "<mirrorOf>*") && !strstr(active, "<mirrorOf>central") &&
	    !strstr(active, "<mirrorOf>external:*"))
		put_url(answer, "url", "https://" MAVEN_CENTRAL);
	return 0;
}

/* A Gradle project names its own repositories, so the usual public ones are always there. */
static int parse_gradle_settings(const char *text, FILE *answer)
{
	static const char *const keys[] = {"url", "uri", "setUrl", "maven", NULL};

	put_urls_after(answer, text, keys);
	put_url(answer, "url", "https://" MAVEN_CENTRAL);
	put_url(answer, "url", "https://" GRADLE_PLUGINS);
	put_url(answer, "url", "https://" GRADLE_RELEASES);
	return 0;
}

const struct registry registries[] = {
	{.entry = "{npm}",
         .name = "npm",
         .programs = {"npm"},
         .arguments = {"config", "list", "--json", "--logs-max=0", "--no-update-notifier"},

         .files = {"~/.npmrc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"},
         .variables = {"npm_config_registry", "NPM_CONFIG_REGISTRY", "npm_config_userconfig",
                       "NPM_CONFIG_USERCONFIG", "npm_config_globalconfig",
                       "NPM_CONFIG_GLOBALCONFIG", "VOLTA_HOME"},
         .read = parse_npm_config},
	{.entry = "{pypi}",
         .name = "pypi",
         .programs = {"pip", "pip3"},
         .arguments = {"config", "list"},
         .extra_variables = {"PYTHONDONTWRITEBYTECODE=1", "PYTHONNOUSERSITE=1"},
         .files = {"~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf",
                   "/etc/xdg/pip/pip.conf"},
         .variables = {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONFIG_FILE", "XDG_CONFIG_HOME",
                       "PYENV_ROOT"},
         .read = parse_pip_config},
	/* `cargo config` is unstable. RUSTC_BOOTSTRAP makes a stable cargo accept it. */
	{.entry = "{cargo}",
         .name = "cargo",
         .programs = {"cargo"},
         .arguments = {"-Zunstable-options", "config", "get", "--format", "json"},
         .extra_variables = {"RUSTC_BOOTSTRAP=1", "RUSTUP_AUTO_INSTALL=0"},
         .files = {"~/.cargo/config.toml", "~/.cargo/config", "~/.rustup/settings.toml",
                   "~/.rustup/toolchains"},
         .variables = {"CARGO_HOME", "RUSTUP_HOME"},
         .read = parse_cargo_config},
	{.entry = "{go}",
         .name = "go",
         .programs = {"go"},
         .arguments = {"env", "-json", "GOPROXY", "GOSUMDB"},
         .extra_variables = {"GOTOOLCHAIN=local"},
         .files = {"~/.config/go/env"},
         .variables = {"GOPROXY", "GOSUMDB", "GOENV", "GOROOT", "XDG_CONFIG_HOME"},
         .read = parse_go_config},
	{.entry = "{uv}",
         .name = "uv",
         .files = {"~/.config/uv/uv.toml", "/etc/uv/uv.toml"},
         .variables = {"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL",
                       "UV_CONFIG_FILE", "XDG_CONFIG_HOME"},
         .read = parse_uv_settings},
	{.entry = "{yarn}",
         .name = "yarn",
         .files = {"~/.yarnrc", "~/.yarnrc.yml"},
         .variables = {"YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"},
         .read = parse_yarn_settings},
	{.entry = "{maven}",
         .name = "maven",
         .files = {"~/.m2/settings.xml", "/etc/maven/settings.xml"},
         .variables = {"MVNW_REPOURL"},
         .read = parse_maven_settings},
	{.entry = "{gradle}",
         .name = "gradle",
         .files = {"~/.gradle/init.gradle", "~/.gradle/init.gradle.kts", "~/.gradle/init.d"},
         .variables = {"GRADLE_USER_HOME"},
         .read = parse_gradle_settings},
	{},
};

const struct registry *registry_find(const char *entry)
{
	for (const struct registry *registry = registries; registry->entry; registry++)
		if (streq(registry->entry, entry))
			return registry;
	return NULL;
}

int registry_read(const struct registry *registry, const char *output, char **ret_answer)
{
	_cleanup_free_ char *answer = NULL;
	size_t size;
	FILE *out = must(open_memstream(&answer, &size));
	int r = registry->read(output, out);

	fclose(out);
	if (r >= 0)
		*ret_answer = must(TAKE_PTR(answer));
	return r;
}

static void add_once(strings *out, const char *entry)
{
	if (!strings_have(out, entry))
		vec_push(out, xstrdup(entry));
}

static void add_destination(const char *line, strings *out)
{
	const char *mark = strstr(line, "://");
	_cleanup_free_ char *scheme = NULL, *entry = NULL, *cause = NULL;
	struct destination where;

	if (!mark || line[0] == ';')
		return;
	scheme = xstrndup(line, mark - line);
	entry = xstrndup(mark + 3, strcspn(mark + 3, "/?#"));
	/* Accept one host and one port only: a policy entry could also be a wildcard or a range. */
	if (strchr(entry, '*') || destination_parse(entry, false, &where, &cause) < 0 ||
	    where.ports[0].first != where.ports[0].last)
		return;
	if (endswith(scheme, "ssh") && !where.port_given)
		replace(&entry, xformat("%s:22", entry));
	else if (!endswith(scheme, "ssh") && !endswith(scheme, "http") &&
	         !endswith(scheme, "https"))
		return;
	add_once(out, entry);
	for (size_t i = 0; i < ELEMENTS(archive_hosts); i++)
		if (streq(where.name, archive_hosts[i].index))
			add_once(out, archive_hosts[i].archives);
}

void registry_destinations(const char *answer, strings *out)
{
	_cleanup_free_ char *copy = xstrdup(answer);
	char *rest = copy, *line;

	while ((line = strsep(&rest, "\n")))
		add_destination(line, out);
}
