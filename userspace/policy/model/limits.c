// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/limits.h"

#include "base/text.h"
#include <ctype.h>

#define MIN_MEMORY (1 << 20)
#define MAX_PIDS (1 << 22) /* the kernel's own ceiling */
#define MAX_CPU_PERCENT 1000000
#define MIN_IO (1 << 20)
#define MIN_IOPS 10
#define MAX_IOPS 1000000000
#define MAX_QUANTITY 1e18

struct unit {
	const char *names; /* with a space on each side of each */
	double factor;
};

static const struct unit time_units[] = {
	{" ms ", 1},
	{" s sec secs second seconds ", 1e3},
	{" m min mins minute minutes ", 60e3},
	{" h hr hrs hour hours ", 3600e3},
	{" d day days ", 86400e3},
	{},
};

/* Both kB and KiB are powers of 1024, as in Docker. */
static const struct unit size_units[] = {
	{" b ", 1},
	{" k kb ki kib ", 1ULL << 10},
	{" m mb mi mib ", 1ULL << 20},
	{" g gb gi gib ", 1ULL << 30},
	{" t tb ti tib ", 1ULL << 40},
	{},
};

static const struct unit percent_unit[] = {{" % ", 1}, {}};

/* Takes a number and its unit off the front of *text. */
static bool take_quantity(const char **text, const struct unit *units, double *ret)
{
	size_t whole = strspn(*text, "0123456789"), length = 0;
	size_t fraction = (*text)[whole] == '.' ? strspn(*text + whole + 1, "0123456789") : 0;
	const char *unit = *text + whole + (fraction ? fraction + 1 : 0);
	_cleanup_free_ char *number = xstrndup(*text, unit - *text), *word = NULL;

	unit += strspn(unit, " ");
	while (isalpha((unsigned char)unit[length]) || unit[length] == '%')
		length++;
	word = xformat(" %.*s ", (int)length, unit);
	for (; whole && units->names; units++) {
		if (strcasestr(units->names, word)) {
			*text = unit + length + strspn(unit + length, " ");
			*ret = strtod(number, NULL) * units->factor;
			return *ret < MAX_QUANTITY;
		}
	}
	return false;
}

static bool parse_quantity(const char *text, const struct unit *units, double *ret)
{
	return take_quantity(&text, units, ret) && !*text;
}

bool duration_parse(const char *text, uint64_t *ret_milliseconds)
{
	double total = 0, part;

	while (total < MAX_QUANTITY && take_quantity(&text, time_units, &part))
		total += part;
	if (*text || total < 1 || total >= MAX_QUANTITY)
		return false;
	*ret_milliseconds = (uint64_t)total;
	return true;
}

uint64_t host_memory(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static int parse_memory(const char *text, uint64_t *ret, char **cause)
{
	double size;

	if (parse_quantity(text, percent_unit, &size) && size <= 100)
		size *= (double)host_memory() / 100;
	else if (!parse_quantity(text, size_units, &size))
		return fail(cause, EINVAL, "'%s' is no size; write it as 512M, 4G, 75%% or none",
		            text);
	if (size < MIN_MEMORY)
		return fail(cause, EINVAL, "nothing runs in %s; the least is 1M", text);
	*ret = (uint64_t)size;
	return 0;
}

static int parse_cpu(const char *text, uint64_t *ret, char **cause)
{
	double share;

	if (!parse_quantity(text, percent_unit, &share) || share < 1 || share > MAX_CPU_PERCENT)
		return fail(cause, EINVAL,
		            "'%s' is no share of a CPU; write 50%% for half of one, 200%% "
		            "for two, or none",
		            text);
	*ret = (uint64_t)share;
	return 0;
}

static int parse_rate(const char *text, uint64_t *ret, char **cause)
{
	const char *rest = text;
	double size;

	if (!take_quantity(&rest, size_units, &size) || (*rest && !streq(rest, "/s")))
		return fail(cause, EINVAL,
		            "'%s' is no number of bytes a second; write it as 50M/s, 1G/s or none",
		            text);
	if (size < MIN_IO)
		return fail(cause, EINVAL, "nothing runs at %s; the least is 1M/s", text);
	*ret = (uint64_t)size;
	return 0;
}

static int parse_count(const char *text, const char *what, unsigned long least, unsigned long most,
                       uint64_t *ret, char **cause)
{
	unsigned long count;

	if (!text_to_number(text, most, &count) || count < least)
		return fail(cause, EINVAL, "'%s' is no number of %s; write %lu to %lu, or none",
		            text, what, least, most);
	*ret = count;
	return 0;
}

int limit_parse(enum setting setting, const char *text, struct limits *limits, char **cause)
{
	uint64_t *const members[] = {&limits->milliseconds, &limits->memory, &limits->cpu_percent,
	                             &limits->pids,         &limits->io,     &limits->iops};
	uint64_t *member;

	assert(setting >= SETTING_TIME && setting <= SETTING_IOPS);
	member = members[setting - SETTING_TIME];
	if (streq(text, "none")) {
		*member = 0;
		return 0;
	}
	switch (setting) {
	case SETTING_MEMORY:
		return parse_memory(text, member, cause);
	case SETTING_CPU:
		return parse_cpu(text, member, cause);
	case SETTING_PIDS:
		return parse_count(text, "processes", 1, MAX_PIDS, member, cause);
	case SETTING_IO:
		return parse_rate(text, member, cause);
	case SETTING_IOPS:
		return parse_count(text, "requests a second", MIN_IOPS, MAX_IOPS, member, cause);
	default:
		if (!duration_parse(text, member))
			return fail(
				cause, EINVAL,
				"'%s' is no length of time; write it as 90s, 30m, 1h30m or none",
				text);
		return 0;
	}
}
