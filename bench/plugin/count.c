// SPDX-License-Identifier: GPL-2.0
/*
 * A plugin for QEMU that counts the instructions of each block of the guest's code. Unlike a
 * profiler in the guest, it costs the guest nothing, and sees what runs with interrupts off.
 *
 * When the guest runs the code at MARK, the counts go to the next file in $COUNTS.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "qemu.h"

/* QEMU 9 refuses older plugins, though these functions have not changed. */
int qemu_plugin_version = QEMU_MAJOR < 9 ? 1 : 2;

struct block {
	struct block *next;
	__u64 address, size, runs;
};

static struct block *blocks;

static void count(unsigned int cpu, void *block)
{
	((struct block *)block)->runs++;
}

static void write_counts(unsigned int cpu, void *arg)
{
	static int part;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/counts.%d", getenv("COUNTS"), part++);
	file = fopen(path, "w");
	if (!file)
		abort();

	for (struct block *block = blocks; block; block = block->next) {
		if (block->runs)
			fprintf(file, "%llx %llu\n", block->address, block->runs * block->size);
		block->runs = 0;
	}
	fclose(file);
}

static void add_block(__u64 id, struct qemu_plugin_tb *tb)
{
	struct block *block = malloc(sizeof(*block));

	if (!block)
		abort();

	*block = (struct block){ blocks, qemu_plugin_tb_vaddr(tb), qemu_plugin_tb_n_insns(tb) };
	blocks = block;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, block->address == MARK ? write_counts : count,
					     /*flags=*/0, block);
}

int qemu_plugin_install(__u64 id, const void *info, int argc, char **argv)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, add_block);
	return 0;
}
