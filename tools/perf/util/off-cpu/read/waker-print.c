// SPDX-License-Identifier: GPL-2.0
/* The field waker of perf script. */
#include "off-cpu/format/wake.h"
#include "off-cpu/read/sample.h"
#include "util/evsel.h"
#include "util/machine.h"
#include "util/sample.h"
#include "util/symbol.h"

static void print_task(const struct off_cpu_waker *waker, struct machine *machine, FILE *fp)
{
	char comm[sizeof(waker->comm) + 1];

	if (!*off_cpu_text(comm, waker->comm, OFF_CPU_COMM_WORDS) && !waker->tid)
		return;

	fprintf(fp, " %u/%u \"%s\"", (u32)waker->pid, (u32)waker->tid, comm);

	if (waker->function) {
		struct symbol *sym = machine__find_kernel_symbol(machine, waker->function, NULL);

		if (sym)
			fprintf(fp, " %s", sym->name);
		else
			fprintf(fp, " %#llx", (unsigned long long)waker->function);
	}
	if (waker->stack_id)
		fprintf(fp, " stack %u", (u32)waker->stack_id);
}

static void print_rival(const struct off_cpu_rival *rival, FILE *fp)
{
	char comm[sizeof(rival->comm) + 1];

	if (!*off_cpu_text(comm, rival->comm, OFF_CPU_COMM_WORDS) && !rival->tid)
		return;

	fprintf(fp, ", behind %u/%u \"%s\" prio %d against %d", (u32)rival->pid, (u32)rival->tid,
		comm, (int)(rival->prio - 1), (int)(rival->own_prio - 1));
	if (rival->cgroup)
		fprintf(fp, " in cgroup %llu", (unsigned long long)rival->cgroup);
}

/* This prints nothing for the samples of other events. */
void off_cpu_sample__fprintf_waker(struct perf_sample *sample, struct machine *machine, FILE *fp)
{
	struct off_cpu_wake wake = {};
	u64 stack_id;

	if (off_cpu_sample__stack_id(sample, &stack_id))
		fprintf(fp, "stack %u ", (u32)stack_id);
	if (!evsel__is_offcpu_event(sample->evsel))
		return;

	off_cpu_sample__wake(sample, &wake);
	fprintf(fp, "waker: %s", off_cpu_cause__name(wake.cause));
	print_task(&wake.waker, machine, fp);

	if (wake.cause != OFF_CPU_CAUSE_UNKNOWN && wake.cause != OFF_CPU_CAUSE_RUNNABLE &&
	    wake.cause != OFF_CPU_CAUSE_UNFINISHED)
		fprintf(fp, ", %llu ns earlier", (unsigned long long)wake.delay);
	if (wake.hints & OFF_CPU_HINT_THROTTLED)
		fputs(", mostly throttled", fp);
	print_rival(&wake.rival, fp);
	fputc(' ', fp);
}
