/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the confined proxy may ask of host/secret_helper.c, on a SOCK_SEQPACKET socket. The proxy
 * has one request under way at a time. It names no path and no program, only a credential's index.
 */
#pragma once

#include "base/util.h"

#define MAX_HELPER_TEXT (64 << 10)

enum helper_command {
	HELPER_OPEN_SSH_AGENT,     /* answered with a connection to the user's agent */
	HELPER_FETCH,              /* answered with the credential's present value */
	HELPER_READ_REFRESH_TOKEN, /* answered with the token and its lock, or with -EBUSY */
	HELPER_SAVE_TOKENS, /* has a server's answer to a refresh; answered with the client's */
};

/* A request or its answer. Only as much of `text` is sent as is used, with its NUL. */
struct helper_message {
	uint32_t serial; /* an answer repeats its request's */
	uint32_t command, credential;
	int32_t error;    /* if negative, `text` says why, and shows no secret */
	uint64_t expires; /* as in struct secret_header */
	char text[MAX_HELPER_TEXT];
};

static inline size_t helper_message_size(const struct helper_message *message)
{
	return offsetof(struct helper_message, text) + strlen(message->text) + 1;
}

/* Whether `size` received bytes make a whole message. */
static inline bool helper_message_is_whole(const struct helper_message *message, ssize_t size)
{
	ssize_t length = size - (ssize_t)offsetof(struct helper_message, text);

	return length > 0 && !message->text[length - 1];
}
