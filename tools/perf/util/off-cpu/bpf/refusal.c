// SPDX-License-Identifier: GPL-2.0
/* Pick the reason for a refusal out of libbpf's warnings, which can run to megabytes. */
#include "off-cpu/bpf/refusal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/libbpf.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "util/debug.h"

/* libbpf prints the verifier's log as "prog 'NAME': " LOG_BEGIN ... LOG_END. */
#define LOG_BEGIN	"-- BEGIN PROG LOAD LOG --\n"
#define LOG_END		"-- END PROG LOAD LOG --"
/* The verifier ends its log with a line of statistics. */
#define LOG_STATISTICS	"\nprocessed "

/* libbpf's callback takes no argument. */
static struct off_cpu_refusal *listener;
static libbpf_print_fn_t usual_print;

void off_cpu_refusal__set(struct off_cpu_refusal *refusal, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vscnprintf(refusal->reason, sizeof(refusal->reason), fmt, args);
	va_end(args);
}

/* Returns the last line of @text, without a final full stop. This modifies @text. */
static char *last_line(char *text)
{
	char *line;

	text = strim(text);
	line = strrchr(text, '\n');
	line = line ? line + 1 : text;
	if (*line && line[strlen(line) - 1] == '.')
		line[strlen(line) - 1] = '\0';
	return line;
}

/* Prefer the verifier's last line. Otherwise keep the first warning, which causes the rest. */
static void take_warning(struct off_cpu_refusal *refusal, char *text)
{
	char *log = strstr(text, LOG_BEGIN), *end;

	if (strstarts(text, "libbpf: "))
		text += strlen("libbpf: ");

	if (!log) {
		if (!refusal->reason[0])
			off_cpu_refusal__set(refusal, "%s", last_line(text));
		return;
	}

	*log = '\0';
	log += strlen(LOG_BEGIN);
	end = strstr(log, LOG_STATISTICS) ?: strstr(log, LOG_END);
	if (end)
		*end = '\0';
	off_cpu_refusal__set(refusal, "%s%s", text, last_line(log));
}

static __printf(2, 0) int hear(enum libbpf_print_level level, const char *fmt, va_list args)
{
	char *text;

	if (level == LIBBPF_DEBUG || vasprintf(&text, fmt, args) < 0)
		return 0;

	pr_debug("%s", text);
	if (level == LIBBPF_WARN)
		take_warning(listener, text);
	free(text);
	return 0;
}

/* Until off_cpu_refusal__stop(), libbpf's messages are shown only with -v. */
void off_cpu_refusal__listen(struct off_cpu_refusal *refusal)
{
	memset(refusal, 0, sizeof(*refusal));
	listener = refusal;
	usual_print = libbpf_set_print(hear);
}

/* @err is the result of the libbpf calls made while listening: 0 or a negative error. */
void off_cpu_refusal__stop(struct off_cpu_refusal *refusal, int err)
{
	libbpf_set_print(usual_print);
	refusal->err = err;
	if (err && !refusal->reason[0]) {
		errno = -err;
		off_cpu_refusal__set(refusal, "%m");
	}
}
