// SPDX-License-Identifier: GPL-2.0
/*
 * Any off-CPU sample, of either byte order, and any record of misses, of steps, of a command
 * line, of a runtime's function or of goroutines is refused or lies in its event.
 */
#include "events.h"

#include "debug.h"
#include "off-cpu/read/command.h"
#include "off-cpu/format/misses.h"
#include "off-cpu/read/object.h"
#include "off-cpu/format/payload.h"
#include "off-cpu/read/steps.h"
#include "runtime/format.h"

static FILE *null;

static bool is_printable(const char *text)
{
	while ((u8)*text >= ' ' && *text != 0x7f)
		text++;
	return !*text;
}

static void check_misses(struct input *in)
{
	union perf_event *event = take_event(in, PERF_RECORD_EVENT_UPDATE, OFF_CPU_FRAMES), *again;
	struct off_cpu_misses misses, parsed;

	off_cpu_misses__fprintf_event(event, null);

	if (!off_cpu_misses__parse(&misses, event)) {
		debug_set_file(null);
		off_cpu_misses__print(&misses, /*least=*/0);

		/* What this perf knows of them can be written and read again. */
		again = off_cpu_misses__new_event(&misses, OFF_CPU_FRAMES);
		memset(&misses.unknown, 0, sizeof(misses.unknown));
		check(!off_cpu_misses__parse(&parsed, again));
		check(!memcmp(&parsed, &misses, sizeof(misses)));
		free(again);
	}
	free(event);
}

static int check_step(void *arg, const struct off_cpu_step *step)
{
	const union perf_event *event = arg;

	check((void *)step > arg && (void *)(step + 1) <= arg + event->header.size);
	return 0;
}

static void check_update(struct input *in, u64 type)
{
	union perf_event *event = take_event(in, PERF_RECORD_EVENT_UPDATE, OFF_CPU_FRAMES);
	struct off_cpu_command command;
	int ret;

	/* perf_session refuses one that is shorter. */
	if (event->header.size < offsetof(struct perf_record_event_update, steps))
		goto out;

	event->event_update.type = type;
	ret = off_cpu_steps__for_each(event, check_step, event);
	check(!ret || (ret == -EFAULT && type == PERF_EVENT_UPDATE__OFF_CPU_STEPS));
	off_cpu_steps__fprintf_event(event, null);

	ret = off_cpu_command__parse(event, &command);
	check(type == PERF_EVENT_UPDATE__OFF_CPU_COMMAND ? ret == 1 || ret == -EFAULT : !ret);
	check(ret != 1 || strlen(command.text) < sizeof(command.text));
	check(ret != 1 || is_printable(command.text));
	off_cpu_command__fprintf_event(event, null);
out:
	free(event);
}

/* Redaction works in place. It may take away the start of the path, and nothing else. */
static void check_function(union perf_event *event)
{
	struct runtime_function function, redacted;
	int ret = runtime_function__parse(event, &function);
	size_t size = event->header.size, len;

	runtime__fprintf_event(event, null);
	check(runtime_function__redact(event) == ret && event->header.size <= size);
	if (ret != 1)
		return;

	check(is_runtime_address(function.address));
	check(is_printable(function.name) && is_printable(function.file));
	check(runtime_function__parse(event, &redacted) == 1);
	check(redacted.address == function.address && !strcmp(redacted.name, function.name));
	len = strlen(redacted.file);
	check(len <= strlen(function.file));
	check(!strcmp(redacted.file, function.file + strlen(function.file) - len));
	check(*redacted.file == '/' || !strchr(redacted.file, '/'));
}

static void check_runtime(struct input *in, u8 kind)
{
	union perf_event *event = take_event(in, PERF_RECORD_EVENT_UPDATE, OFF_CPU_FRAMES);
	struct perf_record_event_update *update = &event->event_update;
	size_t start = offsetof(typeof(*update), function.words);
	int nr;

	if (event->header.size < offsetof(typeof(*update), steps))
		goto out;

	update->type = kind & 1 ? PERF_EVENT_UPDATE__GOROUTINES :
				  PERF_EVENT_UPDATE__RUNTIME_FUNCTION;
	/* Random words would seldom make an address, or a text. */
	if (kind & 2 && event->header.size >= start) {
		update->function.address = runtime_address(kind / 4 % 4, take_byte(in));
		memcpy(update->function.words, in->next, min(in->left, event->header.size - start));
	}

	nr = goroutines__nr_frames(event);
	check(kind & 1 ? nr : !nr);
	check(nr <= 0 || (u8 *)&update->goroutines.frames[nr] == (u8 *)event + event->header.size);
	check_function(event);
out:
	free(event);
}

/* The text goes into an allocation of just @size, so that AddressSanitizer sees a write past it. */
static void check_object(const struct off_cpu_object *object, size_t size)
{
	char *text = malloc(size);
	int len = off_cpu_object__scnprintf(text, size, object, /*thread=*/NULL);

	check(size ? (size_t)len == strlen(text) && is_printable(text) : !len);
	check(len || size < 2 || !off_cpu_object__is_lock(object));
	free(text);
}

static void check_wake(struct perf_sample *sample, size_t size)
{
	char comm[OFF_CPU_COMM_WORDS * sizeof(u64) + 1];
	struct off_cpu_wake wake;

	off_cpu_sample__fprintf_object(sample, /*thread=*/NULL, null);
	if (!off_cpu_sample__wake(sample, &wake))
		return;

	check(sample->raw_size > sizeof(wake) && wake.cause < OFF_CPU_NR_CAUSES);
	check(is_printable(off_cpu_text(comm, wake.waker.comm, OFF_CPU_COMM_WORDS)));
	check_object(&wake.object, size);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	u8 kind = take_byte(&in);
	struct evlist *evlist = recording(kind & 1);
	union perf_event *event;
	struct perf_sample sample;

	null = null ?: fopen("/dev/null", "w");
	if (kind >= 0xe0) {
		check_runtime(&in, kind);
		return 0;
	}

	if (kind & 16) {
		struct off_cpu_object object;
		u8 room = take_byte(&in);

		/* Few samples get as far as their object. */
		for (size_t i = 0; i < sizeof(object) / sizeof(u64); i++)
			((u64 *)&object)[i] = take_word(&in);
		check_object(&object, room);
		return 0;
	}

	if (kind & 8) {
		check_update(&in, kind & 1 ? PERF_EVENT_UPDATE__OFF_CPU_STEPS :
					     PERF_EVENT_UPDATE__OFF_CPU_COMMAND);
		return 0;
	}

	if (kind & 4) {
		check_misses(&in);
		return 0;
	}

	event = take_event(&in, PERF_RECORD_SAMPLE, kind & 2 ? OFF_CPU_FRAMES : OFF_CPU_DWARF);
	if (kind & 1)
		off_cpu_sample__swap(evlist, event);

	if (!evlist__parse_sample(evlist, event, &sample)) {
		char flags[OFF_CPU_FLAGS_SIZE];

		read_sample(&sample);
		check(sample.wait_state < OFF_CPU_NR_STATES);
		check(sample.has_runnable || !sample.runnable);
		check(sample.has_wait_length || (!sample.wait_length && !sample.wait_flags));
		check(strlen(off_cpu_sample__flags(&sample, flags)) < sizeof(flags) - 1);
		check_wake(&sample, take_byte(&in));
		perf_sample__exit(&sample);
	}

	free(event);
	return 0;
}
