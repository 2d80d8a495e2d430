/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * GitHub links to the next page of /repos/OWNER/NAME/issues as /repositories/ID/issues, which no
 * policy can list without knowing the id. It serves the same page at the first path.
 */
#pragma once

#include "proxy/http/http.h"

/* Puts the path of the request's `target` into each such link of the response. */
void page_links_rewrite(struct http_head *response, const char *target);
