/* SPDX-License-Identifier: GPL-2.0 */
/* Where the kernel keeps the fields of a task, so that a test can put watchpoints on them. */
#ifndef SELFTESTS_PERF_EVENTS_TASK_STRUCT_H
#define SELFTESTS_PERF_EVENTS_TASK_STRUCT_H

#include <linux/bpf.h>
#include <linux/btf.h>

#include "task.h"

/* The address of the caller's task_struct, or 0. A test run returns only 32 bits at a time. */
static inline __u64 own_task_struct(void)
{
	__u64 address = 0;

	for (int shift = 0; shift < 64; shift += 32) {
		struct bpf_insn insns[] = {
			{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task },
			{ .code = BPF_ALU64 | BPF_RSH | BPF_K, .dst_reg = BPF_REG_0, .imm = shift },
			{ .code = BPF_JMP | BPF_EXIT },
		};
		union bpf_attr load = {}, run = {};

		load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
		load.insns = (uintptr_t)insns;
		load.insn_cnt = ARRAY_SIZE(insns);
		load.license = (uintptr_t)"GPL";
		run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
			return 0;

		close(run.test.prog_fd);
		address |= (__u64)run.test.retval << shift;
	}
	return address;
}

static inline const struct btf_type *next_btf_type(const struct btf_type *type)
{
	static const struct {
		__u8 once, each;
	} extra[1 << 5] = {
		[BTF_KIND_INT]		= { .once = sizeof(__u32) },
		[BTF_KIND_ARRAY]	= { .once = sizeof(struct btf_array) },
		[BTF_KIND_VAR]		= { .once = sizeof(struct btf_var) },
		[BTF_KIND_DECL_TAG]	= { .once = sizeof(struct btf_decl_tag) },
		[BTF_KIND_STRUCT]	= { .each = sizeof(struct btf_member) },
		[BTF_KIND_UNION]	= { .each = sizeof(struct btf_member) },
		[BTF_KIND_ENUM]		= { .each = sizeof(struct btf_enum) },
		[BTF_KIND_ENUM64]	= { .each = sizeof(struct btf_enum64) },
		[BTF_KIND_FUNC_PROTO]	= { .each = sizeof(struct btf_param) },
		[BTF_KIND_DATASEC]	= { .each = sizeof(struct btf_var_secinfo) },
	};
	int kind = BTF_INFO_KIND(type->info) % ARRAY_SIZE(extra);

	return (void *)(type + 1) + extra[kind].once + extra[kind].each * BTF_INFO_VLEN(type->info);
}

/* offsetof(struct @name, @member) in the running kernel. */
static inline size_t kernel_offset(struct __test_metadata *_metadata, const char *name,
				   const char *member)
{
	FILE *file = fopen("/sys/kernel/btf/vmlinux", "r");
	static __u32 btf[8 * MB];
	struct btf_header *header = (void *)btf;
	const struct btf_type *type, *end;
	const char *strings;

	if (!file)
		SKIP(exit(KSFT_SKIP), "needs BTF");
	ASSERT_LT(fread(btf, 1, sizeof(btf), file), sizeof(btf));
	fclose(file);

	strings = (void *)btf + header->hdr_len + header->str_off;
	type = (void *)btf + header->hdr_len + header->type_off;
	for (end = (void *)type + header->type_len; type < end; type = next_btf_type(type)) {
		const struct btf_member *members = (void *)(type + 1);

		if (BTF_INFO_KIND(type->info) != BTF_KIND_STRUCT ||
		    strcmp(strings + type->name_off, name))
			continue;

		for (size_t i = 0; i < BTF_INFO_VLEN(type->info); i++) {
			if (!strcmp(strings + members[i].name_off, member))
				return BTF_MEMBER_BIT_OFFSET(members[i].offset) / 8;
		}
	}

	ASSERT_TRUE(false)
		TH_LOG("struct %s has no %s", name, member);
	return 0;
}

#endif /* SELFTESTS_PERF_EVENTS_TASK_STRUCT_H */
