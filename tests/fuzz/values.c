// SPDX-License-Identifier: GPL-2.0-only
/* One value, as a command line or a secret's source gives it. The first byte says what it is for.
 */

#include "fuzz.h"

#include "audit/event.h"
#include "base/text.h"
#include "policy/model/limits.h"
#include "policy/parse/lint.h"
#include "policy/resolve/ruleset.h"
#include "proxy/credentials/secrets.h"

enum {
	VALUE_SETTING = LISTS,
	VALUE_TIME = VALUE_SETTING + SETTINGS,
	VALUE_SECRET,
	VALUE_QUOTED,
	VALUES,
};

static void check_entry(int list, const char *text)
{
	struct scope scope = {"/none/home/project", "/none/home", "/none/home/project"};
	_cleanup_(policy_clear) struct policy policy = {};
	struct origin origin = {"--fuzz"};
	_cleanup_(ruleset_clear) struct ruleset ruleset = {};
	_cleanup_free_ char *error = NULL;

	if (list == LIST_SET && !strchr(text, '='))
		return;
	policy_lint_value(&policy, list, text, QUOTING_UNKNOWN, &origin);
	if (policy_add(&policy, list, text, origin, &error) < 0 ||
	    ruleset_compile(&policy, &scope, &(struct network_facts){}, &ruleset, &error) < 0)
		assert(error && !strchr(error, '\n'));
}

static void check_setting(enum setting setting, const char *text)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_free_ char *error = NULL;
	struct limits limits;

	if (policy_set(&policy, setting, text, (struct origin){"--fuzz"}, &error) < 0)
		return;
	/* No spelling of a limit may come to mean that there is none. */
	limits = policy.limits;
	if (setting >= SETTING_TIME && setting <= SETTING_IOPS && !streq(text, "none"))
		assert(limits.milliseconds || limits.memory || limits.cpu_percent || limits.pids ||
		       limits.io || limits.iops);
}

/* Whatever bytes go into a policy that cordon writes stay one value. */
static void check_quoting(const char *bytes)
{
	_cleanup_free_ char *quoted = text_yaml_string(bytes), *utf8 = text_utf8(bytes),
			    *word = text_shell_word(bytes), *printable = text_printable(word),
			    *text = xformat("version: 1\nenv:\n  set:\n    A: %s", quoted),
			    *error = NULL;
	_cleanup_(policy_clear) struct policy policy = {};
	int r = policy_load_text(&policy, "fuzz", text, strlen(text), &error);

	assert(streq(word, printable));
	assert(r >= 0 ? streq(policy.lists[LIST_SET].items->text + strlen("A="), utf8)
	              : !!strstr(error, "limit"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = NULL;
	uint64_t time;
	int what;

	if (!size--)
		return 0;
	what = data[0] % VALUES;
	text = memcpy(xcalloc(size + 1, 1), data + 1, size);
	if (what < VALUE_SETTING)
		check_entry(what, text);
	else if (what < VALUE_TIME)
		check_setting(what - VALUE_SETTING, text);
	else if (what == VALUE_TIME)
		event_time_parse(text, &time);
	else if (what == VALUE_SECRET)
		assert(secret_trim(text, size) || (*text && !strpbrk(text, "\r\n")));
	else
		check_quoting(text);
	return 0;
}
