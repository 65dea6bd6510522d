// SPDX-License-Identifier: GPL-2.0
#include "waits/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <subcmd/parse-options.h>

#include "user-data/config.h"
#include "util/debug.h"
#include "util/initial-state.h"
#include "util/path.h"
#include "util/run-as.h"
#include "util/util.h"
#include "waits/keep.h"

#define MAX_DEFAULTS	24

/* It takes a few samples to tell what a thread did in a few milliseconds. */
#define FREQUENCY	"--freq=999"

/* For --keep-slow. A file lasts that many seconds, or that many times as long as what is slow. */
#define CHEAP_FREQUENCY	"--freq=49"
#define CHEAP_RATE	"--off-cpu-rate=20"
#define FILE_SECONDS	10
#define FILE_FACTOR	4
#define MOST_FILES	20

static int note_option(const struct option *opt, const char *arg, int unset)
{
	struct waits_record *record = opt->value;
	char *text;
	int len;

	if (opt->long_name)
		len = asprintf(&text, "--%s%s%s%s", unset ? "no-" : "", opt->long_name,
			       arg ? "=" : "", arg ?: "");
	else
		len = asprintf(&text, "-%c%s", opt->short_name, arg ?: "");

	if (len >= 0 &&
	    !realloc_array_as_needed(record->given, record->room, record->nr_given, NULL)) {
		record->given[record->nr_given++] = text;
		return 0;
	}

	if (len >= 0)
		free(text);
	record->failed = true;
	return 0;
}

static size_t count_options(const struct option *options)
{
	size_t nr = 0;

	while (options && options[nr].type != OPTION_END)
		nr++;
	return nr;
}

/*
 * Return an option table with the caller's @own options, which may be NULL, followed by perf
 * record's options from @of_record. Parsing one of the latter only saves it in @record, because
 * perf record will parse it again. The caller frees the table.
 */
struct option *waits_record__options(struct waits_record *record, const struct option *own,
				     const struct option *of_record)
{
	size_t nr_own = count_options(own), nr = count_options(of_record);
	struct option *options = calloc(nr_own + nr + 1, sizeof(*options));

	for (size_t i = 0; options && i < nr_own; i++)
		options[i] = own[i];

	for (size_t i = 0; options && i < nr; i++) {
		struct option *opt = &options[nr_own + i];

		*opt = of_record[i];
		if (opt->type == OPTION_GROUP)
			continue;

		if (opt->type < OPTION_STRING)
			opt->flags |= PARSE_OPT_NOARG;
		else if (opt->type != OPTION_STRING && opt->type != OPTION_CALLBACK)
			opt->argh = "n";

		/* The help of perf waits itself shows only the target and output options. */
		if (record->needs_file && !(opt->short_name && strchr("ptaGo", opt->short_name)) &&
		    strcmp(opt->long_name ?: "", "run-as"))
			opt->flags |= PARSE_OPT_HIDDEN;

		opt->type = OPTION_CALLBACK;
		opt->callback = note_option;
		opt->value = record;
		opt->set = NULL;
	}
	return options;
}

/* The last value of the option with that long @name, "" if it has none, or NULL if it is off. */
const char *waits_record__given(const struct waits_record *record, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = record->nr_given; i--;) {
		const char *text = record->given[i] + strlen("--");

		if (!strncmp(text, name, len) && (!text[len] || text[len] == '='))
			return text + len + !!text[len];
		if (strstarts(text, "no-") && !strcmp(text + strlen("no-"), name))
			break;
	}
	return NULL;
}

static bool is_negated(const struct waits_record *record, const char *negation)
{
	for (size_t i = 0; i < record->nr_given; i++) {
		if (!strcmp(record->given[i], negation))
			return true;
	}
	return false;
}

static void add(struct waits_record *record, const char *arg)
{
	record->argv[record->argc++] = arg;
}

static int add_keep_slow(struct waits_record *record)
{
	const char *most = waits_record__given(record, "switch-max-files");
	const char *output = waits_record__given(record, "output");
	char *end = NULL;

	record->most_files = most ? strtoul(most, &end, 10) : MOST_FILES;
	if (!record->most_files || (end && *end) ||
	    (output && (!strcmp(output, "-") ||
			(!access(output, F_OK) && !is_regular_file(output)))) ||
	    waits_record__given(record, "threads")) {
		pr_err("--keep-slow writes a series of files. It does not work with a pipe, a device or --threads, and --switch-max-files has to be 1 or more.\n");
		return -EINVAL;
	}
	if (pipe2(record->names, O_CLOEXEC)) {
		pr_err("Failed to make a pipe: %m\n");
		return -errno;
	}

	scnprintf(record->names_option, sizeof(record->names_option), "--switch-output-fd=%d",
		  record->names[1]);
	scnprintf(record->switch_option, sizeof(record->switch_option), "--switch-output=%llus",
		  max_t(unsigned long long, FILE_SECONDS,
			record->keep_slow_ns / NSEC_PER_SEC * FILE_FACTOR));
	/* The file is renamed and may be removed, so no other recording may take its name. */
	scnprintf(record->output_option, sizeof(record->output_option), "--output=slow-%d.data",
		  getpid());
	add(record, record->names_option);
	add(record, record->switch_option);
	add(record, record->output_option);
	add(record, CHEAP_RATE);
	return 0;
}

/*
 * The defaults come first, so that the user's options can negate them. Prints a message for any
 * error other than -ENOMEM.
 */
int waits_record__complete(struct waits_record *record, int argc, const char **workload)
{
	const char *user = waits_record__given(record, "run-as");

	record->argv = calloc(MAX_DEFAULTS + record->nr_given + argc, sizeof(*record->argv));
	if (!record->argv || record->failed)
		return -ENOMEM;

	/* This process reads the files, and may write a page. */
	if (user && run_as__set(user))
		return -EINVAL;

	initial_state__restore_path();

	add(record, "record");
	add(record, "--off-cpu");
	add(record, "--off-cpu-wakers=needed");
	add(record, "--off-cpu-rounds");
	add(record, "--off-cpu-preempt");
	add(record, "--unwind=auto");
	if (!is_negated(record, "--no-unwind"))
		add(record, "--runtimes");
	if (record->keep_slow_ns && add_keep_slow(record))
		return -EINVAL;
	if (record->needs_file || record->keep_slow_ns)
		add(record, "--summary=none");
	else if (!waits_record__given(record, "verbose"))
		add(record, "--summary=major");

	if (!waits_record__given(record, "event") && !waits_record__given(record, "pfm-events")) {
		add(record, "--event=cpu-clock");
		add(record, "--off-cpu-shared-clock");
	}
	/* This is the clock of the steps. The file then also says when a program ran. */
	if (!waits_record__given(record, "clockid"))
		add(record, "--clockid=monotonic");
	if (!waits_record__given(record, "freq") && !waits_record__given(record, "count")) {
		add(record, record->keep_slow_ns ? CHEAP_FREQUENCY : FREQUENCY);
		if (!record->keep_slow_ns && !waits_record__given(record, "off-cpu-rate"))
			add(record, "--off-cpu-taper");
	}
	if (!waits_record__given(record, "call-graph") && !is_negated(record, "--no-call-graph"))
		add(record, perf_can_defer_user_data() ? "--call-graph=dwarf,defer" :
							 "--call-graph=dwarf");
	if (record->needs_file && !waits_record__given(record, "output"))
		add(record, "--output=perf.data");
	if (waits_record__given(record, "pid") && !waits_record__given(record, "no-inherit"))
		add(record, "--descendants");
	if (waits_record__given(record, "cgroup"))
		add(record, "--all-cpus");

	for (size_t i = 0; i < record->nr_given; i++)
		add(record, record->given[i]);
	/* That limit is for the files that are kept. */
	if (record->keep_slow_ns)
		add(record, "--switch-max-files=0");
	if (argc)
		add(record, "--");
	for (int i = 0; i < argc; i++)
		add(record, workload[i]);
	return 0;
}

/* Returns false if no file is waiting. A pipe does not divide a write as short as a path. */
static bool take_file(struct waits_record *record, struct waits_keeper *keeper)
{
	char path[PATH_MAX];

	for (size_t len = 0; record->keep_slow_ns && len < sizeof(path); len++) {
		if (read(record->names[0], &path[len], 1) != 1)
			break;
		if (!path[len]) {
			waits_keeper__add(keeper, path);
			return true;
		}
	}
	return false;
}

/* The child gets terminal signals directly. Forward those that were sent only to this process. */
static int wait_for_child(struct waits_record *record, pid_t child, const sigset_t *signals)
{
	struct waits_keeper keeper;
	struct timespec now = {};
	siginfo_t info;
	int status;
	pid_t pid;

	waits_keeper__init(&keeper, record->keep_slow_ns, record->most_files);
	while (!(pid = waitpid(child, &status, WNOHANG))) {
		if (sigtimedwait(signals, &info, take_file(record, &keeper) ? &now : NULL) > 0 &&
		    info.si_signo != SIGCHLD && info.si_signo != SIGIO && info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
	}
	if (pid < 0)
		status = -errno;
	else
		status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

	while (take_file(record, &keeper))
		;
	waits_keeper__exit(&keeper);
	return status;
}

/*
 * Run @cmd, which is perf record, in a child process, because it changes global state and
 * re-raises the signal that stopped it. Returns the child's exit status. If the recording
 * succeeded, *@recorded is set and that status is the workload's.
 */
int waits_record__run(struct waits_record *record, int (*cmd)(int argc, const char **argv),
		      bool *recorded)
{
	bool *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct timespec now = {};
	sigset_t signals, old;
	pid_t child;
	int status;

	*recorded = false;
	if (shared == MAP_FAILED)
		return -ENOMEM;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (record->keep_slow_ns) {
		sigaddset(&signals, SIGIO);
		sigaddset(&signals, SIGUSR2);
		fcntl(record->names[0], F_SETOWN, getpid());
		fcntl(record->names[0], F_SETFL, O_ASYNC | O_NONBLOCK);
	}
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &old);

	fflush(NULL);
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		sigprocmask(SIG_SETMASK, &old, NULL);
		status = cmd(record->argc, record->argv);
		*shared = status >= 0;
		exit(status & 0xff);
	}

	status = child < 0 ? -errno : wait_for_child(record, child, &signals);
	if (status < 0)
		pr_err("Failed to run perf record: %s\n", strerror(-status));

	/* Discard the signal that stopped the recording, or it would kill the report too. */
	while (sigtimedwait(&signals, NULL, &now) > 0)
		;
	sigprocmask(SIG_SETMASK, &old, NULL);

	*recorded = *shared;
	munmap(shared, sizeof(*shared));
	return status;
}

void waits_record__exit(struct waits_record *record)
{
	for (size_t i = 0; i < record->nr_given; i++)
		free(record->given[i]);
	free(record->given);
	free(record->argv);
}
