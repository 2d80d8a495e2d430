// SPDX-License-Identifier: GPL-2.0-only
/*
 * git itself does the parsing, one file at a time, with includes off and no configuration of its
 * own. Starting it takes a millisecond or two, so a file is first searched for the words of the
 * keys below. That misses none: a section or key name cannot be quoted, escaped or continued.
 */

#include "host/git_config.h"

#include "base/file.h"
#include "host/git_program.h"
#include "host/read_as_user.h"
#include "host/shell_programs.h"
#include "policy/resolve/pattern.h"
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#define MAX_CONFIG_SIZE (16 << 20)
#define MAX_CONFIG_FILES 1024

/* From git-config(1). A key matches with any subsection or none, and "" stands for any name. */
static const struct git_key {
	const char *section, *name;
	enum git_value type;
} keys[] = {
	{"include", "path", GIT_INCLUDE},
	{"includeif", "path", GIT_INCLUDE},
	{"core", "hookspath", GIT_HOOKS},
	{"init", "templatedir", GIT_TEMPLATE},
	{"core", "worktree", GIT_WORK_TREE},
	{"alias", "", GIT_ALIAS},
	{"submodule", "update", GIT_ALIAS},
	{"browser", "path", GIT_PROGRAM},
	{"core", "askpass", GIT_PROGRAM},
	{"difftool", "path", GIT_PROGRAM},
	{"gpg", "program", GIT_PROGRAM},
	{"man", "path", GIT_PROGRAM},
	{"mergetool", "path", GIT_PROGRAM},
	{"sendemail", "smtpserver", GIT_PROGRAM},
	{"browser", "cmd", GIT_COMMAND},
	{"core", "alternaterefscommand", GIT_COMMAND},
	{"core", "editor", GIT_COMMAND},
	{"core", "fsmonitor", GIT_COMMAND},
	{"core", "gitproxy", GIT_COMMAND},
	{"core", "pager", GIT_COMMAND},
	{"core", "sshcommand", GIT_COMMAND},
	{"credential", "helper", GIT_COMMAND},
	{"diff", "command", GIT_COMMAND},
	{"diff", "external", GIT_COMMAND},
	{"diff", "textconv", GIT_COMMAND},
	{"difftool", "cmd", GIT_COMMAND},
	{"filter", "clean", GIT_COMMAND},
	{"filter", "process", GIT_COMMAND},
	{"filter", "smudge", GIT_COMMAND},
	{"gc", "recentobjectshook", GIT_COMMAND},
	{"gpg", "defaultkeycommand", GIT_COMMAND},
	{"guitool", "cmd", GIT_COMMAND},
	{"hook", "command", GIT_COMMAND},
	{"imap", "tunnel", GIT_COMMAND},
	{"instaweb", "httpd", GIT_COMMAND},
	{"interactive", "difffilter", GIT_COMMAND},
	{"man", "cmd", GIT_COMMAND},
	{"merge", "driver", GIT_COMMAND},
	{"mergetool", "cmd", GIT_COMMAND},
	{"pager", "", GIT_COMMAND},
	{"remote", "receivepack", GIT_COMMAND},
	{"remote", "uploadpack", GIT_COMMAND},
	{"sendemail", "cccmd", GIT_COMMAND},
	{"sendemail", "headercmd", GIT_COMMAND},
	{"sendemail", "sendmailcmd", GIT_COMMAND},
	{"sendemail", "tocmd", GIT_COMMAND},
	{"sequence", "editor", GIT_COMMAND},
	{"tar", "command", GIT_COMMAND},
	{"trailer", "cmd", GIT_COMMAND},
	{"trailer", "command", GIT_COMMAND},
	{"uploadpack", "packobjectshook", GIT_COMMAND},
};

/* Whether a line may name a file. Most commands, such as `vim`, name none. True in doubt. */
static bool line_may_name_file(const char *line, enum git_value type)
{
	_cleanup_(strings_clear) strings programs = {};
	const char *value = strchr(line, '=');

	if (type != GIT_PROGRAM && type != GIT_COMMAND && type != GIT_ALIAS)
		return true;
	if (!value || (type == GIT_ALIAS && !strpbrk(value, "!\\")))
		return false;
	/* Without quotes, escapes, comments and odd spaces, the value is as it stands. */
	if (strpbrk(line, "/\"\\#;\r\v\f"))
		return true;
	shell_find_programs(value + strspn(value, "= \t!"), &programs);
	return programs.count > 0;
}

/* Whether the text of a configuration file might give this key a value that names a file. */
static bool file_may_set(const char *text, const struct git_key *key)
{
	_cleanup_free_ char *section = xformat("[%s", key->section);
	const char *at = strcasestr(text, section);

	while (at && *at) {
		_cleanup_free_ char *line = xstrndup(at, strcspn(at, "\n"));

		if (strcasestr(line, key->name) && line_may_name_file(line, key->type))
			return true;
		at += strlen(line);
		at += *at == '\n';
	}
	return false;
}

/* Every submodule has core.worktree, which is seldom needed, so it is asked for separately. */
static bool file_needs_parsing(const char *text, bool worktree)
{
	for (size_t i = 0; i < ELEMENTS(keys); i++)
		if ((keys[i].type == GIT_WORK_TREE) == worktree && file_may_set(text, &keys[i]))
			return true;
	return false;
}

static bool variable_needs_parsing(const char *variable)
{
	for (size_t i = 0; i < ELEMENTS(keys); i++)
		if (strcasestr(variable, keys[i].section) && strcasestr(variable, keys[i].name))
			return true;
	return false;
}

/* Looks up a key as git prints it, with the section and the name in lower case. */
static const struct git_key *find_key(const char *key)
{
	const char *last_dot = strrchr(key, '.');

	for (size_t i = 0; last_dot && i < ELEMENTS(keys); i++) {
		const char *rest = startswith(key, keys[i].section);

		if (rest && *rest == '.' && (!*keys[i].name || streq(last_dot + 1, keys[i].name)))
			return &keys[i];
	}
	return NULL;
}

/* Has git list the file at `path`, or with no path what `variables` set. */
static int parse(struct git_reader *reader, const char *path, const strings *variables,
                 struct git_config *ret)
{
	static const char *const isolation[] = {"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=/dev/null",
	                                        "GIT_CONFIG_GLOBAL=/dev/null"};
	const char *arguments[8] = {NULL, "config", "--list", "-z", "--no-includes"};
	const char *source = path ?: "the GIT_CONFIG_* variables";
	_cleanup_(strings_clear) strings environment = {};
	_cleanup_free_ char *output = NULL;
	size_t size = 0;
	int r;

	if (!reader->program)
		reader->program = git_find_trusted(reader->plan);
	if (!reader->program)
		return fail(&reader->error, ENOENT,
		            "reading %s takes a git that the sandbox cannot change; install one, "
		            "or put it and its libraries under files.readonly",
		            source);
	arguments[0] = reader->program;
	if (path) {
		arguments[5] = "--file";
		arguments[6] = path;
	}
	for (size_t i = 0; i < ELEMENTS(isolation); i++)
		vec_push(&environment, xstrdup(isolation[i]));
	for_each(variable, variables)
		vec_push(&environment, xstrdup(*variable));
	vec_push(&environment, NULL);

	r = read_program_output(NULL, (char **)arguments, environment.items, MAX_CONFIG_SIZE,
	                        &output, &size);
	if (r < 0)
		return fail(&reader->error, r, "%s did not finish reading %s: %m", reader->program,
		            source);
	if (r > 0)
		return fail(&reader->error, EBADMSG,
		            "git cannot parse %s; `git config --list%s` says why", source,
		            path ? " --file FILE" : "");

	/* Each entry is a key, a newline and the value. A key with no value has no newline. */
	for (char *entry = output, *next; entry < output + size; entry = next) {
		char *value = entry;
		const struct git_key *key;

		next = entry + strlen(entry) + 1;
		key = find_key(strsep(&value, "\n"));
		if (key && value)
			vec_push(&ret->settings, {.type = key->type, .value = xstrdup(value)});
	}
	return 0;
}

bool git_finds_nothing(const char *path, int error)
{
	_cleanup_free_ char *obstacle = NULL;
	struct stat status;

	if (error == ENOENT || error == ENOTDIR || error == ELOOP)
		return true;
	if (error != EACCES)
		return false;
	/* A sandbox could hide a file of the user's own for one run, with chmod. */
	obstacle = path_resolve(path, NULL, NULL);
	while (stat(obstacle, &status) < 0) {
		if (streq(obstacle, "/"))
			return false;
		replace(&obstacle, path_parent(obstacle));
	}
	return status.st_uid != geteuid();
}

static int parse_file(struct git_reader *reader, const char *path, bool worktree,
                      struct git_config *ret)
{
	_cleanup_close_ int fd = -EBADF;
	_cleanup_free_ char *text = NULL;
	struct stat status;
	size_t size;
	int r;

	if (stat(path, &status) == 0) {
		/* /dev/null turns a level off, and a pipe such as <(...) holds nothing lasting. */
		if (S_ISCHR(status.st_mode) || path_is_descriptor(path))
			return 0;
		if (!S_ISREG(status.st_mode))
			return fail(&reader->error, EINVAL, "%s is not a regular file", path);
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	}
	r = fd < 0 ? last_error() : fd_read(fd, MAX_CONFIG_SIZE, &text, &size);
	if (r < 0 && git_finds_nothing(path, -r))
		return 0;
	if (r < 0)
		return fail(&reader->error, r, "cannot read %s: %m", path);
	/* git reads on past a NUL in a comment or a value. */
	for (size_t i = 0; i < size; i++)
		if (!text[i])
			text[i] = ' ';
	return file_needs_parsing(text, worktree) ? parse(reader, path, &(strings){}, ret) : 0;
}

static void add_settings(const struct git_reader *reader, const struct git_config *parsed,
                         const char *directory, struct git_config *config)
{
	for_each(setting, &parsed->settings) {
		if (setting->type == GIT_WORK_TREE)
			continue;
		if (setting->type != GIT_INCLUDE)
			vec_push(&config->settings,
			         {.type = setting->type, .value = xstrdup(setting->value)});
		else if (*setting->value)
			git_path_expand(reader, setting->value, directory, &config->included);
	}
}

static int read_one_file(struct git_reader *reader, const char *path, struct git_config *config)
{
	_cleanup_(git_config_clear) struct git_config parsed = {};
	const char *name = strrchr(path, '/');
	/* git starts a relative include beside the file as it was named, even if that is a link. */
	_cleanup_free_ char *directory = xstrndup(path, name - path);
	_cleanup_free_ char *real = path_resolve(directory, NULL, NULL);
	_cleanup_free_ char *identity = xformat("%s%s", real, name);
	int r;

	if (strings_have(&config->visited, identity))
		return 0;
	if (config->visited.count == MAX_CONFIG_FILES)
		return fail(&reader->error, E2BIG,
		            "with %s, more than %d files are included, which is the limit", path,
		            MAX_CONFIG_FILES);
	vec_push(&config->visited, TAKE_PTR(identity));
	r = parse_file(reader, path, false, &parsed);
	if (r < 0)
		return r;
	add_settings(reader, &parsed, directory, config);
	return 0;
}

/* Reads the included files from index `first` on. The list grows as they include others. */
static int read_includes(struct git_reader *reader, size_t first, struct git_config *config)
{
	for (size_t i = first; i < config->included.count; i++) {
		int r = read_one_file(reader, config->included.items[i], config);

		if (r < 0)
			return r;
	}
	return 0;
}

int git_config_read(struct git_reader *reader, const char *path, struct git_config *config)
{
	size_t first = config->included.count;
	int r = read_one_file(reader, path, config);

	if (r < 0)
		return r;
	return read_includes(reader, first, config);
}

int git_config_read_environment(struct git_reader *reader, struct git_config *config)
{
	static const char *const names[] = {"GIT_CONFIG_COUNT=", "GIT_CONFIG_KEY_",
	                                    "GIT_CONFIG_VALUE_", "GIT_CONFIG_PARAMETERS="};
	_cleanup_(git_config_clear) struct git_config parsed = {};
	_cleanup_(strings_clear) strings variables = {};
	size_t first = config->included.count;
	bool needed = false;
	int r;

	for (char **variable = environ; *variable; variable++)
		for (size_t i = 0; i < ELEMENTS(names); i++)
			if (startswith(*variable, names[i]))
				vec_push(&variables, xstrdup(*variable));
	for_each(variable, &variables)
		needed |= variable_needs_parsing(*variable);
	if (!needed)
		return 0;
	r = parse(reader, NULL, &variables, &parsed);
	if (r < 0)
		return r;
	add_settings(reader, &parsed, NULL, config);
	return read_includes(reader, first, config);
}

int git_config_read_worktree(struct git_reader *reader, const char *path, strings *out)
{
	_cleanup_(git_config_clear) struct git_config parsed = {};
	int r = parse_file(reader, path, true, &parsed);

	for_each(setting, &parsed.settings)
		if (setting->type == GIT_WORK_TREE)
			vec_push(out, TAKE_PTR(setting->value));
	return r;
}

void git_path_expand(const struct git_reader *reader, const char *value, const char *base,
                     strings *out)
{
	const char *path = startswith(value, ":(optional)") ?: value;
	const char *rest = strchrnul(path, '/');

	if (path[0] == '/') {
		vec_push(out, xstrdup(path));
	} else if (path_within(path, "~")) {
		for_each(home, &reader->homes)
			vec_push(out, xformat("%s%s", *home, rest));
	} else if (path[0] == '~') {
		_cleanup_free_ char *name = xstrndup(path + 1, rest - path - 1);
		const struct passwd *user = getpwnam(name);

		if (user && user->pw_dir[0] == '/')
			vec_push(out, xformat("%s%s", user->pw_dir, rest));
	} else if (startswith(path, "%(prefix)/")) {
		for_each(prefix, &reader->prefixes)
			vec_push(out, xformat("%s%s", *prefix, rest));
	} else if (base) {
		vec_push(out, xformat("%s/%s", base, path));
	}
}

/* Adds the installation prefix of the first git in PATH. That git is not run. */
static void add_prefix_from_path(strings *prefixes)
{
	_cleanup_free_ char *program = program_find("git"), *real = NULL, *prefix = NULL;

	if (!program)
		return;
	real = path_resolve(program, NULL, NULL);
	prefix = path_absolute(real, "../..");
	if (!strings_have(prefixes, prefix))
		vec_push(prefixes, TAKE_PTR(prefix));
}

void git_reader_init(struct git_reader *reader, const struct plan *plan)
{
	const char *home = getenv("HOME");

	*reader = (struct git_reader){.plan = plan};
	vec_push(&reader->homes, path_absolute("/", plan->user.home));
	if (home && home[0] == '/' && !streq(home, plan->user.home))
		vec_push(&reader->homes, xstrdup(home));
	vec_push(&reader->prefixes, xstrdup("/usr"));
	add_prefix_from_path(&reader->prefixes);
}

void git_reader_clear(struct git_reader *reader)
{
	strings_clear(&reader->homes);
	strings_clear(&reader->prefixes);
	free(reader->program);
	free(reader->error);
}

void git_config_clear(struct git_config *config)
{
	for_each(setting, &config->settings)
		free(setting->value);
	free(config->settings.items);
	strings_clear(&config->included);
	strings_clear(&config->visited);
}
