/* SPDX-License-Identifier: GPL-2.0-only */
/* A guest kernel in a virtual machine, which starts from a saved one that has booted. */
#pragma once

#include "isolation/isolation.h"

extern const struct isolation_runtime microvm_runtime;

#define WITHOUT_KVM                                                                                \
	"without KVM the guest is emulated, which QEMU does not count as a security boundary; "    \
	"the policy holds all the same"

/* Whether the caller can use KVM. Its device can exist on a processor that cannot run a guest. */
bool microvm_has_kvm(void);
