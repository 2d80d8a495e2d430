// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "policy/model/attach.h"
#include "policy/model/limits.h"

TEST(limits_as_people_write_them)
{
	struct limits limits =
		compile("limits: {time: 1h 30min, memory: 1.5GB, cpu: 250%, pids: 64}", NULL)
			->policy.limits;

	CU_ASSERT(limits.milliseconds == 5400000 && limits.memory == 3 << 29);
	CU_ASSERT(limits.cpu_percent == 250 && limits.pids == 64);
	limits = compile("limits: {time: none, memory: 50 %}", NULL)->policy.limits;
	CU_ASSERT(!limits.milliseconds && limits.memory == host_memory() / 2);
	limits = compile("limits: {io: 1.5 MB/s, iops: 200}", NULL)->policy.limits;
	CU_ASSERT(limits.io == 3 << 19 && limits.iops == 200);
	limits = compile("limits: {io: 8G, iops: none}", NULL)->policy.limits;
	CU_ASSERT(limits.io == 8ULL << 30 && !limits.iops);
}

TEST(limits_that_could_be_misread_are_errors)
{
	static const char *const wrong[] = {
		"time: 0s",
		"time: 1h30",
		"time: -5m",
		"time: 1e3s",
		"time: 99999999999999999999d",
		"memory: 4096",
		"memory: 1K",
		"memory: 101%",
		"memory: \"4,5G\"",
		"cpu: 2",
		"cpu: 0%",
		"pids: 0",
		"pids: 1k",
		"pids: -1",
		"io: 5000000",
		"io: 1K/s",
		"io: 50M/min",
		"io: 100Mbit/s",
		"io: 50%",
		"iops: 1",
		"iops: 1k",
		"iops: 4294967396",
	};

	for (size_t i = 0; i < ELEMENTS(wrong); i++)
		ASSERT_HAS(compile(keep(xformat("limits: {%s}", wrong[i])), NULL)->error,
		           "p.yaml:2:");
}

TEST(targets_of_attached_policies)
{
	ASSERT_TEXT(keep(attach_target_path("a-b-c.slice")), "/a.slice/a-b.slice/a-b-c.slice");
	ASSERT_TEXT(keep(attach_target_path("-.slice")), "/");
	ASSERT_TEXT(keep(attach_target_path("a//b/")), "/a/b");
	CU_ASSERT(attach_target_binds("x.service", "/a.slice/b.slice/x.service/child"));
	CU_ASSERT(!attach_target_binds("x.service", "/user.slice/user@1000.service/x.service"));
	CU_ASSERT(!attach_target_binds("/a", "/ab"));
}
