// SPDX-License-Identifier: GPL-2.0
#include "waits/trace-json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "util/debug.h"
#include "util/utf8.h"

/*
 * Viewers add microseconds in floating point, and drop a slice that then seems to overlap
 * the one before. Eighths of a microsecond are exact both in binary and in decimal.
 *
 * Perfetto multiplies them into nanoseconds in a double too, which is exact only up to 2^53 ns,
 * or 104 days. It does not do that to a number without a fraction. So a file that goes beyond
 * that time has whole microseconds, which a double holds for 285 years.
 */
#define FINE_GRAIN_NS	125
#define FINE_LIMIT_NS	((1ULL << 53) - NSEC_PER_USEC)

#define MAX_NAME	512

static int span_cmp(const void *a, const void *b)
{
	const struct waits_span *x = a, *y = b;

	return waits_cmp(x->start, y->start);
}

/* Without @times, everything is shown. Prints a message for any error other than -ENOMEM. */
int waits_json__init(struct waits_json *json, const struct waits_model *model,
		     const struct waits_span *times, int nr_times)
{
	static const struct waits_span always = { 0, WAITS_END_OF_TIME };
	u64 end;

	if (!nr_times) {
		times = &always;
		nr_times = 1;
	}

	*json = (struct waits_json){ .model = model };
	json->shown = calloc(model->nr_windows * nr_times, sizeof(*json->shown));
	if (!json->shown)
		return -ENOMEM;

	for (size_t i = 0; i < model->nr_windows * nr_times; i++) {
		struct waits_span span = waits_span__overlap(model->windows[i / nr_times],
							     times[i % nr_times]);

		if (waits_span__length(span))
			json->shown[json->nr_shown++] = span;
	}
	if (!json->nr_shown) {
		pr_err("Nothing was recorded in that time. --time takes the seconds that perf script prints, or 10%%-50%%.\n");
		return -ENOENT;
	}

	qsort(json->shown, json->nr_shown, sizeof(*json->shown), span_cmp);
	end = waits_model__event_time(model, json->shown[json->nr_shown - 1].end);
	json->grain = end < FINE_LIMIT_NS ? FINE_GRAIN_NS : NSEC_PER_USEC;
	return 0;
}

void waits_json__exit(struct waits_json *json)
{
	zfree(&json->shown);
}

/* The index of the first shown span that ends after @time, or their number. */
static size_t shown_after(const struct waits_json *json, u64 time)
{
	size_t low = 0, high = json->nr_shown;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (json->shown[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The file has the times that perf script prints. */
static u64 file_time(const struct waits_json *json, u64 time)
{
	time = waits_model__event_time(json->model, time);
	return time - time % json->grain;
}

/* A file can have millions of events, and fprintf() would take most of their time. */
static void put(FILE *fp, const char *text)
{
	while (*text)
		putc_unlocked(*text++, fp);
}

/* Print @before, and then @number with at least @width digits. */
static void put_digits(FILE *fp, const char *before, u64 number, int width)
{
	char digits[sizeof("18446744073709551615")], *at = &digits[sizeof(digits) - 1];

	for (*at = '\0'; number || width > 0; number /= 10, width--)
		*--at = '0' + number % 10;
	put(fp, before);
	put(fp, at);
}

static void put_time(struct waits_json *json, const char *before, u64 ns)
{
	put_digits(json->fp, before, ns / NSEC_PER_USEC, 1);
	if (json->grain < NSEC_PER_USEC)
		put_digits(json->fp, ".", ns % NSEC_PER_USEC, 3);
}

static void begin_event(struct waits_json *json, char phase, const struct waits_track *track,
			const char *name, u64 time)
{
	put(json->fp, json->nr_events++ ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
	putc_unlocked(phase, json->fp);
	put_digits(json->fp, "\",\"pid\":", track->pid, 1);
	put_digits(json->fp, ",\"tid\":", track->tid, 1);
	put(json->fp, ",\"name\":");
	utf8_fputs_json(name, json->fp);
	put_time(json, ",\"ts\":", time);
}

static void put_name(struct waits_json *json, const struct waits_track *track, const char *what,
		     const char *name)
{
	if (!name)
		return;

	begin_event(json, 'M', track, what, 0);
	fputs(",\"cat\":\"__metadata\",\"args\":{\"name\":", json->fp);
	utf8_fputs_json(name, json->fp);
	fputs("}}", json->fp);
}

/* A track that has nothing in the chosen times is left out, so it is named on first use. */
static void name_track(struct waits_json *json, struct waits_track *track)
{
	if (track->named)
		return;

	track->named = true;
	put_name(json, track, "thread_name", track->name);
	if (track->leader && !track->leader->process_named) {
		track->leader->process_named = true;
		put_name(json, track, "process_name", track->leader->process_name);
	}
}

static void put_key(FILE *fp, const char *key, int *nr)
{
	put(fp, (*nr)++ ? ",\"" : "\"");
	put(fp, key);
	put(fp, "\":");
}

static void put_text(FILE *fp, const char *key, const char *text, int *nr)
{
	if (text) {
		put_key(fp, key, nr);
		utf8_fputs_json(text, fp);
	}
}

static void put_number(FILE *fp, const char *key, u32 number, int *nr)
{
	if (number) {
		put_key(fp, key, nr);
		put_digits(fp, "", number, 1);
	}
}

static void put_args(FILE *fp, const struct waits_slice *slice)
{
	const struct waits_stack *stack = slice->stack;
	int nr = 0;

	put(fp, ",\"args\":{");
	put_text(fp, "sampled", slice->sampled, &nr);
	put_text(fp, "state", slice->state, &nr);
	put_text(fp, "object", slice->object, &nr);
	put_number(fp, "owner", slice->owner, &nr);
	put_text(fp, "waker", slice->waker, &nr);
	put_number(fp, "waker_tid", slice->waker_tid, &nr);
	put_number(fp, "tid", slice->tid, &nr);
	put_text(fp, "command", slice->command, &nr);
	put_number(fp, "samples", slice->nr_samples, &nr);
	if (stack) {
		put_text(fp, "line", stack->line, &nr);
		put_key(fp, "stack", &nr);
		for (u32 i = stack->nr; i--;) {
			fputc(i + 1 == stack->nr ? '[' : ',', fp);
			utf8_fputs_json(stack->names[i], fp);
		}
		fputc(']', fp);
	}
	fputc('}', fp);
}

static void put_slice(struct waits_json *json, struct waits_track *track, u64 start, u64 end,
		      const struct waits_slice *slice)
{
	const char *note = slice->sampled ? "sampled" : "";
	int len = utf8_fit(slice->name ?: "", MAX_NAME);
	char name[MAX_NAME + 64];

	memcpy(name, slice->name ?: "", len);
	name[len] = '\0';
	if (slice->cause || *note)
		scnprintf(name + len, sizeof(name) - len, "%s[%s%s%s]", len ? " " : "",
			  slice->cause ?: "", slice->cause && *note ? ", " : "", note);

	name_track(json, track);
	begin_event(json, 'X', track, name, start);
	put_time(json, ",\"dur\":", end - start);
	put(json->fp, ",\"cat\":\"");
	put(json->fp, slice->category);
	put(json->fp, slice->sampled ? ",sampled\"" : "\"");
	put_args(json->fp, slice);
	fputc('}', json->fp);

	json->nr_slices++;
	json->nr_sampled += !!slice->sampled;
}

void waits_json__slice(struct waits_json *json, struct waits_track *track, struct waits_span span,
		       const struct waits_slice *slice)
{
	for (size_t i = shown_after(json, span.start);
	     i < json->nr_shown && json->shown[i].start < span.end; i++) {
		struct waits_span part = waits_span__overlap(span, json->shown[i]);
		u64 start = file_time(json, part.start), end = file_time(json, part.end);

		if (start < end)
			put_slice(json, track, start, end, slice);
	}
}

/* An arrow lasts one grain, and each of its ends must lie inside a slice. */
static bool shows_instant(const struct waits_json *json, u64 time)
{
	size_t i = shown_after(json, time + 3 * json->grain);

	return i < json->nr_shown && json->shown[i].start + 2 * json->grain < time;
}

/* A slice from which an arrow can start at @time. It is too short to overlap another in part. */
void waits_json__instant(struct waits_json *json, struct waits_track *track, u64 time,
			 const struct waits_slice *slice)
{
	u64 at = file_time(json, time);

	if (shows_instant(json, time))
		put_slice(json, track, at, at + json->grain, slice);
}

/* A slice of @to begins at @time. The arrow ends just inside it, where no viewer can miss it. */
void waits_json__arrow(struct waits_json *json, const struct waits_track *from,
		       const struct waits_track *to, u64 time, const char *name)
{
	unsigned long long id;

	if (!shows_instant(json, time))
		return;

	id = ++json->nr_arrows;
	begin_event(json, 's', from, name, file_time(json, time));
	put_digits(json->fp, ",\"cat\":\"wake\",\"id\":", id, 1);
	put(json->fp, "}");
	begin_event(json, 'f', to, name, file_time(json, time) + json->grain);
	put_digits(json->fp, ",\"cat\":\"wake\",\"id\":", id, 1);
	put(json->fp, ",\"bp\":\"e\"}");
}

/* Have the process of @track shown above the others. */
void waits_json__put_first(struct waits_json *json, const struct waits_track *track)
{
	begin_event(json, 'M', track, "process_sort_index", 0);
	fputs(",\"cat\":\"__metadata\",\"args\":{\"sort_index\":-1}}", json->fp);
}

void waits_json__begin(struct waits_json *json, FILE *fp)
{
	json->fp = fp;
	fputs(WAITS_JSON_START, fp);
}

void waits_json__end(struct waits_json *json)
{
	fprintf(json->fp,
		"\n],\"otherData\":{\"lost_steps\":%llu,\"damaged_steps\":%llu,\"sampled_slices\":%llu}}\n",
		(unsigned long long)json->model->nr_lost,
		(unsigned long long)json->model->nr_damaged, (unsigned long long)json->nr_sampled);
}
