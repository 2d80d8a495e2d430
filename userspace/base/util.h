/* SPDX-License-Identifier: GPL-2.0-only */
/* Ownership, allocation and growable arrays. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These exit statuses mean that cordon itself failed, and that the command cannot be run. */
#define EXIT_CORDON 125
#define EXIT_CANNOT_RUN 126

/* These are as in timeout(1) and in a shell, which adds a signal's number to the last. */
#define EXIT_TIME_LIMIT 124
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))

/* A variable with a cleanup attribute is passed to `function`, by address, when its scope ends. */
#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)
#define _cleanup_fclose_ _cleanup_(fclosep)

/* Defines FUNCTIONp() for _cleanup_(), which calls `function` unless the variable is NULL. */
#define DEFINE_CLEANUP(type, function)                                                             \
	static inline void function##p(type *pointer) /* NOLINT(bugprone-macro-parentheses) */     \
	{                                                                                          \
		if (*pointer)                                                                      \
			function(*pointer);                                                        \
	}

/*
 * Evaluates to the variable's value and sets the variable to `nothing`, so that its cleanup
 * function does not release what has been handed on.
 */
#define TAKE_AS(variable, nothing)                                                                 \
	({                                                                                         \
		__typeof__(variable) taken_ = (variable);                                          \
		(variable) = (nothing);                                                            \
		taken_;                                                                            \
	})
#define TAKE_PTR(variable) TAKE_AS(variable, NULL)
#define TAKE_FD(variable) TAKE_AS(variable, -EBADF)

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

/* Closes *fd unless it is negative, and sets it to -EBADF. Preserves errno. */
static inline void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(TAKE_FD(*fd));
	errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)

/* Returns -errno after a failed call. The result is negative even if errno is 0. */
static inline int last_error(void)
{
	int error = -errno;

	return error < 0 ? error : -EIO;
}

/*
 * Returns its argument, or exits if that is NULL. The x functions after it exit likewise when
 * memory runs out. Exiting is safe at any point, because run/watchdog.c then ends the sandbox.
 */
void *must(void *allocation) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));
char *xvformat(const char *format, va_list arguments) _printf_(1, 0)
	__attribute__((returns_nonnull));

/* Frees *slot and puts `text`, which may have been made from it, in its place. */
static inline void replace(char **slot, char *text)
{
	free(*slot);
	*slot = text;
}

/* VEC(type) is a growable array. A zeroed one is empty, and its owner frees `items`. */
#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items; /* NOLINT(bugprone-macro-parentheses) */                              \
		size_t count, capacity;                                                            \
	}

/* Returns `items`, reallocated if need be to hold `count` items. New space is zeroed. */
void *vec_grow(void *items, size_t *capacity, size_t count, size_t size)
	__attribute__((returns_nonnull));

/* Makes space for `wanted` items in all, and leaves the count as it is. */
#define vec_reserve(vec, wanted)                                                                   \
	((vec)->items = vec_grow((vec)->items, &(vec)->capacity, wanted,                           \
	                         sizeof(__typeof__(*(vec)->items))))

/* Appends an item, given as a value or an initialiser, and evaluates to it. */
#define vec_push(vec, ...)                                                                         \
	({                                                                                         \
		__typeof__(*(vec)->items) item_ = __VA_ARGS__;                                     \
		vec_reserve(vec, (vec)->count + 1);                                                \
		(vec)->items[(vec)->count++] = item_;                                              \
	})

/* Removes a pointer from a vector of pointers, and moves the last item into the gap. */
#define vec_remove(vec, item)                                                                      \
	do {                                                                                       \
		for (size_t i_ = 0; i_ < (vec)->count; i_++)                                       \
			if ((vec)->items[i_] == (item))                                            \
				(vec)->items[i_] = (vec)->items[--(vec)->count];                   \
	} while (0)

/* Sorts a vector with a comparison function as qsort() takes. */
#define vec_sort(vec, compare)                                                                     \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/* Loops over a vector, with `item` declared as a pointer to each element in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared
#define for_each(item, vec)                                                                        \
	for (__typeof__(*(vec)->items) *item = (vec)->items;                                       \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)
// NOLINTEND(bugprone-macro-parentheses)

/* Evaluates to -1, 0 or 1 as `a` is less than, equal to or greater than `b`. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef VEC(char *) strings;

/* Frees each string and the array, and leaves the list empty. */
void strings_clear(strings *list);

/* Returns whether the list holds a string equal to `text`. */
bool strings_have(const strings *list, const char *text);

/* Removes and frees the strings that start with `prefix`. */
void strings_drop(strings *list, const char *prefix);

/* Sets a variable in a list of NAME=VALUE strings, or removes it if `value` is NULL. */
void variable_set(strings *environment, const char *name, const char *value);

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* Returns what follows `prefix` in `text`, or NULL if `text` does not start with it. */
static inline const char *startswith(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool endswith(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && streq(text + length - tail, suffix);
}
