// SPDX-License-Identifier: GPL-2.0-only

#include "gate/ipc.h"

#include "gate/report.h"
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

struct ipc_object {
	enum ipc_kind kind;
	int id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* What the sandbox has made. A segment names its maker too, but that pid may once have been
 * another's. */
static VEC(struct ipc_object) objects;

static struct ipc_object *find_object(enum ipc_kind kind, int id)
{
	for_each(object, &objects)
		if (object->kind == kind && object->id == id)
			return object;
	return NULL;
}

/* Whether no semaphore set or queue has this id. */
static bool is_absent(enum ipc_kind kind, int id)
{
	struct semid_ds semaphores;
	struct msqid_ds queue;
	int r = kind == IPC_QUEUE ? msgctl(id, IPC_STAT, &queue)
	                          : semctl(id, 0, IPC_STAT, &semaphores);

	return r < 0 && (errno == EINVAL || errno == EIDRM);
}

/* The caller holds the lock. */
static int check_object(struct call *call, enum ipc_kind kind, int id)
{
	struct shmid_ds segment;

	if (kind == IPC_MEMORY && shmctl(id, IPC_STAT, &segment) < 0)
		return last_error();
	if (find_object(kind, id) && (kind != IPC_MEMORY || segment.shm_cpid == gate.pid))
		return 0;
	if (kind != IPC_MEMORY && is_absent(kind, id))
		return -EINVAL;
	return refuse(call,
	              (struct event){.op = OP_PRIVILEGE,
	                             .rule = BUILTIN_OUTSIDE,
	                             .detail = "System V IPC"},
	              -EACCES);
}

static int get_object(enum ipc_kind kind, key_t key, size_t size, int flags)
{
	if (kind == IPC_MEMORY)
		return (int)or_errno(shmget(key, size, flags));
	return (int)or_errno(kind == IPC_SEMAPHORES ? semget(key, (int)size, flags)
	                                            : msgget(key, flags));
}

/* A segment that was removed can be attached for as long as it has any user. */
static void forget_freed_segments(void)
{
	size_t kept = 0;

	for_each(object, &objects)
		if (object->kind != IPC_MEMORY ||
		    shmctl(object->id, IPC_STAT, &(struct shmid_ds){}) == 0 || errno == EACCES)
			objects.items[kept++] = *object;
	objects.count = kept;
}

long gate_ipc_get(struct call *call, enum ipc_kind kind, size_t size, int flags)
{
	key_t key = (key_t)call->args[0];
	HOLD_MUTEX(&lock);
	int id, r;

	if (key == IPC_PRIVATE || (flags & IPC_CREAT)) {
		id = get_object(kind, key, size, flags | IPC_EXCL);
		if (kind == IPC_MEMORY)
			forget_freed_segments();
		if (id >= 0)
			vec_push(&objects, {.kind = kind, .id = id});
		if (id != -EEXIST || (flags & IPC_EXCL))
			return id;
	}
	id = get_object(kind, key, size, flags & ~IPC_CREAT);
	r = id < 0 ? id : check_object(call, kind, id);
	return r < 0 ? r : id;
}

long gate_ipc_use(struct call *call, enum ipc_kind kind)
{
	HOLD_MUTEX(&lock);
	int r = check_object(call, kind, (int)call->args[0]);

	return r < 0 ? r : CALL_CONTINUE;
}

long gate_ipc_control(struct call *call, enum ipc_kind kind, int command)
{
	HOLD_MUTEX(&lock);
	struct ipc_object *object = find_object(kind, (int)call->args[0]);
	int r;

	/* These ask about the host's limits, and name no object. */
	if (command == IPC_INFO || command == (kind == IPC_MEMORY  ? SHM_INFO
	                                       : kind == IPC_QUEUE ? MSG_INFO
	                                                           : SEM_INFO))
		return CALL_CONTINUE;
	r = check_object(call, kind, (int)call->args[0]);
	if (r < 0)
		return r;
	if (object && command == IPC_RMID && kind != IPC_MEMORY)
		*object = objects.items[--objects.count];
	return CALL_CONTINUE;
}
