// SPDX-License-Identifier: GPL-2.0
/* Go: name the frames from the program's own table, and go on from the runtime's stack. */
#include "runtime/go/go.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "unwinder/image.h"
#include "unwinder/object.h"
#include "unwinder/walk.h"

static int go_attach(struct runtime_process *process, struct unwinder_object *object,
		     struct runtime_watch *watch)
{
	const struct unwinder_image *image = unwinder_object__image(object);
	const struct go_table *table = unwinder_object__go_table(object);
	struct go_program *program;
	GElf_Shdr shdr;

	if (!table)
		return go_table__is_in(image) ? -ENOTSUP : -ENOENT;

	program = zalloc(sizeof(*program));
	if (!program)
		return -ENOMEM;

	program->process = process;
	runtime_table__init(&program->sites);
	go_program__find_goroutines(program, image, table);
	process->priv = program;
	process->is_stripped = !unwinder_image__section(image, ".symtab", &shdr);
	watch->kind = RUNTIME_WATCH_FRAME_POINTERS;
	return 0;
}

static void go_detach(struct runtime_process *process)
{
	struct go_program *program = process->priv;

	runtime_table__clear(&program->sites);
	zfree(&process->priv);
}

/* The name of a generic function has the shapes of its types, which Go does not print either. */
static u64 name_frame(struct go_program *program, const struct go_frame *frame)
{
	const char *open = strchr(frame->name, '['), *close = strrchr(frame->name, ']');
	char name[RUNTIME_TEXT_SIZE];
	u64 address;

	if (open && close > open)
		scnprintf(name, sizeof(name), "%.*s[...%s", (int)(open - frame->name), frame->name,
			  close);

	address = runtime_names__address(program->process->names, RUNTIME_GO,
					 open && close > open ? name : frame->name, frame->file);
	return address ? runtime_address__at_line(address, frame->line) : 0;
}

/* NULL unless @ip is in Go code. */
struct go_site *go_program__site(struct go_program *program, u64 ip)
{
	struct go_site *site = runtime_table__find(&program->sites, ip);
	struct go_frame frames[GO_MAX_INLINED];
	u64 vaddr = ip - program->process->bias;
	struct unwinder_object *object;
	const struct go_table *table;
	struct go_function function;
	int nr;

	if (site)
		return site;

	object = dso__unwinder_object(program->process->dso);
	table = object ? unwinder_object__go_table(object) : NULL;
	if (!table || !go_table__find(table, vaddr, &function))
		return NULL;

	nr = go_table__frames(table, vaddr, frames);
	site = runtime_table__add(&program->sites, ip, sizeof(*site) + nr * sizeof(u64));
	if (!site)
		return NULL;

	site->frame_size = function.writes_sp ? -1 : go_table__frame_size(table, &function, vaddr);
	site->is_outermost = function.is_outermost;
	for (int i = 0; i < nr; i++) {
		/* If there is no room for a name, leave it to the reader. */
		if (!frames[i].is_wrapper)
			site->frames[site->nr_frames++] = name_frame(program, &frames[i]) ?: ip;
	}
	return site;
}

/* The first frame stays even in a wrapper, as that is where the time goes. */
static void add_frames(struct runtime_chain *chain, const struct go_site *site, u64 ip)
{
	if (!site || (!site->nr_frames && !chain->nr))
		runtime_chain__add(chain, ip);

	for (int i = 0; site && i < site->nr_frames; i++)
		runtime_chain__add(chain, site->frames[i]);
}

/*
 * A dump that was taken on the runtime's own stack does not have the goroutine's. The frame
 * pointers lead there, and the capture has followed them. Go on from the record at @fp.
 */
static void add_captured(struct go_program *program, struct runtime_chain *chain,
			 const struct runtime_capture *capture, u64 fp)
{
	u32 at = 0;

	while (at < capture->nr && capture->frames[at].id != fp)
		at++;

	for (; at < capture->nr && chain->end != STACK_END__MAX_FRAMES; at++) {
		const struct go_site *site = go_program__site(program, capture->frames[at].at - 1);

		if (!site)
			return;

		add_frames(chain, site, capture->frames[at].at - 1);
		if (site->is_outermost) {
			chain->end = STACK_END__WHOLE;
			return;
		}
	}
}

static void go_rewrite(struct runtime_process *process, struct runtime_chain *chain,
		       const struct unwinder_stack *stack, const struct runtime_capture *capture)
{
	const struct go_site *site = NULL;

	chain->nr = 0;
	for (int i = 0; i < stack->nr; i++) {
		site = go_program__site(process->priv, stack->frames[i].ip);
		add_frames(chain, site, stack->frames[i].ip);
	}

	/* Other code may use that register for anything. */
	if (chain->end && capture && site)
		add_captured(process->priv, chain, capture, stack->last_fp);
}

static int go_poll(struct runtime_process *process, struct strbuf *output)
{
	return go_program__poll(process->priv, output);
}

const struct runtime runtime_go = {
	.name = "Go",
	.versions = "Go 1.18 to 1.26 on x86-64",
	.reads_memory = true,
	.attach = go_attach,
	.detach = go_detach,
	.rewrite = go_rewrite,
	.poll = go_poll,
};
