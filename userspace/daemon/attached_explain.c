// SPDX-License-Identifier: GPL-2.0-only
/*
 * A decision looks the path up, which must happen with the user's rights and may block. So a child
 * of the daemon makes it, from its copy of the rulesets in force.
 */

#include "daemon/attached_explain.h"

#include "base/file.h"
#include "policy/parse/schema.h"
#include "policy/resolve/decide.h"
#include <limits.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#define MAX_TARGET (16UL * PATH_MAX)

typedef VEC(const struct attachment *) attachments;

/* Lists the policies that bind the caller, the innermost first. */
static int find_binding(const struct call *call, attachments *out)
{
	const struct daemon *daemon = call->client->daemon;
	uid_t uid = requester_is_root(call->requester) ? call->request->uid : call->requester->uid;
	struct slots slots;
	int r = kernel_slots_of(&daemon->kernel, call->cgroup, &slots);

	if (r < 0)
		return log_error(r, "cannot find the policies that bind %s: %m", call->cgroup);
	for (size_t i = slots.count; i--;) {
		const struct attachment *attachment;

		if (slots.items[i] >= SLOT_FIRST_RUN ||
		    kernel_guard_exempts(&daemon->kernel, slots.items[i], uid))
			continue;
		attachment = &daemon->attachments[ATTACHED_INDEX(slots.items[i])];
		if (!attachment->plan)
			return log_error(
				ENOENT,
				"the attached policy %s applies here, but its file is not valid",
				attachment->name);
		vec_push(out, attachment);
	}
	return 0;
}

static int decide(const struct ruleset *ruleset, enum op op, const char *target,
                  struct decision *ret)
{
	_cleanup_free_ char *error = NULL;
	struct destination where;

	if (op == OP_CONNECT && destination_parse(target, false, &where, &error) >= 0)
		*ret = decide_destination(ruleset, &where,
		                          where.port_given ? where.ports[0].first : 443);
	else if (op == OP_UNIX && (target[0] == '/' || target[0] == '@'))
		*ret = decide_socket(ruleset, target);
	else if ((op == OP_READ || op == OP_WRITE) && target[0] == '/')
		*ret = decide_file(ruleset, target, op == OP_WRITE);
	else
		return log_error(EINVAL, "the question has no valid action and target");
	return 0;
}

static json_t *describe(const struct attachment *attachment, uint32_t number)
{
	const struct ruleset *ruleset = &attachment->plan->ruleset;
	const struct rule *rule = ruleset_rule(ruleset, number);
	_cleanup_free_ char *name = ruleset_rule_name(ruleset, number),
			    *key = rule ? schema_list_name(rule->list) : NULL;
	enum verdict verdict =
		ruleset->policy->mode == MODE_AUDIT ? VERDICT_WOULD_DENY : VERDICT_DENY;
	json_t *object = must(json_pack("{ss}", "verdict", verdict_names[verdict]));

	json_set_bytes(object, "attached", attachment->name);
	json_set_bytes(object, "rule", name);
	json_set_bytes(object, "key", key);
	json_set_bytes(object, "entry", rule ? rule->entry->text : NULL);
	return object;
}

/* The kernel has recorded the user's groups with the connection. */
static int take_callers_rights(const struct call *call)
{
	struct user user = {.uid = call->requester->uid, .gid = call->ancillary->sender.gid};
	socklen_t size = NGROUPS_MAX * sizeof(gid_t);
	int r;

	vec_reserve(&user.groups, NGROUPS_MAX);
	r = getsockopt(call->client->fd, SOL_SOCKET, SO_PEERGROUPS, user.groups.items, &size) < 0
	            ? last_error()
	            : 0;
	user.groups.count = size / sizeof(gid_t);
	if (r >= 0)
		r = user_access_begin(&user);
	/* That leaves capabilities such as the one to look into any process's /proc directory. */
	if (r >= 0 && user.uid &&
	    syscall(SYS_capset,
	            &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3},
	            (struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){}) < 0)
		r = last_error();
	user_clear(&user);
	return r;
}

/* Returns a memfd with the answer. */
static int answer(const struct call *call, const attachments *binding)
{
	int question = call->ancillary->fds[FD_TARGET];
	json_auto_t *refusals = must(json_array());
	_cleanup_free_ char *target = NULL, *text = NULL;
	int r = fds_close_others((int[]){question, call->client->fd}, 2);

	if (r >= 0)
		r = take_callers_rights(call);
	if (r >= 0)
		r = fd_read(question, MAX_TARGET, &target, NULL);
	if (r < 0)
		return log_error(r, "cannot read the question: %m");
	for_each(attachment, binding) {
		struct decision decision;

		r = decide(&(*attachment)->plan->ruleset, call->request->op, target, &decision);
		if (r < 0)
			return r;
		if (!decision.allowed)
			json_array_append_new(refusals, describe(*attachment, decision.rule));
	}
	text = must(json_dumps(refusals, JSON_COMPACT));
	r = memfd_with(text, strlen(text));
	return r < 0 ? log_error(r, "cannot hand over the answer: %m") : r;
}

int attached_explain(const struct call *call)
{
	struct client *client = call->client;
	attachments binding = {};
	int r = find_binding(call, &binding);

	if (r >= 0 && !binding.count) {
		client_reply(client, 0, "", 0, -EBADF);
	} else if (r >= 0 && fcntl(call->ancillary->fds[FD_TARGET], F_GET_SEALS) < 0) {
		r = log_error(EBADF, "the question is not in a memfd");
	} else if (r >= 0) {
		client->child = fork();
		if (!client->child) {
			char *error_text = NULL;

			log_capture(&error_text);
			r = answer(call, &binding);
			client_reply(client, r < 0 ? r : 0, error_text ?: "", 0, r);
			_exit(r < 0);
		}
		if (client->child < 0)
			r = log_error(errno, "cannot fork: %m");
	}
	free(binding.items);
	return r;
}
