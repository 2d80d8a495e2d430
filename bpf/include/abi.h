/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The layout of the pinned BPF maps, shared by the BPF programs and the BPF back end in user space.
 * Pinned maps outlive the binary that created them, so a change of layout or meaning here, in
 * rules.h or in record.h needs a new ABI_VERSION.
 */
#pragma once

#include "record.h"
#include "rules.h"

#define ABI_VERSION 2

#define MAX_SANDBOXES 1000           /* runs at one time */
#define MAX_ATTACHED 32              /* policies attached to cgroups */
#define MAX_OWNED 8192               /* terminals, mounts and IPC objects of one sandbox */
#define MAX_CREATED_INODES (1 << 17) /* entries of one sandbox in its scratch directories */
#define RING_SIZE (1 << 19)          /* bytes in the event ring buffer of a run */

/* The file behind one of a run's standard streams: its inode, i_ino and f_mode. */
struct stream {
	__u64 inode; /* a kernel address, which is compared but never dereferenced */
	__u64 number;
	__u64 mode;
};

/*
 * One of the proxy's sockets on loopback. The socket cookie distinguishes it from a later socket on
 * the same port.
 */
struct proxy_listener {
	__u64 cookie;
	__u64 port; /* 0 if there is none */
};

#define MAX_LISTENERS 4
#define LISTENER_INDEX(ipv6, udp) ((ipv6) ? ((udp) ? 3 : 2) : ((udp) ? 1 : 0))

/*
 * Each loaded policy has a slot, which is its index in the `sandboxes`, `policies` and `rings`
 * maps. An attached policy has two slots, one in each "bank". A reload fills the inactive bank,
 * then switches all policies at once by changing host_state.generation.
 */
#define SLOT_DENY_ALL 1 /* stays empty, and so refuses everything */
#define SLOT_ATTACHED(index, bank) (2 + 2 * (index) + (bank))
#define ATTACHED_INDEX(slot) (((slot)-2) / 2)
#define SLOT_FIRST_RUN SLOT_ATTACHED(MAX_ATTACHED, 0)
#define SLOTS (SLOT_FIRST_RUN + MAX_SANDBOXES)

/* The settings of a policy that are not part of its compiled rows. */
struct sandbox_config {
	__u8 mode, listen;
	__u8 guard; /* an attached policy with `default: allow`, which only denies */
	__u8 ephemeral;
	__u8 has_exemptions; /* a guard with users in the `names` map; this byte was once padding */
	__u8 has_gofer;      /* gVisor's file server runs in it; this one was padding too */
	struct proxy_listener proxy_listeners[MAX_LISTENERS];
};

/* The value of the `sandboxes` map: a run, or one bank of an attached policy. */
struct sandbox {
	__u32 id;        /* never used twice; 0 in a free slot */
	__u32 slot;      /* the index of this entry */
	__u32 ring_slot; /* the slot that holds its ring buffer */
	__u32 max_owned;
	struct sandbox_config config;
	bool attached;

	/*
	 * For runs only. A run's cgroup is a sibling of its caller's cgroup. Attached policies
	 * match it by `name`, the name of the caller's cgroup, so that they still apply.
	 */
	__u64 cgroup;
	char name[CGROUP_NAME_SIZE];

	/*
	 * Recorded by bpf/task/setup.c: from a run's child process when it activates the sandbox,
	 * or from PID 1 for an attached policy. `mount_ns`, `net_ns` and `user_ns` are the kernel
	 * addresses of namespaces.
	 */
	bool setting_up;
	__u64 mount_ns, mount_ns_id;
	__u64 net_ns, user_ns;
	__u64 cordon_inode;
	struct stream streams[3];

	__u64 verdicts[VERDICTS], lost;
	__s64 owned, created_inodes;
};

/* The only value of the `host` map. */
struct host_state {
	__u64 generation; /* changes when a cgroup's policies may have; bit 0 is the bank */
	__u32 last_id;
	__u32 daemon; /* the daemon's pid */
	__u32 hooks;  /* how many programs were attached */
};

/*
 * The `names` map holds the cgroups that policies are attached to, as a tree of names. The root is
 * "" under NAMES_TOP. The BPF stack has no room for a whole name, so each name is split into a
 * chain of pieces. Every piece but the last has PIECE_LENGTH bytes.
 */
#define PIECE_LENGTH 10
#define NAMES_TOP 0
#define NAMES_UNITS 1 /* the parent of unit names, which match in any slice */
#define MAX_NAMES 16384

struct name_key {
	__u32 parent;
	__u8 bank;
	char piece[PIECE_LENGTH + 1];
};

struct name_entry {
	__u32 number;
	__u8 policies[MAX_LAYERS]; /* 1 + the index of each, the outermost first */
};

/*
 * The `names` map also has an entry for each user whom a guard exempts, so that those change with
 * the bank. No name has a key like this, with a byte after a NUL.
 */
#define EXEMPTION_KEY(slot, uid)                                                                   \
	((struct name_key){.parent = (uid), .bank = (slot)&1, .piece = {0, (char)(slot)}})

/*
 * All users of an attached policy write to one ring buffer. Once that is half full, each may add
 * only RING_SHARE bytes until those have been read, and the `ring_shares` map keeps count.
 */
#define RING_SHARE (1 << 15)
#define MAX_RING_SHARES 1024

struct ring_share_key {
	__u32 sandbox_id, uid;
};

struct ring_share {
	__u64 since; /* the position in the ring at which `bytes` began to count */
	__u64 bytes;
	__u64 lost; /* a part of sandbox.lost, until the daemon deletes the entry */
};

/* The sandboxes that contained the task which created an object. */
struct owner {
	__u32 ids[MAX_LAYERS]; /* the innermost first */
	__u32 slot;            /* of the innermost sandbox, whose quota is charged */
	__u32 enforcing;       /* the id of the innermost sandbox that is not in audit mode */
};

/* Identifies an inode, even after it has been evicted from the inode cache. */
struct inode_key {
	__u64 number;
	__u32 device, generation;
};

/*
 * User space calls getxattr() with this prefix followed by a slot as four decimal digits. The call
 * fails with CREATED_ERRNO if the sandbox in that slot created the file in a scratch directory.
 */
#define CREATED_XATTR "security.cordon."
#define CREATED_ERRNO EOWNERDEAD
