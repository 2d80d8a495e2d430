// SPDX-License-Identifier: GPL-2.0-only

#include "gate/workers.h"

#include "checked/client.h"
#include "gate/dispatch.h"
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define MAX_WORKERS 1024
#define MAX_IDLE_WORKERS 4
#define MAX_SPARE_WORKERS 4
#define STACK_SIZE (512 << 10)
#define INTERRUPT_SIGNAL SIGURG
#define INTERRUPT_NS 50000000

static atomic_int workers, idle_workers;
static atomic_uint calls_received;
static int wanted_idle_workers;

/* Workers that are not wanted for now. Waking one is quicker than starting a thread. */
static atomic_int spare_workers;
static sem_t spare_is_wanted;

static _Thread_local timer_t interrupt_timer;

static void set_interrupts(long nanoseconds)
{
	struct itimerspec times = {.it_value.tv_nsec = nanoseconds,
	                           .it_interval.tv_nsec = nanoseconds};

	timer_settime(interrupt_timer, 0, &times, NULL);
}

static void serve(const struct seccomp_notif *notification)
{
	_cleanup_(call_clear) struct call call = {
		.id = notification->id,
		.tid = (pid_t)notification->pid,
		.number = notification->data.nr,
	};
	long result;

	if (checked_client_serve(&gate.checked, notification))
		return;
	memcpy(call.args, notification->data.args, sizeof(call.args));
	result = dispatch(&call);
	workers_end_blocking(&call);
	if (result != CALL_ANSWERED)
		call_answer(&call, result);
}

/* Returns false once the sandbox has no process left. */
static bool receive(struct seccomp_notif *ret)
{
	for (;;) {
		struct pollfd listener = {.fd = GATE_SECCOMP_FD};

		*ret = (struct seccomp_notif){};
		if (ioctl(GATE_SECCOMP_FD, SECCOMP_IOCTL_NOTIF_RECV, ret) == 0)
			return true;
		if (poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP))
			return false;
	}
}

/* Returns false if there are enough spare workers, and this one is to end. */
static bool wait_as_spare(void)
{
	if (spare_workers >= MAX_SPARE_WORKERS)
		return false;
	spare_workers++;
	idle_workers--;
	while (sem_wait(&spare_is_wanted) < 0)
		;
	return true;
}

static bool wake_spare(void)
{
	int spares = spare_workers;

	while (spares && !atomic_compare_exchange_weak(&spare_workers, &spares, spares - 1))
		;
	if (!spares)
		return false;
	idle_workers++;
	sem_post(&spare_is_wanted);
	return true;
}

/* A worker counts as idle from before it starts. */
static void *work(void *unused)
{
	struct sigevent interrupt = {.sigev_notify = SIGEV_THREAD_ID,
	                             .sigev_signo = INTERRUPT_SIGNAL};
	struct seccomp_notif notification;

	interrupt._sigev_un._tid = gettid();
	if (timer_create(CLOCK_MONOTONIC, &interrupt, &interrupt_timer) == 0) {
		while (receive(&notification)) {
			idle_workers--;
			calls_received++;
			serve(&notification);
			if (++idle_workers > wanted_idle_workers && !wait_as_spare())
				break;
		}
		timer_delete(interrupt_timer);
		call_forget_callers();
	}
	idle_workers--;
	workers--;
	return NULL;
}

static int add_worker(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t blocked;
	int r;

	if (wake_spare())
		return 0;
	if (workers >= MAX_WORKERS)
		return -EAGAIN;
	sigfillset(&blocked);
	sigdelset(&blocked, INTERRUPT_SIGNAL);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setsigmask_np(&attributes, &blocked);
	workers++;
	idle_workers++;
	r = gate_thread_create(&thread, &attributes, work, NULL);
	if (r < 0) {
		workers--;
		idle_workers--;
	}
	pthread_attr_destroy(&attributes);
	return r;
}

static void on_interrupt(int signal)
{
}

int workers_start(void)
{
	cpu_set_t cpus;
	int r = 0;

	sem_init(&spare_is_wanted, 0, 0);
	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
	checked_listener_share_cpu(GATE_SECCOMP_FD);
	/* The kernel wakes every idle worker for each call, so few are kept. */
	wanted_idle_workers = 1;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
		wanted_idle_workers = MAX(1, MIN(CPU_COUNT(&cpus) / 2, MAX_IDLE_WORKERS));
	for (int i = 0; r >= 0 && i < wanted_idle_workers; i++)
		r = add_worker();
	return r;
}

void workers_prepare_to_wait(struct call *call)
{
	if (!TAKE_AS(call->may_wait, true) && !idle_workers)
		add_worker();
}

void workers_prepare_to_block(struct call *call)
{
	if (call->may_block)
		return;
	call->may_block = true;
	workers_prepare_to_wait(call);
	set_interrupts(INTERRUPT_NS);
}

void workers_end_blocking(struct call *call)
{
	if (TAKE_AS(call->may_block, false))
		set_interrupts(0);
}

void workers_check_progress(void)
{
	static unsigned last_seen;

	if (calls_received == last_seen && !idle_workers)
		add_worker();
	last_seen = calls_received;
}
