// SPDX-License-Identifier: GPL-2.0
#include "waits/headline.h"

#include <string.h>

#include <linux/kernel.h>

#include "waits/goroutines.h"
#include "waits/phrase.h"

/* The other end of an entry's chains is named if it has this percentage of the entry. */
#define MIN_OTHER_END	10
/* A largest part below this percentage is hardly an answer. */
#define MIN_LARGEST	10
/* Threads that use this percentage of all CPUs wait mostly for each other. */
#define MIN_FULL	80

/* The rest of the stack, if the place's name leaves out much of it. */
static void print_callers(FILE *fp, const struct waits_summary *summary,
			  const struct waits_place *place)
{
	u32 shown[WAITS_MAX_SHOWN];

	if (!place || place->nr < 3 + (u32)waits_places__callers(&summary->places, place, shown))
		return;

	waits_phrase__name(fp, "    in ", waits_place__call(place, 0)->function);
	waits_phrase__callers(fp, place->hop->stack->calls, place->depth, place->nr - 1);
	fputc('\n', fp);
}

static void print_end(FILE *fp, const struct waits_summary *summary, const char *before,
		      const struct waits_group *group)
{
	fputs(before, fp);
	if (group->key.by == WAITS_BY_WAITER)
		waits_phrase__waiter(fp, summary, group);
	else
		waits_phrase__culprit(fp, summary, group);
	waits_phrase__who(fp, summary, group);
	fputc('\n', fp);
	print_callers(fp, summary, group->key.place);
}

static void print_remedy(FILE *fp, const struct waits_group *waiter,
			 const struct waits_group *culprit)
{
	const struct waits_stack *stack = waiter ? waiter->hop->key.hop->stack : NULL;
	enum waits_reason reason = culprit ? culprit->key.reason : WAITS_REASON_NONE;

	if (!reason && stack)
		reason = stack->reason;
	if (waits_reason__text(reason)->remedy)
		fprintf(fp, "%s\n", waits_reason__text(reason)->remedy);
}

static const char *flag_of(const struct waits_summary *summary, const struct waits_group *group)
{
	const char *flag = group && group->key.place ? group->key.place->hop->flag : NULL;

	if (waits_flag__is_python(flag) && waits_model__is_unprivileged(summary->chains->model))
		return "Record with sudo, or run Python 3.12 or later with -X perf.";
	return flag;
}

/* A wait that was set aside may be the answer too, if the answer delays no other thread. */
static const struct waits_group *rival_aside(const struct waits_summary *summary,
					     const struct waits_group *entry)
{
	const struct waits_group *aside = waits_summary__most(summary, &summary->aside,
							      WAITS_BY_WAITER);
	const struct waits_chain *chain = entry->longest;

	return aside && aside->ns > 2 * entry->ns && aside->longest->key.role == WAITS_ROLE_ASIDE &&
	       !chain->key.before && chain->thread && !chain->thread->is_called ? aside : NULL;
}

/* Whether @culprit runs only because it waits by spinning. */
static bool spins(const struct waits_summary *summary, const struct waits_group *culprit)
{
	static const char * const spinners[] = {
		"sched_yield", "pthread_spin_lock", "barrier_wait", "GOMP_barrier", "__kmp_wait",
	};
	const struct waits_group *callee = waits_summary__most(summary, culprit, WAITS_BY_CALLEE);

	if (culprit->key.cause != WAITS_CAUSE_CPU || !callee || callee->ns < culprit->ns / 2)
		return false;

	for (size_t i = 0; i < ARRAY_SIZE(spinners); i++) {
		if (strstr(callee->key.other, spinners[i]))
			return true;
	}
	return false;
}

static bool has_goroutines(const struct waits_thread *thread)
{
	return thread && (thread->leader ?: thread)->has_goroutines;
}

/* A goroutine that is in a system call blocks its thread, and so is seen like one. */
static bool hides_goroutines(const struct waits_group *culprit)
{
	const struct waits_hop *hop = culprit->hop->key.hop;

	return has_goroutines(culprit->hop->thread) &&
	       !(hop->doing == WAITS_DOING_SLEEP && hop->stack && hop->stack->nesting);
}

/* Say so if a wait of goroutines in the process of @thread may be the answer. */
static bool doubt_goroutines(FILE *fp, const struct waits_summary *summary,
			     const struct waits_thread *thread, u64 least_ns)
{
	if (waits_goroutines__are_seen(summary->goroutines, thread->pid))
		return waits_goroutines__print_doubt(summary->goroutines, fp, thread->pid,
						     least_ns);

	fputs("Not sure: perf does not see the waits of goroutines. Go's block profile does.\n",
	      fp);
	return true;
}

/* A thread that runs the program's code is an answer, unless goroutines queue for longer. */
static bool doubt_go_culprit(FILE *fp, const struct waits_summary *summary,
			     const struct waits_group *culprit)
{
	const struct waits_stack *stack = culprit->hop->key.hop->stack;
	const struct waits_goroutines *goroutines = summary->goroutines;
	bool is_own = stack && (stack->nesting || stack->reason);

	if (!hides_goroutines(culprit))
		return false;
	if (is_own && culprit->ns > goroutines->recorded / 2 &&
	    waits_goroutines__are_seen(goroutines, culprit->hop->thread->pid))
		return false;
	if (doubt_goroutines(fp, summary, culprit->hop->thread, is_own ? culprit->ns : 0))
		return true;

	if (!is_own)
		fputs("Not sure: that is Go's runtime, which has no goroutine to run.\n", fp);
	return !is_own;
}

static bool fills_the_cpus(const struct waits_model *model)
{
	u64 recorded = 0;

	for (size_t i = 0; i < model->nr_windows; i++)
		recorded += waits_span__length(model->windows[i]);

	return model->omissions.nr_cpus &&
	       waits_percent(model->omissions.running_ns, recorded * model->omissions.nr_cpus) >=
	       MIN_FULL;
}

/* Say so if event loops that seem idle may have been waiting for replies, for over @least_ns. */
static bool doubt_event_loops(FILE *fp, const struct waits_summary *summary, u64 least_ns)
{
	const struct waits_model *model = summary->chains->model;
	u64 ns = 0;

	for (size_t i = 0; summary->chains->is_report && i < model->nr_waits; i++) {
		const struct waits_wait *wait = &model->waits[i];

		if (wait->standing == WAITS_IDLE && wait->sleep && !wait->unfinished &&
		    wait->cause != OFF_CPU_CAUSE_TIMER &&
		    (wait->sleep->hints & OFF_CPU_HINT_CLIENT))
			ns += wait->woken - wait->start;
	}

	if (ns > least_ns)
		fprintf(fp,
			"Not sure: only root can see whether an event loop waits for replies. Record with sudo.\n");
	return ns > least_ns;
}

/* What a recording that was made without root cannot say about @culprit, or NULL. */
static const char *needs_root(const struct waits_summary *summary,
			      const struct waits_group *culprit)
{
	const struct waits_hop *hop = culprit->hop->key.hop;

	if (!waits_model__is_unprivileged(summary->chains->model))
		return NULL;

	if (culprit->key.cause == WAITS_CAUSE_RUNNABLE && !culprit->key.reason &&
	    (culprit->hop->key.before || !fills_the_cpus(summary->chains->model)))
		return "who had the CPU";

	/* The program has not asked for such a wait, as far as its system call shows. */
	if (culprit->key.cause == WAITS_CAUSE_DISK ||
	    (culprit->key.cause >= WAITS_CAUSE_TIMER && !hop->object &&
	     !(hop->stack && hop->stack->need) && !culprit->key.reason))
		return "why the kernel made it wait";

	return NULL;
}

static void print_doubt(FILE *fp, const struct waits_summary *summary,
			const struct waits_group *entry, const struct waits_group *waiter,
			const struct waits_group *culprit)
{
	const struct waits_hop *hop = culprit ? culprit->hop->key.hop : NULL;
	const struct waits_group *aside = rival_aside(summary, entry);
	const char *flag = flag_of(summary, culprit ?: waiter);
	const char *unseen = culprit ? needs_root(summary, culprit) : NULL;

	if (flag) {
		fprintf(fp, "Not sure: the program's own functions have no names. %s\n", flag);
	} else if (culprit && doubt_go_culprit(fp, summary, culprit)) {
		return;
	} else if (culprit && spins(summary, culprit)) {
		fputs("Not sure: it spins there, and perf cannot see for whom.\n", fp);
	} else if (entry->standing_ns[WAITS_UNSURE] > entry->ns / 2 &&
		   !summary->chains->with_idle) {
		fputs(summary->chains->is_report ?
		      "Not sure: that wait may be idle. If you know better, use --under.\n" :
		      "Not sure: the job may have been waiting for its own timers instead.\n", fp);
	} else if (summary->total.cause_ns[WAITS_CAUSE_UNKNOWN] >= entry->ns / 2) {
		fprintf(fp, "Not sure: %.0f%% of the time is unexplained.\n",
			waits_percent(summary->total.cause_ns[WAITS_CAUSE_UNKNOWN],
				      summary->total.ns));
	} else if (hop && !hop->stack && culprit->key.cause == WAITS_CAUSE_CPU) {
		fputs("Not sure: no sample says where it ran. Record with a higher -F.\n", fp);
	} else if (unseen) {
		fprintf(fp, "Not sure: only root can see %s. Record with sudo.\n", unseen);
	} else if (doubt_event_loops(fp, summary, entry->ns)) {
		return;
	} else if (aside) {
		fputs("Not sure: a longer wait may not be idle, in ", fp);
		waits_phrase__function(fp, summary, aside->key.place);
		fputs(".\n", fp);
	} else if (waits_percent(entry->weight, summary->total.weight) < MIN_LARGEST) {
		fputs("Not sure: the time is spread thinly, and no part stands out.\n", fp);
	}
}

static void print_share(FILE *fp, const struct waits_summary *summary,
			const struct waits_group *group)
{
	bool is_largest = true;

	for (size_t i = 1; group == summary->entries[0] && i < summary->nr_entries; i++)
		is_largest &= summary->entries[i]->ns <= group->ns;

	fprintf(fp, " The largest part%s, %.0f%%, is\n", is_largest ? "" : " that delays work",
		waits_percent(group->ns, summary->total.ns));
}

void waits_headline__entry(FILE *fp, const struct waits_summary *summary)
{
	const struct waits_group *entry = summary->entries[0], *other;
	bool is_waiter = entry->key.by == WAITS_BY_WAITER;

	other = waits_summary__most(summary, entry, is_waiter ? WAITS_BY_CULPRIT : WAITS_BY_WAITER);
	if (other && waits_percent(other->ns, entry->ns) < MIN_OTHER_END)
		other = NULL;

	print_share(fp, summary, entry);
	print_end(fp, summary, "", entry);
	if (other)
		print_end(fp, summary, is_waiter ? "most often behind " : "which holds up ", other);

	print_remedy(fp, is_waiter ? entry : other, is_waiter ? other : entry);
	print_doubt(fp, summary, entry, is_waiter ? entry : other, is_waiter ? other : entry);
	if (other && !flag_of(summary, is_waiter ? other : entry) &&
	    flag_of(summary, is_waiter ? entry : other))
		fprintf(fp, "The waiter's own functions have no names. %s\n",
			flag_of(summary, is_waiter ? entry : other));
}

void waits_headline__nothing(FILE *fp, const struct waits_summary *summary)
{
	const struct waits_chain *idle = summary->idle.hop;

	fputc('\n', fp);
	if (idle && has_goroutines(idle->thread))
		doubt_goroutines(fp, summary, idle->thread, /*least_ns=*/0);
	else
		doubt_event_loops(fp, summary, /*least_ns=*/0);
}

static void print_process(FILE *fp, const struct waits_summary *summary,
			  const struct waits_group *process)
{
	const struct waits_group *most = waits_summary__most(summary, process, WAITS_BY_CULPRIT);
	const struct waits_group *waiter = waits_summary__most(summary, process, WAITS_BY_WAITER);

	print_share(fp, summary, process);
	waits_phrase__process(fp, process);
	fputc('\n', fp);

	if (most->ns > process->ns / 3) {
		fprintf(fp, "%.0f%% of which is ", waits_percent(most->ns, process->ns));
		waits_phrase__culprit(fp, summary, most);
		fputc('\n', fp);
	}
	if (waiter && waiter->ns > process->ns / 3)
		print_end(fp, summary, "and holds up ", waiter);
	if (most->ns > process->ns / 3)
		print_remedy(fp, NULL, most);

	/* The command is an answer even without its functions. */
	print_doubt(fp, summary, process, NULL, NULL);
	if (flag_of(summary, most))
		fprintf(fp, "%s\n", flag_of(summary, most));
}

/* For the chains of a path. @job is the command line of the job, or NULL. */
void waits_headline__job(FILE *fp, const struct waits_summary *summary, const char *job)
{
	const struct waits_group *process = waits_summary__most(summary, &summary->total,
								WAITS_BY_PROCESS);
	const char *command = process->hop->key.hop->actor->command;

	if (summary->by_command) {
		print_process(fp, summary, process);
		return;
	}

	/* If one child has nearly all the time, the entries are its places, and do not name it. */
	if (job && command && command != job) {
		fprintf(fp, " %.0f%% of that is in ", waits_summary__share(summary, process->ns));
		waits_phrase__process(fp, process);
		fputc('.', fp);
	}
	waits_headline__entry(fp, summary);
}
