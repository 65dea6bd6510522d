// SPDX-License-Identifier: GPL-2.0
#include "waits/reason.h"

#include <string.h>

#include <linux/kernel.h>

#define MAX_FRAMES	12

/*
 * A frame matches if its name contains one of these. Static functions may be inlined and names
 * change, so each reason has several. If there is a second list, that has to match too.
 */
static const struct {
	struct waits_reason_text text;
	const char *frames[MAX_FRAMES], *beneath[MAX_FRAMES];
} reasons[WAITS_NR_REASONS] = {
	[WAITS_REASON_MEMORY_LIMIT] = {
		.text.waiting = "held back by its cgroup's memory limit",
		.text.running = "reclaiming memory at its cgroup's limit",
		.text.remedy = "Raise the cgroup's memory.high or memory.max, or use less memory.",
		.frames = { "try_to_free_mem_cgroup_pages", "mem_cgroup_handle_over_high" },
	},
	[WAITS_REASON_COMPACTION] = {
		.text.waiting = "waiting for memory compaction",
		.text.running = "compacting memory",
		.text.remedy = "Set transparent_hugepage/defrag to defer, or reserve huge pages.",
		.frames = { "try_to_compact_pages", "alloc_pages_direct_compact" },
	},
	[WAITS_REASON_RECLAIM] = {
		.text.waiting = "waiting for memory to be reclaimed",
		.text.running = "reclaiming memory",
		.text.remedy = "The machine is short of memory. Free some, or add more.",
		.frames = { "try_to_free_pages", "reclaim_throttle", "throttle_direct_reclaim" },
	},
	[WAITS_REASON_DIRTY] = {
		.text.waiting = "held back until dirty pages are written to disk",
		.text.remedy = "The disk cannot keep up. Write less, or raise vm.dirty_bytes.",
		.text.is_disk = true,
		.frames = { "balance_dirty_pages" },
	},
	[WAITS_REASON_IO_LIMIT] = {
		.text.waiting = "held back by I/O throttling",
		.text.remedy = "See the cgroup's io.max or io.latency, or the disk's wbt_lat_usec.",
		.text.is_disk = true,
		.frames = { "rq_qos_wait", "blkcg_maybe_throttle_", "ioc_rqos_throttle" },
	},
	[WAITS_REASON_JOURNAL] = {
		.text.waiting = "waiting for a journal commit on disk",
		.text.remedy = "Sync less often, or keep other writers off this file system.",
		.text.is_disk = true,
		.frames = {
			"jbd2_log_wait_commit", "wait_transaction_locked", "xlog_wait_on_iclog",
			"xlog_cil_force", "btrfs_commit_transaction", "btrfs_sync_log"
		},
	},
	[WAITS_REASON_SWAP] = {
		.text.waiting = "waiting for a page from swap",
		.text.running = "reading pages from swap",
		.text.remedy = "Its memory was swapped out. Give it more, or lock it with mlock().",
		.frames = { "do_swap_page", "shmem_swapin" },
	},
	[WAITS_REASON_MMAP_LOCK] = {
		.text.waiting = "waiting for mmap_lock",
		.text.remedy = "Map, unmap and protect memory less often, as by keeping buffers.",
		.frames = { "rwsem_down_", "down_read", "down_write" },
		.beneath = {
			"lock_mm_and_find_vma", "do_user_addr_fault", "vm_mmap_pgoff", "vm_munmap",
			"do_mprotect_pkey", "do_madvise", "sys_brk"
		},
	},
	[WAITS_REASON_FILE_FAULT] = {
		.text.waiting = "waiting in a page fault on a mapped file",
		.text.remedy = "The file is not in memory. Read it ahead, as with MAP_POPULATE.",
		.frames = { "filemap_fault" },
	},
	[WAITS_REASON_RCU] = {
		.text.waiting = "waiting for an RCU grace period",
		.text.remedy = "Make that system call less often, or from several threads at once.",
		.frames = { "synchronize_rcu", "synchronize_srcu", "wait_rcu_gp", "rcu_barrier" },
	},
	[WAITS_REASON_FILE_SERVER] = {
		.text.waiting = "waiting for a file server",
		.text.remedy = "The files are on NFS, FUSE, SMB or 9p. Use a local copy of them.",
		.frames = {
			"rpc_wait_bit_killable", "request_wait_answer", "wait_for_response",
			"p9_client_rpc", "p9_client_zc_rpc"
		},
	},
	[WAITS_REASON_GARBAGE] = {
		.text.waiting = "waiting for a garbage collection",
		.text.running = "collecting garbage",
		.text.remedy = "Allocate less, or give the program a larger heap.",
		.frames = {
			"JVM_GC", "do_collection_pause", "VM_G1", "VM_GenCollect", "VM_Parallel",
			"VM_Serial", "G1Evacuate", "G1FullGC", "ScavengeRootsTask",
			"runtime.gcDrain"
		},
	},
	[WAITS_REASON_SAFEPOINT] = {
		.text.waiting = "stopped at a safepoint of the JVM",
		.text.remedy = "-Xlog:safepoint shows what each pause is for.",
		.frames = { "SafepointSynchronize::block", "VMThread::execute" },
	},
	[WAITS_REASON_CPU_LIMIT] = {
		.text.waiting = "throttled by its cgroup's cpu.max",
		.text.remedy = "Raise the cgroup's CPU limit, or run less in it.",
	},
	[WAITS_REASON_INVERSION] = {
		.text.waiting = "waiting for a CPU in a priority inversion",
		.text.remedy = "Let the lock's holder inherit priority, with PTHREAD_PRIO_INHERIT.",
	},
	[WAITS_REASON_NAGLE] = {
		.text.waiting = "waiting 40 ms at a time, perhaps for Nagle and a delayed ACK",
		.text.remedy = "Unless the peer is that slow, set TCP_NODELAY at both ends.",
	},
	[WAITS_REASON_STOPPED] = {
		.text.waiting = "stopped by a signal, a debugger or the freezer",
	},
};

/* The index of the innermost frame that has one of @parts, or -1. */
static int find_frame(const char * const *frames, int nr, const char * const *parts)
{
	while (nr--) {
		for (int i = 0; i < MAX_FRAMES && parts[i]; i++) {
			if (strstr(frames[nr], parts[i]))
				return nr;
		}
	}
	return -1;
}

/* @frames are those beneath the program's own, the outermost first. */
enum waits_reason waits_reason__of(const char * const *frames, u32 nr)
{
	/* A file system takes locks of its own in a fault, but further in. */
	const int most_between = 4;

	for (int reason = WAITS_REASON_NONE + 1; reason < WAITS_NR_REASONS; reason++) {
		int at = find_frame(frames, nr, reasons[reason].frames), outer;

		if (at < 0)
			continue;

		outer = find_frame(frames, at, reasons[reason].beneath);
		if (!reasons[reason].beneath[0] || (outer >= 0 && at - outer <= most_between))
			return reason;
	}
	return WAITS_REASON_NONE;
}

const struct waits_reason_text *waits_reason__text(enum waits_reason reason)
{
	return &reasons[reason].text;
}
