// SPDX-License-Identifier: GPL-2.0
/* CPython: tell the recorder its layout, and put the captured frames into callchains. */
#include <errno.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "runtime/runtime.h"
#include "unwinder/image.h"
#include "unwinder/object.h"
#include "unwinder/walk.h"
#include "util/dso.h"
#include "util/map.h"

#define FIRST_VERSION	9

/* Words of _Py_DebugOffsets, with which _PyRuntime begins since 3.13. */
enum {
	DEBUG_FREE_THREADED = 2, DEBUG_INTERPRETERS = 5, DEBUG_NEXT = 8, DEBUG_THREADS, DEBUG_WORDS
};

#define BEFORE_311 \
	.interpreters = 32, .first_thread = 8, .thread_id = 176, .frame = 24, .caller = 24, \
	.code = 32, .frame_size = 112, .first_line = 40, .file = 104, .name = 112, .lines = 120

#define SINCE_311 \
	.instruction = 56, .frame_size = 80, .file = 112, .name = 128, .lines = 136

#define SINCE_313 \
	SINCE_311, .thread_id = 152, .frame = 72, .caller = 8, .first_line = 68

/* For 64-bit machines. These do not change within a minor version. */
static const struct python_layout layouts[] = {
	{ BEFORE_311, .instruction = 104 },
	{ BEFORE_311, .instruction = 96 },
	{
		SINCE_311, .interpreters = 40, .first_thread = 16, .thread_id = 152, .frame = 56,
		.has_cframe = true, .cframe = 8, .caller = 48, .code = 32, .owner = 69,
		.first_line = 72, .bytecode = 184,
	}, {
		SINCE_311, .interpreters = 40, .first_thread = 72, .thread_id = 136, .frame = 56,
		.has_cframe = true, .caller = 8, .owner = 70, .first_line = 68, .bytecode = 192,
	},
	{ SINCE_313, .owner = 70, .bytecode = 200 },
	{ SINCE_313, .owner = 74, .bytecode = 208 },
};

static bool exports(const struct unwinder_image *image, const char *name)
{
	GElf_Sym sym;

	return unwinder_image__find_export(image, name, &sym);
}

/* Before 3.11 there is no variable for it, so look for a function that came with each. */
static u32 minor_version(const struct unwinder_image *image)
{
	const u8 *version;
	GElf_Sym sym;
	size_t size;

	if (!unwinder_image__find_export(image, "Py_Version", &sym))
		return exports(image, "Py_NewRef") ? 10 : exports(image, "PyCMethod_New") ? 9 : 0;

	version = unwinder_image__bytes(image, sym.st_value, &size);
	return size >= sizeof(u32) && version[3] == 3 ? version[2] : 0;
}

static bool read_debug_offsets(struct python_layout *layout, const struct unwinder_image *image,
			       u64 runtime)
{
	size_t size;
	const __le64 *words = (const void *)unwinder_image__bytes(image, runtime, &size);

	if (size < DEBUG_WORDS * sizeof(*words) || memcmp(words, "xdebugpy", sizeof(*words)) ||
	    get_unaligned_le64(&words[DEBUG_FREE_THREADED]))
		return false;

	layout->interpreters = get_unaligned_le64(&words[DEBUG_INTERPRETERS]);
	layout->next_interpreter = get_unaligned_le64(&words[DEBUG_NEXT]);
	layout->first_thread = get_unaligned_le64(&words[DEBUG_THREADS]);
	return true;
}

static int python_attach(struct runtime_process *process, struct unwinder_object *object,
			 struct runtime_watch *watch)
{
	const struct unwinder_image *image = unwinder_object__image(object);
	struct python_layout *layout = &watch->python;
	GElf_Sym runtime, code_type;
	u32 version;

	/* A program that links to libpython may have a copy of a variable, but not of this. */
	if (!unwinder_image__find_export(image, "_PyRuntime", &runtime) ||
	    !exports(image, "_PyEval_EvalFrameDefault"))
		return -ENOENT;

	/* With Py_TRACE_REFS, each object has two more words. */
	version = minor_version(image);
	if (version - FIRST_VERSION >= ARRAY_SIZE(layouts) ||
	    gelf_getclass(image->elf) != ELFCLASS64 ||
	    !unwinder_image__find_export(image, "PyCode_Type", &code_type) ||
	    (version < 13 && exports(image, "_Py_ForgetReference")))
		return -ENOTSUP;

	*layout = layouts[version - FIRST_VERSION];
	if (version >= 13 && !read_debug_offsets(layout, image, runtime.st_value))
		return -ENOTSUP;

	watch->kind = RUNTIME_WATCH_PYTHON;
	layout->interpreters += process->bias + runtime.st_value;
	layout->code_type = process->bias + code_type.st_value;
	layout->next_thread = 8;
	layout->ascii = version < 12 ? 48 : 40;
	layout->unicode = version < 12 ? 72 : 56;
	layout->minor_version = version;
	return 0;
}

/* The index of the innermost frame of the bytecode evaluator, or the number of frames. */
static int find_evaluator(struct runtime_process *process, const struct unwinder_stack *stack)
{
	struct unwinder_object *object = dso__unwinder_object(process->dso);
	int i = 0;

	for (; object && i < stack->nr; i++) {
		struct map *map = stack->frames[i].map;

		if (map && RC_CHK_EQUAL(map__dso(map), process->dso) &&
		    unwinder_object__is_python_evaluator(object,
							 map__dso_map_ip(map, stack->frames[i].ip)))
			return i;
	}
	return stack->nr;
}

/*
 * The Python frames take the place of all that is outward of the innermost evaluator. The native
 * frames there are nearly all the interpreter's own, and need not have been in the dump.
 */
static void python_rewrite(struct runtime_process *process, struct runtime_chain *chain,
			   const struct unwinder_stack *stack,
			   const struct runtime_capture *capture)
{
	int evaluator = find_evaluator(process, stack);

	if (!capture || !capture->nr) {
		if (evaluator < stack->nr && (!capture || capture->is_cut))
			chain->end = STACK_END__RUNTIME;
		return;
	}

	chain->nr = min(evaluator + 1, stack->nr);
	chain->end = capture->is_cut ? STACK_END__RUNTIME : STACK_END__WHOLE;
	for (u32 i = 0; i < capture->nr; i++) {
		if (capture->frames[i].id)
			runtime_chain__add(chain, capture->frames[i].id);
	}
}

const struct runtime runtime_python = {
	.name = "Python",
	.versions = "CPython 3.9 to 3.14, 64-bit and with the GIL",
	.needs_watcher = true,
	.attach = python_attach,
	.rewrite = python_rewrite,
};
