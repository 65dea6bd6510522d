// SPDX-License-Identifier: GPL-2.0
#include "off-cpu/bpf/news.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/kernel.h>

#include "off-cpu/bpf/iter.h"
#include "off-cpu/recorder.h"
#include "util/evsel.h"

/* How long to wait for a process that has its address space locked. */
#define BUSY_TRIES	20
#define BUSY_PAUSE_US	5000

static int write_command(struct off_cpu *off_cpu, const struct off_cpu_command_news *line)
{
	size_t size = line->is_title ? strnlen(line->text, line->size) : line->size;

	/* The full length of a process title is not known, only that it was cut. */
	return off_cpu__write_command(off_cpu, line->topic.id, line->time, line->text, size,
				      line->is_title ? size == sizeof(line->text) : line->omitted,
				      line->omitted ? size / 2 : size);
}

static int describe_outsider(struct off_cpu *off_cpu, const struct off_cpu_outsider_news *outsider)
{
	struct off_cpu_topic process = { OFF_CPU_NEWS_PROCESS, outsider->pid };
	int fd = bpf_object__find_map_fd_by_name(off_cpu->obj, "told");
	struct off_cpu_told now;

	/* The waker has called exec or its pid was reused, so its sample gets no symbols. */
	if (!bpf_map_lookup_elem(fd, &process, &now) &&
	    (now.start_time != outsider->process.start_time ||
	     now.exec_id != outsider->process.exec_id))
		return 0;

	return off_cpu->writer.describe(off_cpu->writer.arg, outsider->topic.id,
					outsider->needs_maps);
}

static int take_news(void *arg, void *record, size_t size __maybe_unused)
{
	const struct off_cpu_topic *topic = record;
	struct off_cpu_news *news = arg;

	if (topic->kind == OFF_CPU_NEWS_THREAD)
		return describe_outsider(news->off_cpu, record);

	return write_command(news->off_cpu, record);
}

/* Call this before @obj is loaded. Outside wakers can be @wanted without command lines. */
void off_cpu_news__prepare(struct bpf_object *obj, bool wanted, bool commands)
{
	static const char * const programs[] = {
		"on_command", "on_command_again", "find_commands",
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		bpf_program__set_autoload(bpf_object__find_program_by_name(obj, programs[i]),
					  commands);

	bpf_program__set_autoload(bpf_object__find_program_by_name(obj, "on_outsider_exec"),
				  wanted);
	bpf_map__set_autocreate(bpf_object__find_map_by_name(obj, "news"), wanted);
	bpf_map__set_autocreate(bpf_object__find_map_by_name(obj, "told"), wanted);
}

/* This and the following return 0 or a negative error. */
int off_cpu_news__init(struct off_cpu_news *news, struct off_cpu *off_cpu,
		       struct off_cpu_news_state *state)
{
	int fd = bpf_object__find_map_fd_by_name(off_cpu->obj, "news");

	news->off_cpu = off_cpu;
	news->state = state;
	news->ring = ring_buffer__new(fd, take_news, news, /*opts=*/NULL);
	return news->ring ? off_cpu__poll(off_cpu, fd) : -errno;
}

void off_cpu_news__exit(struct off_cpu_news *news)
{
	ring_buffer__free(news->ring);
}

static int consume(void *arg)
{
	struct off_cpu_news *news = arg;
	int ret = ring_buffer__consume(news->ring);

	return min(ret, 0);
}

/* Write the command lines of those running processes that this file does not have yet. */
int off_cpu_news__start(struct off_cpu_news *news)
{
	struct bpf_program *prog;
	int err;

	if (!news->ring)
		return 0;

	news->lacks_commands = false;
	prog = bpf_object__find_program_by_name(news->off_cpu->obj, "find_commands");
	err = consume(news);
	if (!bpf_program__autoload(prog))
		return err;

	for (int try = 1; !err && try <= BUSY_TRIES; try++) {
		news->state->last_try = try == BUSY_TRIES;
		news->state->busy = 0;

		err = off_cpu_iter__run(prog, consume, news);
		if (!news->state->busy)
			break;

		usleep(BUSY_PAUSE_US);
	}
	return err;
}

int off_cpu_news__read(struct off_cpu_news *news)
{
	if (!news->ring)
		return 0;

	return news->lacks_commands ? off_cpu_news__start(news) : consume(news);
}

/* The next off_cpu_news__read() is for another file. */
int off_cpu_news__end_file(struct off_cpu_news *news)
{
	int err;

	if (!news->ring)
		return 0;

	err = consume(news);
	news->state->file++;
	news->lacks_commands = true;
	return err;
}
