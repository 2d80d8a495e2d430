// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading and compiling a large policy takes seconds, and may wait for a user's file system. So a
 * thread does that, while the event loop goes on serving. The loop then publishes the result. One
 * reload runs at a time. Proxies are still replaced meanwhile, which leaves each attachment's plan
 * and rule numbers as they are.
 */

#include "daemon/reload.h"

#include "backend/bpf/daemon_protocol.h"
#include "base/file.h"
#include "daemon/attached_proxy.h"
#include "daemon/reload_report.h"
#include "daemon/server.h"
#include "daemon/targets.h"
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#define RETRY_TICKS 5

struct reload {
	struct daemon *daemon;
	struct reload_params params;
	struct timespec users_changed;
	pthread_t thread;
	int done; /* an eventfd, which the thread signals at its end */
	sd_event_source *watch;

	/* These belong to the thread while it runs. */
	struct rule_base bases[MAX_ATTACHED];
	pending_policies list;
	char *messages;
	int result;
};

/* Returns a value that changes with either file. */
static struct timespec users_changed(void)
{
	struct stat users = {}, groups = {};

	stat("/etc/passwd", &users);
	stat("/etc/group", &groups);
	return (struct timespec){.tv_sec = users.st_ctim.tv_sec + groups.st_ctim.tv_sec,
	                         .tv_nsec = users.st_ctim.tv_nsec + groups.st_ctim.tv_nsec};
}

/* Replaces the lines in UNAPPLIED_POLICIES. NULL says that all is in force as it is written. */
static void set_unapplied(const char *lines)
{
	_cleanup_close_ int directory = open(RUNTIME_DIRECTORY, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (!lines)
		unlink(UNAPPLIED_POLICIES);
	else if (file_replace_at(directory, basename(UNAPPLIED_POLICIES), lines, 0644) < 0)
		log_notice("cannot write " UNAPPLIED_POLICIES
		           ", so `cordon status` does not show this");
}

static void note_stale_policies(const struct daemon *daemon)
{
	_cleanup_free_ char *line =
		xformat("the files in %s could not be applied, so earlier policies are in force; "
	                "`cordon reload --check` says why\n",
	                daemon->policies);

	set_unapplied(line);
}

/* Removes the invalid policies from the list, and returns whether there were any. */
static bool drop_invalid(pending_policies *list)
{
	size_t kept = 0, before = list->count;

	for_each(pending, list)
		if (pending->plan)
			list->items[kept++] = *pending;
	list->count = kept;
	return kept < before;
}

static int compile_and_publish(struct daemon *daemon, pending_policies *list)
{
	struct rule_base bases[MAX_ATTACHED];
	int r;

	attached_get_rule_bases(daemon, bases);
	r = attached_compile(daemon, bases, list);
	return r < 0 ? r : attached_publish(daemon, list, false);
}

/* Attaches the policies one after the other, and leaves out each that fails. */
static void attach_one_by_one(struct daemon *daemon, const pending_policies *all)
{
	_cleanup_free_ char *ignored = NULL;

	log_capture(&ignored);
	for_each(next, all) {
		_cleanup_(pending_policies_clear) pending_policies list = {};

		if (policy_directory_read(daemon, &list) < 0)
			break;
		for_each(pending, &list)
			if (!streq(pending->name, next->name) &&
			    !attached_find(daemon, pending->name))
				plan_free(TAKE_PTR(pending->plan));
		drop_invalid(&list);
		compile_and_publish(daemon, &list);
	}
	log_capture(NULL);
}

/* A bad policy is no reason to leave the other cgroups unbound, nor to stop logging for those that
 * are bound. */
int reload_at_start(struct daemon *daemon)
{
	_cleanup_(pending_policies_clear) pending_policies list = {};
	_cleanup_(strings_clear) strings names = {};
	_cleanup_free_ char *unbound = NULL;
	int r;

	daemon->users_changed = users_changed();
	attached_proxies_find_user(daemon);
	r = policy_directory_read(daemon, &list);
	if (r < 0) {
		unbound = xformat("the daemon cannot read %s, and does not start\n",
		                  daemon->policies);
		set_unapplied(unbound);
		return r;
	}
	for_each(pending, &list)
		vec_push(&names, xstrdup(pending->name));
	if (!drop_invalid(&list) && compile_and_publish(daemon, &list) >= 0) {
		set_unapplied(NULL);
		return 0;
	}
	if (!attached_find(daemon, NULL))
		attach_one_by_one(daemon, &list);
	for_each(name, &names)
		if (!attached_find(daemon, *name))
			replace(&unbound, xformat("%sthe policy %s is NOT ATTACHED, and keeps the "
			                          "daemon from starting; "
			                          "`journalctl -u cordon` says why\n",
			                          unbound ?: "", *name));
	if (unbound) {
		set_unapplied(unbound);
		return log_error(EINVAL, "a policy cannot be attached; fix its file, or remove it");
	}
	note_stale_policies(daemon);
	log_notice("the policies that were in force still are, with no proxy, until `cordon "
	           "reload` succeeds");
	return 0;
}

static int read_and_compile(struct reload *reload)
{
	if (reload->params.kind != RELOAD_USERS &&
	    (policy_directory_read(reload->daemon, &reload->list) < 0 ||
	     drop_invalid(&reload->list)))
		return log_error(EINVAL, "the policies that were in force still are");
	return attached_compile(reload->daemon, reload->bases, &reload->list);
}

static void *run_thread(void *context)
{
	struct reload *reload = context;

	log_capture_thread(&reload->messages);
	reload->result = read_and_compile(reload);
	eventfd_write(reload->done, 1);
	return NULL;
}

/* What no --force can overcome is reported first. */
static int check_lockout(const struct reload *reload)
{
	int r = targets_check(reload->daemon, &reload->list);

	if (r < 0 || reload->params.force)
		return r;
	return targets_check_lockout(reload->daemon, &reload->list, reload->params.caller);
}

/* Sets *ret_report even if the reload would be refused, once there is something to report. */
static int finish_check(struct reload *reload, int *ret_report)
{
	_cleanup_free_ char *report = NULL;
	int r = reload->result < 0 ? reload->result : attached_stage(reload->daemon, &reload->list);

	if (r < 0)
		return r;
	r = reload_report(reload->daemon, &reload->list, &report);
	if (r < 0)
		return r;
	*ret_report = memfd_with(report, strlen(report));
	if (*ret_report < 0)
		return log_error(*ret_report, "cannot hand over the report: %m");
	r = check_lockout(reload);
	return r < 0 ? r
	             : attached_check_staged(reload->daemon, &reload->list, reload->params.force);
}

static int finish_files(struct reload *reload)
{
	struct daemon *daemon = reload->daemon;
	int r = reload->result < 0 ? reload->result : check_lockout(reload);
	_cleanup_free_ char *changes = r < 0 ? NULL : reload_summary(daemon, &reload->list);

	if (r >= 0)
		r = attached_publish(daemon, &reload->list, reload->params.force);
	if (r < 0) {
		note_stale_policies(daemon);
	} else {
		set_unapplied(NULL);
		daemon->users_changed = reload->users_changed;
	}
	pipeline_emit(&daemon->own_events,
	              (struct event){.op = OP_RELOAD, .detail = r < 0 ? "failed" : changes});
	return r;
}

static int finish_users(struct reload *reload)
{
	struct daemon *daemon = reload->daemon;
	int r = reload->result;

	if (r >= 0 && reload->list.count)
		r = attached_publish(daemon, &reload->list, false);
	if (r < 0)
		daemon->retry_tick = daemon->ticks + RETRY_TICKS;
	else
		daemon->users_changed = reload->users_changed;
	return r;
}

/* Acts on the first reload's result, replies, and removes it from the queue. */
static void finish_first(struct daemon *daemon)
{
	struct reload *reload = daemon->reloads.items[0];
	struct client *client = reload->params.client;
	_cleanup_close_ int report = -EBADF;
	int r;

	attached_proxies_find_user(daemon);
	log_capture(&reload->messages);
	if (reload->params.kind == RELOAD_CHECK)
		r = finish_check(reload, &report);
	else if (reload->params.kind == RELOAD_FILES)
		r = finish_files(reload);
	else
		r = finish_users(reload);
	log_capture(NULL);
	if (reload->messages && reload->params.kind != RELOAD_CHECK)
		fputs(reload->messages, stderr);
	if (client) {
		client->awaits_reload = false;
		client_reply(client, r, reload->messages ?: "", 0, report);
	}
	memmove(daemon->reloads.items, daemon->reloads.items + 1,
	        --daemon->reloads.count * sizeof(struct reload *));
	sd_event_source_disable_unref(reload->watch);
	closep(&reload->done);
	pending_policies_clear(&reload->list);
	free((char *)reload->params.caller);
	free(reload->messages);
	free(reload);
	malloc_trim(0);
}

static void start_next(struct daemon *daemon);

static int on_thread_done(sd_event_source *event, int fd, uint32_t events, void *context)
{
	struct daemon *daemon = context;

	pthread_join(daemon->reloads.items[0]->thread, NULL);
	finish_first(daemon);
	start_next(daemon);
	return 0;
}

static int start_thread(struct reload *reload)
{
	int r;

	reload->users_changed = users_changed();
	attached_get_rule_bases(reload->daemon, reload->bases);
	r = reload->params.kind == RELOAD_USERS ? attached_copy(reload->daemon, &reload->list) : 0;
	if (r < 0)
		return r;
	reload->done = eventfd(0, EFD_CLOEXEC);
	if (reload->done < 0)
		return last_error();
	r = sd_event_add_io(reload->daemon->loop, &reload->watch, reload->done, EPOLLIN,
	                    on_thread_done, reload->daemon);
	if (r < 0)
		return r;
	return -pthread_create(&reload->thread, NULL, run_thread, reload);
}

static void start_next(struct daemon *daemon)
{
	while (daemon->reloads.count) {
		struct reload *reload = daemon->reloads.items[0];
		int r = start_thread(reload);

		if (r >= 0)
			return;
		reload->result = r;
		reload->messages = xformat("cordon: cannot start to reload: %s\n", strerror(-r));
		finish_first(daemon);
	}
}

void reload_request(struct daemon *daemon, const struct reload_params *params)
{
	struct reload *reload = xcalloc(1, sizeof(*reload));

	*reload = (struct reload){.daemon = daemon, .params = *params, .done = -EBADF};
	reload->params.caller = params->caller ? xstrdup(params->caller) : NULL;
	vec_push(&daemon->reloads, reload);
	if (daemon->reloads.count == 1)
		start_next(daemon);
}

void reload_forget_client(struct daemon *daemon, const struct client *client)
{
	for_each(reload, &daemon->reloads)
		if ((*reload)->params.client == client)
			(*reload)->params.client = NULL;
}

void reload_tick(struct daemon *daemon)
{
	struct timespec changed = users_changed();
	bool users_differ = memcmp(&changed, &daemon->users_changed, sizeof(changed)) != 0;

	daemon->ticks_behind = users_differ || daemon->reloads.count ? daemon->ticks_behind + 1 : 0;
	if (daemon->ticks < daemon->retry_tick)
		return;
	if (attached_proxies_tend(daemon) < 0)
		daemon->retry_tick = daemon->ticks + RETRY_TICKS;
	if (users_differ && !daemon->reloads.count)
		reload_request(daemon, &(struct reload_params){.kind = RELOAD_USERS});
}
