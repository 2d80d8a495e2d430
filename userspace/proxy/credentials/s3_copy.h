/* SPDX-License-Identifier: GPL-2.0-only */
/* S3 can copy any object that its key may read, so a header names a second object to be checked. */
#pragma once

#include "policy/model/request.h"
#include "proxy/http/http.h"

/* Whether `head` copies nothing, or an object of which `credential` covers a GET. */
bool s3_copy_is_covered(const struct policy *policy, const struct credential *credential,
                        const char *host, uint16_t port, const struct http_head *head);
