// SPDX-License-Identifier: GPL-2.0-only

#include "gate/process_lock.h"

#include "gate/workers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;

static struct process_lock *held;
static VEC(const struct call *) waiting;

static bool list_has(const struct process_lock *list, pid_t pid)
{
	while (list && list->pid != pid)
		list = list->next;
	return list;
}

static void list_remove(struct process_lock **list, const struct process_lock *entry)
{
	while (*list != entry)
		list = &(*list)->next;
	*list = entry->next;
}

void process_lock(struct call *call, pid_t pid, struct process_lock *lock)
{
	HOLD_MUTEX(&mutex);

	assert(pid > 0);
	vec_push(&waiting, call);
	while (list_has(held, pid)) {
		workers_prepare_to_wait(call);
		pthread_cond_wait(&released, &mutex);
	}
	vec_remove(&waiting, call);
	*lock = (struct process_lock){.pid = pid, .next = held};
	held = lock;
}

void process_unlock(struct process_lock *lock)
{
	HOLD_MUTEX(&mutex);

	if (!TAKE_AS(lock->pid, 0))
		return;
	list_remove(&held, lock);
	pthread_cond_broadcast(&released);
}

bool process_lock_is_awaited_by(pid_t tid)
{
	HOLD_MUTEX(&mutex);

	/* A call can outlast its thread, whose id goes to a sibling that executes a program. */
	for_each(call, &waiting)
		if ((*call)->tid == tid && call_is_waiting(*call))
			return true;
	return false;
}
