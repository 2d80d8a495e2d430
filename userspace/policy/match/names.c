// SPDX-License-Identifier: GPL-2.0-only

#include "policy/match/names.h"

#include "policy/model/policy.h"

/* Each name inherits the ports of the wildcards that match it, so their numbers multiply. */
#define MAX_MATCHES (1 << 22)
#define MAX_PORT_RANGES (1 << 17)

typedef VEC(const struct name_rule *) matches;

void names_add(struct names *names, const struct destination *destination, uint32_t rule, int list)
{
	for (size_t i = 0; i < destination->port_ranges; i++)
		vec_push(&names->rules, {.name = xstrdup(destination->name),
		                         .ports = destination->ports[i],
		                         .rule = rule,
		                         .allows = list != LIST_BLOCK,
		                         .has_credential = list == LIST_CREDENTIALS});
}

static int compare_rules(const void *first, const void *second)
{
	const struct name_rule *a = first, *b = second;

	return strcmp(a->name, b->name) ?: COMPARE(a->rule, b->rule);
}

static void match_exactly(const struct names *names, const char *name, matches *out)
{
	size_t low = 0, high = names->rules.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(names->rules.items[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < names->rules.count && streq(names->rules.items[low].name, name); low++)
		vec_push(out, &names->rules.items[low]);
}

/* Returns the rules that match a name, the closest first. The caller frees the items. */
static matches match(const struct names *names, const char *name)
{
	char wildcard[HOST_SIZE + 2];
	matches found = {};

	match_exactly(names, name, &found);
	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		snprintf(wildcard, sizeof(wildcard), "*%s", dot);
		match_exactly(names, wildcard, &found);
	}
	match_exactly(names, "*", &found);
	return found;
}

struct boundary {
	uint32_t port;
	int allows, denies;
};

static int compare_boundaries(const void *a, const void *b)
{
	return COMPARE(((const struct boundary *)a)->port, ((const struct boundary *)b)->port);
}

/* Returns the ports that some rule allows for a name and none denies, as sorted ranges. */
static port_set allowed_ports(const struct names *names, const char *name, size_t *work)
{
	matches found = match(names, name);
	VEC(struct boundary) boundaries = {};
	int allows = 0, denies = 0;
	port_set set = {};
	bool open = false;

	for_each(each, &found) {
		const struct name_rule *rule = *each;

		vec_push(&boundaries, {.port = rule->ports.first,
		                       .allows = rule->allows,
		                       .denies = !rule->allows});
		vec_push(&boundaries, {.port = rule->ports.last + 1,
		                       .allows = -rule->allows,
		                       .denies = -!rule->allows});
	}
	*work += found.count;
	vec_sort(&boundaries, compare_boundaries);
	for_each(at, &boundaries) {
		allows += at->allows;
		denies += at->denies;
		if (at + 1 < boundaries.items + boundaries.count && at[1].port == at->port)
			continue;
		if (open)
			set.items[set.count - 1].last = at->port - 1;
		else if (allows && !denies)
			vec_push(&set, {.first = at->port, .last = at->port});
		open = allows && !denies;
	}
	free(boundaries.items);
	free(found.items);
	return set;
}

/* Returns the class that has these ports, and adds it if it is new. Takes ownership of `set`. */
static unsigned class_of(struct names *names, port_set set)
{
	for_each(class, &names->classes) {
		if (class->count == set.count &&
		    (!set.count ||
		     !memcmp(class->items, set.items, set.count * sizeof(*set.items)))) {
			free(set.items);
			return class - names->classes.items;
		}
	}
	vec_push(&names->classes, set);
	return names->classes.count - 1;
}

int names_finish(struct names *names, char **cause)
{
	size_t work = 0, ranges = 0;

	vec_sort(&names->rules, compare_rules);
	class_of(names, (port_set){});
	for_each(rule, &names->rules) {
		size_t known = names->classes.count;

		if (rule > names->rules.items && streq(rule[-1].name, rule->name))
			rule->class = rule[-1].class;
		else
			rule->class = class_of(names, allowed_ports(names, rule->name, &work));
		ranges += rule->class == known ? names->classes.items[known].count : 0;
		if (names->classes.count > MAX_PORT_CLASSES)
			return fail(
				cause, E2BIG,
				"names are allowed on more than %d different sets of ports, which "
				"is the limit; use port ranges",
				MAX_PORT_CLASSES - 1);
		if (work > MAX_MATCHES || ranges > MAX_PORT_RANGES)
			return fail(cause, E2BIG,
			            "the names times the ports that wildcards give them pass the "
			            "limit; use port ranges");
	}
	return 0;
}

void names_read_hosts(struct names *names, const char *text)
{
	_cleanup_free_ char *copy = xstrdup(text);
	char *rest = copy, *line;

	while ((line = strsep(&rest, "\n"))) {
		struct address address;
		char name[HOST_SIZE], *words, *word;

		line[strcspn(line, "#")] = 0;
		word = strtok_r(line, " \t\r", &words);
		if (!word || !address_parse(word, &address))
			continue;
		while ((word = strtok_r(NULL, " \t\r", &words)))
			if (host_normalize(word, strlen(word), name))
				vec_push(&names->hosts,
				         {.name = xstrdup(name), .address = address});
	}
}

void names_clear(struct names *names)
{
	for_each(rule, &names->rules)
		free(rule->name);
	for_each(class, &names->classes)
		free(class->items);
	for_each(host, &names->hosts)
		free(host->name);
	free(names->rules.items);
	free(names->classes.items);
	free(names->hosts.items);
	*names = (struct names){};
}

static bool is_exact(const struct name_rule *rule)
{
	return rule && rule->name[0] != '*';
}

struct name_verdict names_check(const struct names *names, const char *name, uint16_t port)
{
	const struct name_rule *allow = NULL, *credential = NULL, *deny = NULL;
	matches found = match(names, name);
	bool some_port = found.count && found.items[0]->class;

	for_each(each, &found) {
		const struct name_rule *rule = *each, **slot = rule->has_credential ? &credential
		                                               : rule->allows       ? &allow
		                                                                    : &deny;

		if (!*slot && (!port || (port >= rule->ports.first && port <= rule->ports.last)))
			*slot = rule;
	}
	free(found.items);
	if ((allow || credential) && (port ? !deny : some_port))
		return (struct name_verdict){
			.allowed = true,
			.exact = is_exact(allow) || is_exact(credential),
			.rule = allow ? allow->rule : credential->rule,
			.has_credential = credential,
			.only_credential = !allow,
		};
	return (struct name_verdict){.rule = deny ? deny->rule : BUILTIN_UNLISTED};
}

unsigned names_class(const struct names *names, const char *name)
{
	matches found = match(names, name);
	unsigned class = found.count ? found.items[0]->class : 0;

	free(found.items);
	return class;
}

uint32_t names_block_size(const struct names *names)
{
	uint32_t size = SYNTHETIC_ADDRESSES;

	while ((size_t)size * names->classes.count > SYNTHETIC_ADDRESSES)
		size /= 2;
	return size;
}

struct address synthetic_address(uint32_t number, bool ipv6)
{
	return ipv6 ? (struct address){.high = SYNTHETIC_IPV6, .low = number}
	            : (struct address){.high = 0, .low = SYNTHETIC_IPV4 + number};
}

struct address names_twin(const struct names *names, uint32_t number)
{
	assert(names->synthetic_range);
	return (struct address){.low = IPV4_MAPPED | (names->synthetic_range + number)};
}

struct address names_from_twin(const struct names *names, const struct address *address)
{
	if (!names->synthetic_range || !address_is_ipv4(address) ||
	    (uint32_t)address->low - names->synthetic_range >= SYNTHETIC_ADDRESSES)
		return *address;
	return synthetic_address(synthetic_number(address), false);
}

uint32_t synthetic_number(const struct address *address)
{
	return address->low % SYNTHETIC_ADDRESSES;
}
