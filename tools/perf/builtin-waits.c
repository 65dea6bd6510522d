// SPDX-License-Identifier: GPL-2.0
/* perf waits: say why a program is slow. The work is done in util/waits. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <subcmd/parse-options.h>

#include "builtin.h"
#include "util/debug.h"
#include "util/intlist.h"
#include "util/output-file.h"
#include "util/path.h"
#include "util/record.h"
#include "util/strlist.h"
#include "util/symbol.h"
#include "util/time-utils.h"
#include "util/waits/diff.h"
#include "util/waits/folded.h"
#include "util/waits/load.h"
#include "util/waits/page.h"
#include "util/waits/path.h"
#include "util/waits/phrase.h"
#include "util/waits/record.h"
#include "util/waits/report.h"
#include "util/waits/screen.h"
#include "util/waits/slow.h"
#include "util/waits/summary.h"
#include "util/waits/trace.h"

static struct waits_input input = { .path = "perf.data" };
static struct waits_filter filter;
static const char *comms, *pids, *tids;
static unsigned int path_tid;
static bool folded;
static const char *html;
/* Where the answer goes. With --html that is memory, at @answer_text. */
static FILE *screen;
static char *answer_text;
static struct waits_diff diff = { .filter = &filter };

#define OPT_INPUT \
	OPT_STRING('i', "input", &input.path, "file", "input file name")
#define OPT_FOLDED \
	OPT_BOOLEAN(0, "folded", &folded, "print one chain a line, for flame graph tools")
#define OPT_HTML \
	OPT_STRING(0, "html", &html, "file", "also write the answer and a flame graph as a page")
#define OPT_UNDER \
	OPT_STRING(0, "under", &filter.under, "function", \
		   "only the time beneath this function, running or waiting")
#define OPT_LONGER_THAN(help) \
	OPT_CALLBACK(0, "longer-than", &filter.longer_than, "time", help, parse_time)
#define OPT_ALL \
	OPT_BOOLEAN(0, "all", &filter.all, "show idle waits too")
#define OPT_COMM \
	OPT_STRING(0, "comm", &comms, "comm[,comm...]", "only the threads so named")
#define OPT_PIDS \
	OPT_STRING('p', "pid", &pids, "pid[,pid...]", "only these processes")
#define OPT_TIDS \
	OPT_STRING('t', "tid", &tids, "tid[,tid...]", "only these threads")
#define OPT_TIME \
	OPT_STRING(0, "time", &input.time, "start,stop", "only this span of time")

static int parse_time(const struct option *opt, const char *arg, int unset)
{
	u64 *ns = opt->value;

	*ns = 0;
	if (unset || (!parse_duration(arg, NSEC_PER_MSEC, ns) && *ns))
		return 0;

	pr_err("--%s takes a time above zero, such as 200ms or 1.5s, not '%s'.\n", opt->long_name,
	       arg);
	exit(129);
}

static const struct option reading_options[] = {
	OPT_BOOLEAN('f', "force", &input.force, "don't complain, do it"),
	OPT_INCR('v', "verbose", &input.verbose, "list all that was lost or cut; twice, to debug"),
	OPT_STRING('k', "vmlinux", &symbol_conf.vmlinux_name, "file", "vmlinux pathname"),
	OPT_STRING(0, "kallsyms", &symbol_conf.kallsyms_name, "file", "kallsyms pathname"),
	OPT_CALLBACK(0, "symfs", NULL, "directory", "look for files with symbols in this directory",
		     symbol__config_symfs),
	OPT_BOOLEAN(0, "inline", &symbol_conf.inline_name,
		    "show inlined functions and source lines (default)"),
	OPT_STRING_OPTARG_SET(0, "debuginfod", &input.debuginfod.urls, &input.debuginfod.set,
			      "URLs", "ask debuginfod servers for missing debug information",
			      "system"),
	OPT_END()
};

/* A timeline or a page replaces nothing but an earlier one, which begins with @start. */
static int check_output(const char *path, const char *start, const char *what, const char *option)
{
	FILE *fp = is_regular_file(path) ? fopen(path, "r") : NULL;
	bool is_other = !fp && is_regular_file(path);
	char text[64];

	if (fp) {
		text[fread(text, 1, sizeof(text) - 1, fp)] = '\0';
		is_other = ftell(fp) && !strstarts(text, start);
		fclose(fp);
	}
	if (is_other)
		pr_err("%s exists, and is not %s. Remove it, or give %s another file.\n", path,
		       what, option);
	return is_other ? -EEXIST : 0;
}

static FILE *open_output(const char *path)
{
	return strcmp(path, "-") ? output_file__fopen(path, /*replace=*/true) : stdout;
}

static int close_output(FILE *fp, const char *path, const char *option)
{
	bool failed = fflush(fp) || ferror(fp);

	if ((fp == stdout || !fclose(fp)) && !failed)
		return 0;

	pr_err("Failed to write %s: %m. Give %s another file.\n", path, option);
	return -EIO;
}

static int check_html(void)
{
	if (html && folded) {
		pr_err("--html does not work with --folded. Give one of them.\n");
		return -EINVAL;
	}
	return html && strcmp(html, "-") ?
	       check_output(html, WAITS_PAGE_START, "a page of perf waits", "--html") : 0;
}

/* Call this once the answer has been printed to the screen. */
static int write_page(struct waits_page page)
{
	FILE *fp;
	int err;

	if (!html)
		return 0;
	if (fflush(screen))
		return -ENOMEM;

	page.answer = answer_text;
	if (strcmp(html, "-"))
		fputs(page.answer, stdout);

	fp = open_output(html);
	if (!fp)
		return -EIO;

	err = waits_page__write(&page, fp);
	return close_output(fp, html, "--html") ?: err;
}

static int write_page_of(const char *title, const struct waits_chains *chains,
			 const struct waits_service *service)
{
	struct waits_page page = { .towers[0] = { title, chains }, .service = service };

	return write_page(page);
}

static int print_folded(const struct waits_chains *chains)
{
	unsigned long long broken = chains->nr_broken;
	char missing[WAITS_MISSING_SIZE];
	struct waits_summary summary;
	int err = waits_summary__init(&summary, chains, WAITS_ROLE_DORMANT);

	if (!err)
		waits_omissions__warn(&summary);
	waits_summary__exit(&summary);

	if (waits_model__nr_missing(chains->model) || broken)
		pr_warning("%s, and %llu chain%s could not be followed, so some time is [unknown] or missing.\n",
			   waits_missing(missing, chains->model), broken, waits_plural(broken));

	return err ?: waits_chains__fprintf_folded(chains, stdout);
}

static bool has_time(const struct waits_chains *chains)
{
	for (size_t i = 0; i < chains->tree.nr; i++) {
		if (waits_chains__at(chains, i)->ns)
			return true;
	}
	return false;
}

static int answer_report(struct waits_chains *chains)
{
	bool selects = filter.under || comms || pids || tids || input.time;
	int err;

	filter.times = input.times;
	filter.nr_times = input.nr_times;
	err = waits_report(&filter, chains);

	if (!err && selects && !has_time(chains)) {
		pr_err("Nothing in %s matches. \"perf waits report --all --folded\" shows what it has.\n",
		       input.path);
		err = -ENOENT;
	}
	if (!err && folded)
		err = print_folded(chains);
	else if (!err)
		err = waits_screen__report(screen, &filter, chains) ?:
		      write_page_of("all threads", chains, /*service=*/NULL);

	return err;
}

static int answer_path(struct waits_chains *chains)
{
	const struct waits_thread *end = waits_path__thread(chains->model, path_tid);

	if (!end && path_tid)
		pr_err("Thread %u is not in %s. Give the tid of a recorded one.\n", path_tid,
		       input.path);
	else if (!end)
		pr_err("Cannot tell which process in %s to follow. Name a thread with --tid, or use perf waits report.\n",
		       input.path);
	if (!end)
		return -ENOENT;

	return waits_path(end, chains) ?:
	       folded ? print_folded(chains) : waits_screen__path(screen, end, chains) ?:
	       write_page_of("the critical path", chains, /*service=*/NULL);
}

static int answer_slow(struct waits_chains *chains)
{
	struct waits_rounds rounds;
	int err;

	filter.times = input.times;
	filter.nr_times = input.nr_times;
	err = waits_rounds__init(&rounds, chains->model, &filter) ?:
	      waits_rounds__check(&rounds, input.path) ?: waits_slow(&rounds, chains) ?:
	      folded ? print_folded(chains) : waits_slow__print(screen, &rounds, chains) ?:
	      write_page_of("the extra time of a slow round", chains, rounds.lead);
	waits_rounds__exit(&rounds);
	return err;
}

/* @chains are those of the first file. */
static int answer_diff(struct waits_chains *chains)
{
	struct waits_chains after;
	struct waits_model model;
	int err;

	waits_model__init(&model);
	waits_chains__init(&after, &model);
	diff.sides[WAITS_BEFORE].chains = chains;
	diff.sides[WAITS_AFTER].chains = &after;

	input.path = diff.sides[WAITS_AFTER].path;
	err = waits_model__load(&model, &input);
	if (!err) {
		err = waits_diff__compare(&diff) ?: waits_diff__print(&diff, screen) ?:
		      write_page((struct waits_page){
				.towers = { { "grew", &after }, { "shrank", chains } }
		      });
		waits_diff__exit(&diff);
	}

	waits_chains__exit(&after);
	waits_model__exit(&model);
	return err;
}

static int parse_ids(const char *option, const char *text, struct intlist **list)
{
	if (!text)
		return 0;

	*list = *text && text[strspn(text, "0123456789,")] == '\0' ? intlist__new(text) : NULL;
	if (!*list)
		pr_err("%s takes a comma-separated list of numbers without duplicates, not '%s'.\n",
		       option, text);
	return *list ? 0 : -EINVAL;
}

static int parse_filter_lists(void)
{
	filter.comms = comms ? strlist__new(comms, NULL) : NULL;
	if (comms && !filter.comms) {
		pr_err("--comm takes a comma-separated list of names without duplicates, not '%s'.\n",
		       comms);
		return -EINVAL;
	}

	return parse_ids("--pid", pids, &filter.pids) ?: parse_ids("--tid", tids, &filter.tids);
}

static int read_and(int (*answer)(struct waits_chains *chains))
{
	struct waits_chains chains;
	struct waits_model model;
	size_t size;
	int err;

	screen = html ? open_memstream(&answer_text, &size) : stdout;
	if (!screen)
		return -ENOMEM;

	input.omissions = PERF_OMISSIONS_NONE;
	waits_model__init(&model);
	waits_chains__init(&chains, &model);

	err = symbol__validate_sym_arguments() ?: parse_filter_lists() ?: check_html() ?:
	      waits_model__load(&model, &input) ?: answer(&chains);
	if (err == -ENOMEM)
		pr_err("There is not enough memory to read %s. Record for a shorter time.\n",
		       input.path);

	waits_chains__exit(&chains);
	waits_model__exit(&model);
	strlist__delete(filter.comms);
	intlist__delete(filter.pids);
	intlist__delete(filter.tids);
	if (html)
		fclose(screen);
	free(answer_text);
	free(input.times);
	return err;
}

static int waits__report(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits report [<options>]", NULL };
	const struct option options[] = {
		OPT_INPUT,
		OPT_UNDER,
		OPT_COMM, OPT_PIDS, OPT_TIDS, OPT_TIME,
		OPT_LONGER_THAN("only the waits of this length or more"),
		OPT_ALL,
		OPT_FOLDED,
		OPT_HTML,
		OPT_PARENT(reading_options)
	};

	if (parse_options(argc, argv, options, usage, 0))
		usage_with_options(usage, options);

	return read_and(answer_report);
}

static int waits__path(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits path [<options>]", NULL };
	const struct option options[] = {
		OPT_INPUT,
		OPT_UINTEGER('t', "tid", &path_tid, "follow the path to the end of this thread"),
		OPT_FOLDED,
		OPT_HTML,
		OPT_PARENT(reading_options)
	};

	if (parse_options(argc, argv, options, usage, 0))
		usage_with_options(usage, options);

	return read_and(answer_path);
}

static int waits__slow(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits slow [<options>]", NULL };
	const struct option options[] = {
		OPT_INPUT,
		OPT_STRING(0, "request", &filter.under, "function",
			   "only the threads that call this function"),
		OPT_COMM, OPT_PIDS, OPT_TIDS, OPT_TIME,
		OPT_LONGER_THAN("take the rounds of this length or more as the slow ones"),
		OPT_FOLDED,
		OPT_HTML,
		OPT_PARENT(reading_options)
	};

	if (parse_options(argc, argv, options, usage, 0))
		usage_with_options(usage, options);

	return read_and(answer_slow);
}

static int waits__diff(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits diff [<options>] [<before> <after>]", NULL };
	const struct option options[] = {
		OPT_BOOLEAN(0, "path", &diff.wants_path,
			    "compare the critical paths, even of a server"),
		OPT_STRING(0, "request", &filter.under, "function",
			   "only the threads that call this function"),
		OPT_COMM,
		OPT_HTML,
		OPT_PARENT(reading_options)
	};

	argc = parse_options(argc, argv, options, usage, 0);
	if (argc && argc != 2)
		usage_with_options_msg(usage, options, "Name two files, or none.");

	/* These are the defaults of perf diff. */
	diff.sides[WAITS_BEFORE].path = argc ? argv[0] : "perf.data.old";
	diff.sides[WAITS_AFTER].path = argc ? argv[1] : "perf.data";
	input.path = diff.sides[WAITS_BEFORE].path;
	return read_and(answer_diff);
}

static int write_timeline(const struct waits_model *model, struct waits_json *json,
			  const char *path)
{
	const struct waits_thread *end = waits_path__thread(model, path_tid);
	char missing[WAITS_MISSING_SIZE];
	FILE *fp;
	int err;

	if (!end && path_tid) {
		pr_err("Thread %u is not in %s. Give the tid of a recorded one.\n", path_tid,
		       input.path);
		return -ENOENT;
	}

	fp = open_output(path);
	if (!fp)
		return -EIO;

	err = waits_trace(model, end, json, fp);
	err = close_output(fp, path, "-o") ?: err;
	if (err)
		return err;

	pr_info("[ perf waits: Wrote %llu slices, %llu of them sampled, and %llu arrows to %s ]\n",
		(unsigned long long)json->nr_slices, (unsigned long long)json->nr_sampled,
		(unsigned long long)json->nr_arrows, path);
	if (waits_model__nr_missing(model))
		pr_warning("%s, so some time is [unknown].\n", waits_missing(missing, model));
	if (!end)
		pr_info("Cannot tell which process to follow. For a critical path, name a thread with --tid.\n");
	return 0;
}

static int waits__timeline(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits timeline [<options>] -o <file>", NULL };
	const char *output = NULL;
	const struct option options[] = {
		OPT_INPUT,
		OPT_STRING('o', "output", &output, "file", "write Trace Event JSON to this file"),
		OPT_STRING(0, "time", &input.time, "start,stop", "only this span of time"),
		OPT_UINTEGER('t', "tid", &path_tid, "follow the path to the end of this thread"),
		OPT_PARENT(reading_options)
	};
	struct waits_json json = {};
	struct waits_model model;
	int err;

	if (parse_options(argc, argv, options, usage, 0))
		usage_with_options(usage, options);
	if (!output)
		usage_with_options_msg(usage, options, "Name the file to write with -o.");
	if (strcmp(output, "-") && check_output(output, WAITS_JSON_START, "a timeline", "-o"))
		return -EEXIST;

	input.omissions = input.verbose > 0 ? PERF_OMISSIONS_ALL : PERF_OMISSIONS_MAJOR;
	waits_model__init(&model);
	err = symbol__validate_sym_arguments() ?: waits_model__load(&model, &input) ?:
	      waits_json__init(&json, &model, input.times, input.nr_times) ?:
	      write_timeline(&model, &json, output);
	if (err == -ENOMEM)
		pr_err("There is not enough memory to read %s. Record for a shorter time.\n",
		       input.path);

	waits_json__exit(&json);
	waits_model__exit(&model);
	free(input.times);
	return err;
}

/* Without a command, a signal is the usual way to end. */
static bool was_stopped(int argc, int status)
{
	return !argc && (status == 128 + SIGINT || status == 128 + SIGTERM);
}

static int waits__record(int argc, const char **argv)
{
	const char * const usage[] = { "perf waits record [<options>] [[--] <command>]", NULL };
	struct waits_record record = {};
	const struct option own_options[] = {
		OPT_CALLBACK(0, "keep-slow", &record.keep_slow_ns, "time",
			     "stay on, and keep only the seconds around a round or a wait this long",
			     parse_time),
		OPT_END()
	};
	struct option *options = waits_record__options(&record, own_options, record_options);
	int err = -ENOMEM;
	bool recorded;

	if (options) {
		argc = parse_options(argc, argv, options, usage, PARSE_OPT_STOP_AT_NON_OPTION);
		err = waits_record__complete(&record, argc, argv) ?:
		      record.keep_slow_ns ? waits_record__run(&record, cmd_record, &recorded) :
					    cmd_record(record.argc, record.argv);
	}
	if (record.keep_slow_ns && was_stopped(argc, err))
		err = 0;
	free(options);
	waits_record__exit(&record);
	return err;
}

static bool has_target(const struct waits_record *record)
{
	static const char * const targets[] = { "pid", "tid", "all-cpus", "cpu", "cgroup", "uid" };

	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		if (waits_record__given(record, targets[i]))
			return true;
	}
	return false;
}

static int record_and_answer(struct waits_record *record, int argc, const char **argv)
{
	bool is_job = !has_target(record) && !filter.under && !filter.all && !comms &&
		      !filter.longer_than;
	const char *urls;
	bool recorded;
	int status;

	input.path = waits_record__given(record, "output") ?: input.path;
	if (!strcmp(input.path, "-") || waits_record__given(record, "switch-output") ||
	    waits_record__given(record, "switch-output-event") ||
	    waits_record__given(record, "timestamp-filename") ||
	    waits_record__given(record, "dry-run")) {
		pr_err("perf waits does not work with -o -, --switch-output, --timestamp-filename or --dry-run. Use perf waits record, and then report or path.\n");
		return -EINVAL;
	}

	status = check_html() ?: waits_record__complete(record, argc, argv);
	if (status)
		return status;

	status = waits_record__run(record, cmd_record, &recorded);
	if (!recorded)
		return status ?: -EINVAL;

	if (was_stopped(argc, status))
		status = 0;

	urls = waits_record__given(record, "debuginfod");
	if (urls)
		input.debuginfod = (struct perf_debuginfod){ *urls ? urls : "system", true };

	input.verbose = !!waits_record__given(record, "verbose");
	return read_and(is_job ? answer_path : answer_report) ?: status;
}

/*
 * For perf record, -i means --no-inherit. So "perf waits -i FILE" would try to run FILE as the
 * workload, and would replace perf.data.
 */
static int refuse_input(const struct option *opt __maybe_unused, const char *arg __maybe_unused,
			int unset __maybe_unused)
{
	pr_err("To read a file, use perf waits report -i FILE, or perf waits path -i FILE.\n");
	exit(129);
}

static bool is_subcommand(const char *word, const char * const *subcommands)
{
	while (*subcommands && strcmp(*subcommands, word))
		subcommands++;
	return *subcommands;
}

int cmd_waits(int argc, const char **argv)
{
	const char * const subcommands[] = {
		"record", "report", "path", "slow", "diff", "timeline", NULL
	};
	static const char * const usage[] = {
		"perf waits [<options>] -- <command>",
		"perf waits [<options>] {-p <pid>|-a|-G <cgroup>} [-- <command>]",
		"perf waits {record|report|path|slow|diff|timeline} [<options>]",
		NULL
	};
	const struct option own_options[] = {
		OPT_UNDER, OPT_COMM, OPT_ALL, OPT_FOLDED, OPT_HTML,
		OPT_LONGER_THAN("only the waits of this length or more"),
		{
			.type = OPTION_CALLBACK, .short_name = 'i', .long_name = "input",
			.help = "", .callback = refuse_input,
			.flags = PARSE_OPT_HIDDEN | PARSE_OPT_OPTARG,
		},
		OPT_END()
	};
	struct waits_record record = { .needs_file = true };
	struct option *options;
	int err;

	if (argc > 1 && strlen(argv[1]) > 2 && strstarts("record", argv[1]))
		return waits__record(argc - 1, argv + 1);
	if (argc > 1 && strlen(argv[1]) > 2 && strstarts("report", argv[1]))
		return waits__report(argc - 1, argv + 1);
	if (argc > 1 && !strcmp(argv[1], "path"))
		return waits__path(argc - 1, argv + 1);
	if (argc > 1 && !strcmp(argv[1], "slow"))
		return waits__slow(argc - 1, argv + 1);
	if (argc > 1 && !strcmp(argv[1], "diff"))
		return waits__diff(argc - 1, argv + 1);
	if (argc > 1 && !strcmp(argv[1], "timeline"))
		return waits__timeline(argc - 1, argv + 1);

	options = waits_record__options(&record, own_options, record_options);
	if (!options)
		return -ENOMEM;

	argc = parse_options_subcommand(argc, argv, options, subcommands, (const char **)usage,
					PARSE_OPT_STOP_AT_NON_OPTION | PARSE_OPT_KEEP_DASHDASH);
	if (argc && is_subcommand(argv[0], subcommands))
		usage_with_options_msg(usage, options, "Put the options after \"%s\".", argv[0]);

	/* A mistyped subcommand would be run as a program, and its recording replace perf.data. */
	if (argc && strcmp(argv[0], "--")) {
		pr_err("\"%s\" is not one of record, report, path, slow, diff and timeline. To profile a command, put it after \"--\".\n",
		       argv[0]);
		exit(129);
	}
	if (argc) {
		argc--;
		argv++;
	}
	if (!argc && !has_target(&record))
		usage_with_options(usage, options);

	err = record_and_answer(&record, argc, argv);
	free(options);
	waits_record__exit(&record);
	return err;
}
