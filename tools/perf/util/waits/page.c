// SPDX-License-Identifier: GPL-2.0
#include "waits/page.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "util/utf8.h"
#include "waits/folded.h"

#define BUCKETS_PER_DOUBLING	4

asm(".pushsection .rodata\n"
	"waits_page_html: .incbin \"util/waits/page/page.html\"\n.byte 0\n"
	"waits_page_css: .incbin \"util/waits/page/page.css\"\n.byte 0\n"
	"waits_page_js: .incbin \"util/waits/page/page.js\"\n.byte 0\n"
	".popsection\n");

struct name {
	const char *text;
	/* Counted from 1. */
	size_t number;
};

struct writer {
	FILE *fp;
	const struct waits_chains *chains;
	struct waits_pool names;
	/* The chain of the line before, or NULL. */
	const struct waits_chain *last;
};

static size_t index_of(struct writer *writer, const char *text)
{
	struct name *name = waits_pool__findnew(&writer->names, &text, sizeof(text), sizeof(*name));

	if (name && !name->number)
		name->number = writer->names.nr;
	return name ? name->number - 1 : 0;
}

/* As [nanoseconds, cause, is idle, names in common with the line before, further names...]. */
static void write_line(void *arg, const struct waits_chain *chain, u64 ns)
{
	struct writer *writer = arg;
	struct waits_names names, before;
	const char *name;
	u32 common = 0;

	waits_names__init(&names, chain);
	waits_names__init(&before, writer->last);
	while ((name = waits_names__next(&names)) && writer->last &&
	       name == waits_names__next(&before))
		common++;

	fprintf(writer->fp, "%s[%llu,%d,%d,%u", writer->last ? ",\n" : "", (unsigned long long)ns,
		chain->key.cause, !waits_chains__counts(writer->chains, chain), common);
	for (; name; name = waits_names__next(&names))
		fprintf(writer->fp, ",%zu", index_of(writer, name));
	fputc(']', writer->fp);
	writer->last = chain;
}

static int write_tower(struct writer *writer, const struct waits_tower *tower)
{
	int err;

	writer->chains = tower->chains;
	writer->last = NULL;
	fprintf(writer->fp, "{\"title\":\"%s\",\"per\":%.0f,\"lines\":[\n", tower->title,
		tower->chains->per);
	err = waits_chains__fold(tower->chains, /*with_idle=*/true, write_line, writer);
	fputs("]}", writer->fp);
	return err;
}

static int bucket_of(const struct waits_lengths *rounds, size_t index)
{
	return BUCKETS_PER_DOUBLING * log2(waits_lengths__at(rounds, index));
}

/* As [shortest, longest, count, how many of them are slow] for each bucket. */
static void write_histogram(FILE *fp, const struct waits_service *service)
{
	const struct waits_lengths *rounds = &service->rounds;
	size_t i = 0;

	for (int bucket = bucket_of(rounds, 0); i < rounds->nr; bucket++) {
		const char *before = i ? "," : "";
		double count = 0, slow = 0;

		for (; i < rounds->nr && bucket_of(rounds, i) <= bucket; i++) {
			count += rounds->at[i].weight;
			slow += i >= service->first_slow ? rounds->at[i].weight : 0;
		}
		fprintf(fp, "%s[%.0f,%.0f,%.0f,%.0f]", before,
			exp2((double)bucket / BUCKETS_PER_DOUBLING),
			exp2((bucket + 1.0) / BUCKETS_PER_DOUBLING), count, slow);
	}
}

/* Each name is followed by its short form. */
static void write_names(struct writer *writer)
{
	char buf[WAITS_NAME_SIZE];

	for (size_t i = 0; i < writer->names.nr; i++) {
		const struct name *name = writer->names.items[i];

		fputs(i ? ",\n" : "", writer->fp);
		utf8_fputs_json(name->text, writer->fp);
		fputc(',', writer->fp);
		waits_name__shorten(name->text, buf);
		utf8_fputs_json(strcmp(buf, name->text) ? buf : "", writer->fp);
	}
}

static int write_data(const struct waits_page *page, FILE *fp)
{
	struct writer writer = { .fp = fp };
	int err = 0;

	waits_pool__init(&writer.names);
	fputs("{\"towers\":[", fp);
	for (size_t i = 0; !err && i < ARRAY_SIZE(page->towers) && page->towers[i].chains; i++) {
		fputs(i ? "," : "", fp);
		err = write_tower(&writer, &page->towers[i]);
	}

	fputs("],\n\"causes\":[\"\"", fp);
	for (int cause = WAITS_CAUSE_CPU; cause < WAITS_NR_CAUSES; cause++)
		fprintf(fp, ",\"%s\"", waits_cause__name(cause));
	fputs("],\n\"histogram\":[", fp);
	if (page->service)
		write_histogram(fp, page->service);
	fputs("],\n\"names\":[", fp);
	write_names(&writer);
	fputs("]}", fp);

	err = writer.names.failed ? -ENOMEM : err;
	waits_pool__exit(&writer.names);
	return err;
}

/* Only "<" can end a script, and in text only that and "&" mean anything. */
static void write_escaped(FILE *fp, const char *text, size_t len, bool in_script)
{
	for (size_t i = 0; i < len; i++) {
		if (text[i] == '<')
			fputs(in_script ? "\\u003c" : "&lt;", fp);
		else if (text[i] == '&' && !in_script)
			fputs("&amp;", fp);
		else
			putc_unlocked(text[i], fp);
	}
}

/* Copy @source up to @mark, and return what follows that. */
static const char *copy_until(FILE *fp, const char *source, const char *mark)
{
	const char *at = strstr(source, mark);

	fwrite(source, 1, at - source, fp);
	return at + strlen(mark);
}

/* Returns 0 or -ENOMEM. The caller checks @fp for errors. */
int waits_page__write(const struct waits_page *page, FILE *fp)
{
	const char *rest = strchrnul(page->answer, '\0'), *at = strstr(waits_page_html, "<html");
	char *data = NULL;
	size_t size = 0;
	FILE *memory = open_memstream(&data, &size);
	int err = memory ? write_data(page, memory) : -ENOMEM;

	if ((memory && fclose(memory)) || err) {
		free(data);
		return -ENOMEM;
	}

	rest = strstr(page->answer, "\n\n") ?: rest;
	fputs(WAITS_PAGE_START, fp);
	at = copy_until(fp, at, "<link rel=\"stylesheet\" href=\"page.css\">");
	fprintf(fp, "<style>\n%s</style>", waits_page_css);
	at = copy_until(fp, at, "HEADLINE");
	write_escaped(fp, page->answer, rest - page->answer, /*in_script=*/false);
	at = copy_until(fp, at, "DETAILS");
	rest += strspn(rest, "\n");
	write_escaped(fp, rest, strlen(rest), /*in_script=*/false);
	at = copy_until(fp, at, "DATA");
	write_escaped(fp, data, size, /*in_script=*/true);
	at = copy_until(fp, at, "<script src=\"page.js\">");
	fprintf(fp, "<script>\n%s%s", waits_page_js, at);

	free(data);
	return 0;
}
