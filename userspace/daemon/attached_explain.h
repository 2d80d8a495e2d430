/* SPDX-License-Identifier: GPL-2.0-only */
/* Answers `cordon explain` for the attached policies that bind whoever asks. */
#pragma once

#include "daemon/server.h"

/* Serves VERB_EXPLAIN. It either has the reply sent, or logs and returns an error. */
int attached_explain(const struct call *call);
