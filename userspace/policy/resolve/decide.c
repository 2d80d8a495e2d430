// SPDX-License-Identifier: GPL-2.0-only
/*
 * A file is checked as the kernel side does it. Each symbolic link on the path must be readable.
 * The built-in rules on /proc, kernel file systems and devices come next. Last, the policy's rules
 * are matched against every path at which the file is mounted, which bpf/fs/canonical_path.c finds
 * in the kernel and this file finds in /proc/self/mountinfo.
 */

#include "policy/resolve/decide.h"

#include "base/file.h"
#include "base/mounts.h"
#include "policy/resolve/folding.h"
#include "policy/resolve/pattern.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* Appends every path at which the host shows `path`, which lies on the mount `id`. */
static void find_mount_aliases(const char *path, uint64_t id, strings *out)
{
	_cleanup_(mount_table_clear) struct mount_table table = {};
	_cleanup_free_ char *inside = NULL;
	const char *device = NULL;

	mount_table_read(&table);
	for_each(mount, &table.mounts) {
		if (mount->id == id && path_within(path, mount->point)) {
			device = mount->device;
			replace(&inside,
			        xformat("%s%s", mount->root, path_within(path, mount->point)));
			replace(&inside, path_absolute("/", inside));
		}
	}
	for_each(mount, &table.mounts)
		if (device && streq(mount->device, device) && path_within(inside, mount->root))
			vec_push(out,
			         xformat("%s%s", mount->point, path_within(inside, mount->root)));
	if (!out->count)
		vec_push(out, xstrdup(path));
}

struct file_info {
	struct statx status; /* of the file, or else of its nearest ancestor */
	unsigned long magic;
	bool exists;
};

static struct file_info file_info_of(const char *path)
{
	_cleanup_free_ char *nearest = xstrdup(path);
	struct file_info info = {.exists = true};
	_cleanup_close_ int fd = -EBADF;
	struct statfs filesystem;

	while ((fd = open(nearest, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0 && !streq(nearest, "/")) {
		info.exists = false;
		replace(&nearest, path_parent(nearest));
	}
	if (statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MNT_ID, &info.status) == 0 &&
	    fstatfs(fd, &filesystem) == 0)
		info.magic = filesystem.f_type;
	return info;
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;

	for (; *path; path++)
		depth += *path == '/' && path[1] && path[1] != '/';
	return depth;
}

/* Returns the decision of a guard, which allows all that no rule restricts. */
static struct decision guard_decision(uint32_t restriction)
{
	return (struct decision){.allowed = !restriction, .rule = restriction ?: BUILTIN_UNLISTED};
}

static struct decision decide_canonical_path(const struct ruleset *ruleset, const char *path,
                                             const struct file_info *info, enum access access,
                                             bool directory)
{
	_cleanup_(strings_clear) strings aliases = {};
	struct path_result result = {};
	uint32_t refusal;

	find_mount_aliases(path, info->status.stx_mnt_id, &aliases);
	for_each(alias, &aliases) {
		if (depth_of(*alias) >= MAX_DEPTH ||
		    !path_result_add_folded(&result, &ruleset->tables, *alias, directory, access))
			return (struct decision){.allowed = false, .rule = BUILTIN_NO_PATH};
	}
	/* A hide rule lets the sandbox create the file. */
	if (result.only_hidden && !info->exists && access == ACCESS_WRITE)
		result.restriction = RULE_NONE;
	refusal = path_result_refusal(&result, access);
	/* A scratch rule allows only files that the sandbox creates. */
	if (refusal == BUILTIN_UNLISTED && result.scratch && !info->exists &&
	    access != ACCESS_CONNECT)
		return (struct decision){.allowed = true, .rule = result.scratch};
	if (ruleset->policy->guard)
		return guard_decision(result.restriction);
	return (struct decision){.allowed = !refusal, .rule = refusal ?: result.grant};
}

struct link_check {
	const struct ruleset *ruleset;
	struct decision links; /* the decision on the latest symbolic link */
};

static bool may_follow(const char *link, void *context)
{
	struct file_info info = file_info_of(link);
	struct link_check *check = context;

	check->links = decide_canonical_path(check->ruleset, link, &info, ACCESS_FOLLOW, false);
	return check->links.allowed;
}

static struct decision decide(const struct ruleset *ruleset, const char *given, enum access access)
{
	struct link_check check = {.ruleset = ruleset, .links = {.allowed = true}};
	_cleanup_free_ char *path = path_resolve(given, may_follow, &check);
	struct file_info info = file_info_of(path);
	unsigned type = info.exists ? info.status.stx_mode & S_IFMT : 0;
	bool directory = type ? type == S_IFDIR : endswith(given, "/");

	if (!check.links.allowed)
		return check.links;
	if (ruleset->policy->guard)
		return decide_canonical_path(ruleset, path, &info, access, directory);
	if (info.magic == PROC_SUPER_MAGIC && path_within(given, "/proc/self") &&
	    (access < ACCESS_WRITE || !path_within(given, "/proc/self/net")))
		return (struct decision){.allowed = true, .rule = BUILTIN_OWN};
	if (access >= ACCESS_WRITE && filesystem_is_kernel_control(info.magic))
		return (struct decision){.allowed = false, .rule = BUILTIN_KERNEL_FILES};
	if (type == S_IFBLK)
		return (struct decision){.allowed = false, .rule = BUILTIN_DISK};
	if (type == S_IFCHR) {
		if (device_is_harmless(
			    DEVICE(info.status.stx_rdev_major, info.status.stx_rdev_minor)))
			return (struct decision){.allowed = true, .rule = BUILTIN_DEVICE};
		access = ACCESS_DEVICE;
	}
	return decide_canonical_path(ruleset, path, &info, access, directory);
}

struct decision decide_file(const struct ruleset *ruleset, const char *path, bool writing)
{
	return decide(ruleset, path, writing ? ACCESS_WRITE : ACCESS_READ);
}

struct decision decide_socket(const struct ruleset *ruleset, const char *path)
{
	struct cursor cursor = {};
	uint32_t rule;

	if (path[0] != '@')
		return decide(ruleset, path, ACCESS_CONNECT);
	if (ruleset->policy->guard)
		return guard_decision(RULE_NONE);
	snprintf(cursor.name, sizeof(cursor.name), "%s", path + 1);
	for (char *slash; (slash = strchr(cursor.name, '/'));)
		*slash = 1;
	rule = match_abstract(&cursor, &ruleset->tables);
	return (struct decision){.allowed = rule, .rule = rule ?: BUILTIN_UNLISTED};
}

static struct range_query query_for(const struct ruleset *ruleset, const struct endpoint *endpoint)
{
	struct range_query query = {.endpoint = *endpoint};

	if (address_is_unspecified(&endpoint->address))
		query.endpoint.address = address_loopback_like(&endpoint->address);
	ranges_match(&ruleset->tables, &ruleset->tables.layout, &query);
	return query;
}

struct decision decide_address(const struct ruleset *ruleset, const struct endpoint *endpoint)
{
	struct range_query query = query_for(ruleset, endpoint);
	uint32_t grant = ranges_grant(&query, false);

	if (ruleset->policy->guard)
		return guard_decision(query.rule[RANGE_DENY]);
	return (struct decision){.allowed = grant, .rule = grant ?: ranges_refusal(&query)};
}

struct decision decide_destination(const struct ruleset *ruleset, const struct destination *where,
                                   uint16_t port)
{
	struct endpoint endpoint = {.address = where->first, .port = port};

	if (where->type == DESTINATION_NAME) {
		struct name_verdict verdict = names_check(&ruleset->names, where->name, port);

		if (ruleset->policy->guard)
			return guard_decision(verdict.rule >= RULE_FIRST ? verdict.rule
			                                                 : RULE_NONE);
		return (struct decision){.allowed = verdict.allowed, .rule = verdict.rule};
	}
	if (where->type == DESTINATION_LOCALHOST)
		endpoint.address =
			(struct address){.high = 0, .low = IPV4_MAPPED | INADDR_LOOPBACK};
	return decide_address(ruleset, &endpoint);
}

struct decision decide_resolved(const struct ruleset *ruleset, const struct name_verdict *name,
                                const struct endpoint *endpoint, const addresses *own)
{
	struct range_query query = query_for(ruleset, endpoint);
	const struct address *address = &query.endpoint.address;
	bool is_local = address_is_loopback(address) || address_is_link_local(address) ||
	                (!name->exact && address_is_private(address));

	if (query.rule[RANGE_DENY])
		return (struct decision){.allowed = false, .rule = query.rule[RANGE_DENY]};
	for_each(each, own)
		is_local |= address_equal(each, address);
	if (is_local && !query.rule[RANGE_ALLOW])
		return (struct decision){.allowed = false, .rule = BUILTIN_ADDRESS};
	return (struct decision){.allowed = true, .rule = name->rule};
}

struct decision decide_host(const struct ruleset *ruleset, const char *host, uint16_t port)
{
	struct endpoint endpoint = {.port = port};
	struct name_verdict verdict;

	if (address_parse(host, &endpoint.address))
		return decide_address(ruleset, &endpoint);
	verdict = names_check(&ruleset->names, host, port);
	return (struct decision){.allowed = verdict.allowed && !verdict.only_credential,
	                         .rule = verdict.rule};
}
