// SPDX-License-Identifier: GPL-2.0-only

#include "policy/parse/lint.h"

#include "policy/model/path_pattern.h"
#include <ctype.h>

#define MAX_LINT_WARNINGS 20
#define ONE_EACH "write [a, b], or start a line with '- ' for each"

/* What word processors, chats and web pages put into text that is copied from them. */
static const struct lookalike {
	const char *bytes, *name;
	bool looks_like_separator; /* it looks as if the value had ended */
} lookalikes[] = {
	{"\u00a0", "a no-break space (U+00A0)", true},
	{"\u202f", "a no-break space (U+202F)", true},
	{"\u3000", "a wide space (U+3000)", true},
	{"\u00ad", "a soft hyphen (U+00AD)", true},
	{"\u200b", "a zero-width space (U+200B)", true},
	{"\u2060", "a word joiner (U+2060)", true},
	{"\u200e", "a direction mark (U+200E)", true},
	{"\ufeff", "a byte order mark (U+FEFF)", true},
	{"\u2018", "a curly quote (U+2018)"},
	{"\u2019", "a curly quote (U+2019)"},
	{"\u201c", "a curly quote (U+201C)"},
	{"\u201d", "a curly quote (U+201D)"},
	{"\u201e", "a curly quote (U+201E)"},
	{"\u2013", "a long dash (U+2013)"},
	{"\u2014", "a long dash (U+2014)"},
	{"\u2022", "a bullet (U+2022)"},
	{"\u02dc", "a small tilde (U+02DC)"},
	{"\uff5e", "a wide tilde (U+FF5E)"},
	{"\uff0c", "a wide comma (U+FF0C)", true},
	{"\uff1a", "a wide colon (U+FF1A)"},
	{},
};

void mention_lookalike(const char *text, size_t length, char **error)
{
	for (const struct lookalike *each = lookalikes; each->bytes; each++) {
		if (memmem(text, length, each->bytes, strlen(each->bytes))) {
			replace(error, xformat("%s. There is %s here", *error, each->name));
			return;
		}
	}
}

static struct lint lint_error(const char *cause)
{
	return (struct lint){.cause = xstrdup(cause), .severity = LINT_ERROR};
}

static struct lint lint_warning(const char *cause)
{
	return (struct lint){.cause = xstrdup(cause), .severity = LINT_WARNING};
}

static struct lint lint_hint(const char *cause)
{
	return (struct lint){.severity = LINT_HINT, .cause = xstrdup(cause)};
}

/* Returns the code point at `text` if it is an invisible one from U+2000 to U+206F, or else 0. */
static unsigned invisible_at(const char *text)
{
	unsigned code = text[0] == '\xe2' && text[1] && text[2]
	                        ? 0x2000 | (text[1] & 0x3f) << 6 | (text[2] & 0x3f)
	                        : 0;

	return code < 0x2010 || (code >= 0x2028 && code < 0x2030) ||
	                       (code >= 0x205f && code < 0x2070)
	               ? code
	               : 0;
}

static bool is_ascii(const char *text)
{
	while (*text && isascii(*text))
		text++;
	return !*text;
}

static struct lint find_lookalike(const char *text)
{
	size_t length = strlen(text);
	unsigned code = length < 3 ? 0 : invisible_at(text) ?: invisible_at(text + length - 3);
	struct lint lint = {};

	if (is_ascii(text))
		return lint;
	if (code)
		lint = (struct lint){
			.cause = xformat("an invisible character (U+%X) is read as part of the "
		                         "value; type it anew in ASCII",
		                         code),
			.severity = LINT_WARNING};
	for (const struct lookalike *each = lookalikes; each->bytes && lint.severity != LINT_ERROR;
	     each++) {
		if (startswith(text, each->bytes) ||
		    (each->looks_like_separator && endswith(text, each->bytes)))
			lint.severity = LINT_ERROR;
		if (lint.severity == LINT_ERROR ||
		    (each->looks_like_separator && strstr(text, each->bytes)))
			replace(&lint.cause,
			        xformat("%s is read as part of the value; type it anew in ASCII",
			                each->name));
	}
	return lint;
}

static bool is_one_of(const char *text, const char *words)
{
	_cleanup_free_ char *word = NULL;

	if (!isalpha((unsigned char)*text) || strchr(text, ' '))
		return false;
	word = xformat(" %.9s ", text);
	return strcasestr(words, word);
}

#define WORDS_FOR_ALL " all any true yes "
#define WORDS_FOR_NONE " none false no off null "

static bool starts_path(const char *text)
{
	return startswith(text, "~/") || startswith(text, "./") || startswith(text, "../");
}

/* Whether another path starts in the middle of this one. */
static bool has_second_path(const char *text)
{
	for (const char *at = text; (at = strpbrk(at, " \t,;:")); at++)
		if ((at == text || at[-1] != '\\') &&
		    (starts_path(at + 1) || (at[1] == '/' && *at != ':')))
			return true;
	return false;
}

static struct lint find_in_path(const char *text, enum quoting quoting)
{
	const char *last = text + strlen(text) - 1;
	size_t name = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") + 1;

	if (strstr(text, "://") && isalpha((unsigned char)*text))
		return lint_error("a URL is read as a path here; write the path alone");
	if (strstr(text, " // ") || strstr(text, " ; "))
		return lint_error("this is all read as one path; a comment starts with ' #'");
	if (has_second_path(text) || (*last != '\n' && strchr(text, '\n')) ||
	    (quoting == QUOTING_FOLDED && strstr(text, " - ")))
		return lint_error("this is all read as one path; " ONE_EACH ", indented alike");
	if (text[0] == '-' && text[1] && strchr("~/.*\"'", text[1]))
		return lint_error("the dash is read as part of the path; put a space after it");
	if (strchr(",;\"\t\r", *last))
		return lint_error("the last character is read as part of the path; remove it");
	if (text[0] == '!')
		return lint_error("a leading ! is read as part of the path; to lift a rule, use "
		                  "files.except");
	if (text[0] == '%' && (text[name] == '%' || startswith(text, "%h/")))
		return lint_error("no variable is expanded; write ~ for the home");
	if (text[0] == '`' && *last == '`')
		return lint_warning("the backticks are read as part of the path; remove them");
	if (strstr(text, "/%u/") || endswith(text, "/%u"))
		return lint_warning(
			"no variable is expanded; write ~ for the home, or * for any name");
	if (strstr(text, "/\"") || strstr(text, "/'"))
		return lint_hint("quotes inside a value are read as part of the path; remove them");
	if (strchr(text, ',') || strstr(text, ":/") || strstr(text, " .") ||
	    quoting == QUOTING_FOLDED ||
	    (quoting == QUOTING_NONE && text[strcspn(text, "/ ")] == ' '))
		return lint_hint("this is all read as one path; for several, " ONE_EACH);
	if (strstr(text, "# "))
		return lint_hint(
			"the # is read as part of the path; a comment has a space before it");
	if (text[0] == '-')
		return lint_hint("the dash is read as part of the path; put a space after it");
	if (is_one_of(text, WORDS_FOR_ALL WORDS_FOR_NONE))
		return lint_hint(
			"this is read as a file's name; write [/] for all, or [] for none");
	return (struct lint){};
}

static struct lint find_in_cgroup(const char *text, enum quoting quoting)
{
	struct lint lint = {};

	if (text[0] == '!')
		return lint_error("a leading ! is read as part of the name, so this binds nothing; "
		                  "a guard takes attach.exempt_users");
	/* These are systemd's names for the root slice and the root mount. */
	if (!streq(text, "-.slice") && !streq(text, "-.mount"))
		lint = find_in_path(text, quoting);
	if (lint.severity == LINT_ERROR)
		return lint;
	if (strpbrk(text, " ,;") || (strstr(text, ".slice:") && endswith(text, ".slice"))) {
		free(lint.cause);
		return lint_warning("this is all read as one cgroup; " ONE_EACH);
	}
	if (strstr(text, "/systemd/system/")) {
		free(lint.cause);
		return lint_warning(
			"this is read as a cgroup's path; for a unit, write its name alone");
	}
	return lint;
}

static struct lint find_in_host(const char *text)
{
	const char *rest = text + strspn(text, "0123456789.-xX");

	if (is_one_of(text, WORDS_FOR_ALL))
		return lint_error("this is read as a host's name; write \"*\" for all");
	if (is_one_of(text, WORDS_FOR_NONE))
		return lint_hint("this is read as a host's name; write [] for none");
	if (text[0] == '-')
		return lint_error("the dash is read as part of the name; put a space after it");
	if (isdigit((unsigned char)*text) && strchr(":", *rest) &&
	    strcspn(text, "-xX") < (size_t)(rest - text) && strchr(text, '.') != strrchr(text, '.'))
		return lint_error("this is read as a host's name; write a range as 203.0.113.0/24");
	return (struct lint){};
}

static struct lint find_in_names(const char *text)
{
	if (strpbrk(text, "$, \t\n"))
		return lint_error("this is all read as one name; write one per entry, with no $");
	if (text[0] == '^' || startswith(text, ".*") || strchr(text, '|'))
		return lint_error("this is no regular expression; the wildcards are * and ?");
	if (text[0] == '-')
		return lint_error("the dash is read as part of the name; put a space after it");
	if (strchr(text, ';'))
		return lint_warning("this is all read as one name; write one per entry");
	if (strstr(text, ".*"))
		return lint_hint("this is no regular expression, so the dot is read as a dot");
	return (struct lint){};
}

static bool expects_expansion(const char *value)
{
	static const char *const markers[] = {"$HOME", "$PWD", "$TMPDIR", "$USER",
	                                      "$PATH", "${",   "{root}",  "{git}"};

	for (size_t i = 0; i < ELEMENTS(markers); i++)
		if (strstr(value, markers[i]))
			return true;
	return startswith(value, "~/");
}

/* Checks NAME=VALUE. Single quotes show that the value is meant literally. */
static struct lint find_in_variable(const char *text, enum quoting quoting)
{
	int length = (int)strcspn(text, "=");
	_cleanup_free_ char *own = xformat("$%.*s", length, text);
	const char *value = text + length + 1;
	struct lint lint;

	if (quoting != QUOTING_SINGLE && (strstr(value, own) || expects_expansion(value)))
		return lint_hint(
			"neither $ nor ~ is expanded in a value, nor is {root}; spell it out");
	lint = find_lookalike(value);
	lint.severity = LINT_HINT;
	return lint;
}

struct lint lint_find(int list, const char *text, enum quoting quoting)
{
	struct lint lint = {}, lookalike;

	if (list == LIST_ASK_COMMAND || list == LIST_EXEMPT_USERS || list == LIST_EXEMPT_GROUPS)
		list = LIST_NONE;
	if (list == LIST_SET)
		return find_in_variable(text, quoting);
	lookalike = find_lookalike(text);
	if (list == LIST_NONE)
		lookalike.severity = LINT_HINT;
	if (lookalike.severity == LINT_ERROR || list == LIST_NONE || !*text ||
	    (list == PATH_SOCKET && *text == '@'))
		return lookalike;

	if (list == LIST_ATTACH)
		lint = find_in_cgroup(text, quoting);
	else if (list < PATH_KINDS || (list == LIST_QUIET && pattern_is_path(text)))
		lint = find_in_path(text, quoting);
	else
		lint = list == LIST_DROP || list == LIST_KEEP ? find_in_names(text)
		                                              : find_in_host(text);
	if (!lint.cause || lint.severity < lookalike.severity) {
		free(lint.cause);
		return lookalike;
	}
	free(lookalike.cause);
	return lint;
}

void policy_lint_value(struct policy *policy, int list, const char *text, enum quoting quoting,
                       const struct origin *origin)
{
	struct lint lint = lint_find(list, text, quoting);
	_cleanup_free_ char *cause = lint.cause;
	bool bare = quoting <= QUOTING_FOLDED;
	char *warning = NULL;

	if (bare && lint.severity == LINT_ERROR && !policy->lint_error)
		set_message_at(&policy->lint_error, origin,
		               "%s. If it is meant, put quotes round it", cause);
	/* Double quotes are no sign that a $ is meant. */
	if (!cause || policy->warnings.count == MAX_LINT_WARNINGS ||
	    !(lint.severity > LINT_HINT || bare || quoting == QUOTING_UNKNOWN ||
	      (list == LIST_SET && quoting == QUOTING_DOUBLE)))
		return;
	set_message_at(&warning, origin, "warning: %s%s", cause,
	               lint.severity > LINT_HINT || quoting == QUOTING_UNKNOWN
	                       ? ""
	                       : ". If it is meant, put single quotes round it");
	vec_push(&policy->warnings, warning);
}

struct suspect_comments suspect_comments_find(const char *file)
{
	struct suspect_comments comments = {.start = file};

	for (const char *at = file;
	     comments.count < ELEMENTS(comments.at) && (at = strstr(at, " #")); at++)
		if (at > file && !isspace((unsigned char)at[-1]) &&
		    (isdigit((unsigned char)at[2]) || at[2 + strcspn(at + 2, "/ \t\r\n")] == '/'))
			comments.at[comments.count++] = at;
	return comments;
}

void policy_lint_comment(struct policy *policy, const struct suspect_comments *comments,
                         const char *text, const struct origin *origin)
{
	size_t length = strlen(text);
	char *warning = NULL;

	for (size_t i = 0;
	     i < comments->count && !warning && policy->warnings.count < MAX_LINT_WARNINGS; i++)
		if ((size_t)(comments->at[i] - comments->start) > length &&
		    strchr(" \t[,", *(comments->at[i] - length - 1)) &&
		    startswith(comments->at[i] - length, text))
			set_message_at(
				&warning, origin,
				"warning: the path ends before the #; put quotes round all of "
				"it, or a space after the #");
	if (warning)
		vec_push(&policy->warnings, warning);
}

int policy_fail_on_lint_error(const struct policy *policy, char **error)
{
	if (!policy->lint_error || policy->lists[LIST_ATTACH].count)
		return 0;
	return fail(error, EINVAL, "%s", policy->lint_error);
}
