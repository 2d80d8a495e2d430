// SPDX-License-Identifier: GPL-2.0-only

#include "base/thread.h"

#include <pthread.h>

#define STACK_SIZE (256 << 10)

int thread_start_detached(void *(*function)(void *), void *context)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int error;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	error = pthread_create(&thread, &attributes, function, context);
	pthread_attr_destroy(&attributes);
	return -error;
}
