// SPDX-License-Identifier: GPL-2.0
/*
 * Make up a JVM with one thread. Each of its frames has to be found, with the right methods and
 * lines, even after the JVM has gone. If it is damaged, before or after it was first read, a walk
 * still reads only from the dump, and gives only frames that have names.
 */
#include "process.h"

/* For its list of the fields. */
#include "runtime/hotspot/vm.c"

/* Every type has the same layout, with a word for each field. */
#define OBJECT_SIZE	(HS_NR_FIELDS * sizeof(u64))
#define SEGMENT_SHIFT	8
#define SEGMENTS	4
#define STACK_SIZE	1024
#define NR_METHODS	2
#define NR_LINES	4
#define NR_SCOPES	4
#define MAX_FRAMES	8

enum { BYTECODE_REG = 13 };
enum { CALL_STUB, STUB, INTERPRETER, COMPILED, NR_BLOBS };

/* All blobs have this code, which makes two calls. Its offsets follow. */
static const char code[] =
	"\x55\x48\x83\xec\x10\xe8\0\0\0\0\xe8\0\0\0\0\x48\x83\xc4\x10\x5d\x49\x3b\xa7\0\0\0\0\xc3";
enum { BODY = 5, RETURN_1 = 10, RETURN_2 = 15, POP = 19, POLL, RET = 27, DEOPT, FRAME_WORDS = 4 };

static const char * const blob_names[] = { "StubRoutines", "stub", "Interpreter", "nmethod" };

static struct {
	u32 version;
	u64 statics, code[NR_BLOBS], stack, anchor, interrupted;
	struct method {
		u64 at, bytecode, address;
		int step, change;
	} methods[NR_METHODS];
	/* Each scope is inlined into the one before. A call is in the first @depths of them. */
	u64 scopes[NR_SCOPES];
	int depths[2];
	/* The outermost comes first. */
	struct frame {
		u64 pc, sp, fp, shown[NR_SCOPES];
		int nr_shown;
	} frames[MAX_FRAMES];
	int nr_frames;
} jvm;

static void set(u64 object, enum hotspot_field field, u64 value)
{
	put(object + field * sizeof(u64), value, sizeof(u64));
}

static u64 add_object(enum hotspot_field field, u64 value)
{
	set(used, field, value);
	return reserve(OBJECT_SIZE);
}

static u64 field_value(enum hotspot_field field)
{
	if (field == HS_BLOCK_SIZE || field == HS_PC_SIZE || field == HS_CONST_SIZE ||
	    field == HS_POOL_SIZE)
		return OBJECT_SIZE;
	if (field <= HS_HEAPS || field == HS_THREADS)
		return jvm.statics + field * sizeof(u64);

	return field == HS_HEAP_MEMORY || field == HS_THREAD_ANCHOR ? 0 : field * sizeof(u64);
}

static u64 add_table(bool of_types)
{
	size_t size = of_types ? sizeof(struct type_entry) : sizeof(struct struct_entry);
	u64 table = reserve((ARRAY_SIZE(wanted) + 1) * size), at = table;

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (of_types != !*wanted[i].name)
			continue;

		put(at, add_text(wanted[i].type), 8);
		put(at + 8, add_text(wanted[i].name), 8);
		put(at + offsetof(struct type_entry, size), field_value(wanted[i].field), 8);
		at += size;
	}
	return add(table, 8);
}

static void add_number(u32 value)
{
	u32 excluded = jvm.version >= 20, low = 192 - excluded;

	for (int i = 0; i < 4 && value >= low; i++, value = (value - low) >> 6)
		add(192 + (value - low) % 64, 1);
	add(value + excluded, 1);
}

static u64 add_symbol(const char *text)
{
	u64 symbol = add_object(HS_SYMBOL_LENGTH, strlen(text));

	memcpy(memory->bytes + symbol + field_value(HS_SYMBOL_BODY), text, strlen(text));
	return symbol;
}

/* The first line is 1000. Each later one is @step bytes and @change lines further on. */
static void add_method(struct input *in, struct method *method, u64 pool, int name)
{
	u64 constants = add_object(HS_CONST_POOL, pool);

	method->step = take_byte(in) + 1;
	method->change = (s8)take_byte(in);
	method->bytecode = reserve(NR_LINES * method->step);
	for (int i = 0; i < NR_LINES; i++) {
		int step = i ? method->step : 0, change = i ? method->change : 1000;
		bool is_small = step < 31 && change >= 0 && change < 8;

		add(is_small ? step << 3 | change : 0xff, 1);
		if (!is_small) {
			add_number(2 * step);
			add_number(change < 0 ? -2 * change - 1 : 2 * change);
		}
	}
	add(0, 1);

	set(constants, HS_CONST_NAME, name);
	set(constants, HS_CONST_CODE_SIZE, NR_LINES * method->step);
	set(constants, HS_CONST_FLAGS, 1);
	method->at = add_object(HS_METHOD_CONST, constants);
}

static void add_methods(struct input *in)
{
	u64 class = add_object(HS_CLASS_NAME, add_symbol(take_byte(in) & 1 ? "a/B" : "a/B+0x12"));
	u64 symbols[] = { 0, add_symbol("B.java"), add_symbol("f"), add_symbol("g") };
	u64 pool = add_object(HS_POOL_CLASS, class);

	set(pool, HS_POOL_FILE, 1);
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++)
		add(symbols[i], 8);
	for (int i = 0; i < NR_METHODS; i++) {
		add_method(in, &jvm.methods[i], pool, 2 + i);
		jvm.methods[i].address = runtime_names__address(&names, RUNTIME_JAVA,
								i ? "a.B.g" : "a.B.f", "B.java");
	}
}

/* Returns an index in the bytecode of @method. @shown gets the frame for it. */
static u32 take_index(struct input *in, const struct method *method, u64 *shown)
{
	u32 index = take_u16(in) % (NR_LINES * method->step);

	*shown = method->address + 1000 + (int)index / method->step * method->change;
	return index;
}

/* What makes @blob a compiled method. Versions differ in which of these are offsets. */
static void add_scopes(struct input *in, u64 blob)
{
	u64 metadata = used, pcs, scopes, offsets[NR_SCOPES + 1] = {};

	for (int i = 0; i < NR_METHODS; i++)
		add(jvm.methods[i].at, 8);
	pcs = add_object(HS_PC_OFFSET, RETURN_1);
	add_object(HS_PC_OFFSET, RETURN_2);
	scopes = reserve(1);
	for (int i = 0; i < NR_SCOPES; i++) {
		offsets[i + 1] = used - scopes;
		add_number(offsets[i]);
		add_number(i % NR_METHODS + 1);
		add_number(take_index(in, &jvm.methods[i % NR_METHODS], &jvm.scopes[i]) + 1);
	}
	for (int i = 0; i < 2; i++) {
		jvm.depths[i] = take_byte(in) % NR_SCOPES + 1;
		set(pcs + i * OBJECT_SIZE, HS_PC_SCOPE, offsets[jvm.depths[i]]);
	}

	set(blob, HS_NM_METHOD, jvm.methods[0].at);
	set(blob, HS_NM_ID, 1);
	set(blob, HS_NM_ORIGINAL_PC, 8);
	set(blob, HS_NM_PCS, pcs - blob);
	set(blob, HS_BLOB_FRAME_SIZE, FRAME_WORDS);
	set(blob, HS_BLOB_COMPLETE, BODY);
	if (jvm.version < 23) {
		set(blob, HS_NM_PCS_END, scopes - blob);
		set(blob, HS_NM_SCOPES, scopes);
		set(blob, HS_NM_DEOPT, jvm.code[COMPILED] + DEOPT);
	} else {
		set(blob, HS_NM_IMMUTABLE, blob);
		set(blob, HS_NM_SCOPES_OFFSET, scopes - blob);
		set(blob, HS_NM_DEOPT_OFFSET, OBJECT_SIZE + DEOPT);
	}
	if (jvm.version < 25)
		set(blob, HS_NM_METADATA, metadata - blob);
	else
		set(blob, HS_BLOB_MUTABLE, metadata);
}

static void add_heap(struct input *in)
{
	u64 start = used, heap, array, blob;

	for (int i = 0; i < NR_BLOBS; i++) {
		add_object(HS_BLOCK_USED, true);
		blob = add_object(HS_BLOB_SIZE, OBJECT_SIZE + sizeof(code));
		jvm.code[i] = add_bytes(code, sizeof(code));
		set(blob, HS_BLOB_NAME, add_text(blob_names[i]));
		if (jvm.version < 23)
			set(blob, HS_BLOB_CODE, jvm.code[i]);
		else
			set(blob, HS_BLOB_CODE_OFFSET, OBJECT_SIZE);
		used = start + ((i + 1) * SEGMENTS << SEGMENT_SHIFT);
	}

	heap = add_object(HS_SPACE_END, used);
	set(heap, HS_SPACE_START, start);
	set(heap, HS_HEAP_SHIFT, SEGMENT_SHIFT);
	set(heap + field_value(HS_HEAP_SEGMENTS), HS_SPACE_START, used);
	for (int i = 0; i < NR_BLOBS * SEGMENTS; i++)
		add(min(i % SEGMENTS, 2), 1);

	array = add_object(HS_ARRAY_DATA, add(heap, 8));
	set(array, HS_ARRAY_LENGTH, 1);
	set(jvm.statics, HS_HEAPS, array);
	set(jvm.statics, HS_CALL_STUB_RETURN, jvm.code[CALL_STUB] + RETURN_1);
	add_scopes(in, blob);
}

static void push(struct frame *frame, u64 value)
{
	frame->sp -= 8;
	put(frame->sp, value, 8);
}

/* @frame has the registers of its caller. */
static void call(struct input *in, struct frame *frame, int blob, bool is_interrupted)
{
	/* Where a compiled method may be interrupted, and the words of its frame there. */
	static const u8 places[][2] = {
		{ 0, 1 }, { 1, 2 }, { BODY, FRAME_WORDS }, { RETURN_1 + 1, FRAME_WORDS },
		{ POP, 2 }, { POLL, 1 }, { RET, 1 },
	};
	u8 kind = take_byte(in);
	const struct method *method = &jvm.methods[kind % NR_METHODS];
	u64 caller_sp = frame->sp;

	push(frame, frame->pc);
	push(frame, frame->fp);
	frame->pc = jvm.code[blob] + RETURN_1;
	frame->fp = blob == COMPILED ? frame->fp : frame->sp;
	frame->nr_shown = 1;

	if (blob == INTERPRETER) {
		push(frame, caller_sp);
		frame->sp -= 8;
		push(frame, method->at);
		frame->sp -= 4 * 8;
		push(frame, method->bytecode + take_index(in, method, frame->shown));
	} else if (blob != COMPILED) {
		*frame->shown = runtime_names__address(&names, RUNTIME_JAVA, blob_names[blob], "");
	} else if (is_interrupted) {
		frame->pc = jvm.code[blob] + places[kind % ARRAY_SIZE(places)][0];
		frame->sp = caller_sp - 8 * places[kind % ARRAY_SIZE(places)][1];
		frame->nr_shown = 0;
	} else {
		frame->pc = jvm.code[blob] + (kind & 1 ? RETURN_2 : RETURN_1);
		push(frame, frame->pc);
		frame->sp -= 8;
		frame->pc = kind & 2 ? jvm.code[blob] + DEOPT : frame->pc;
		frame->nr_shown = jvm.depths[kind & 1];
		for (int i = 0; i < frame->nr_shown; i++)
			frame->shown[i] = jvm.scopes[frame->nr_shown - 1 - i];
	}
}

/* The registers are in the memory too, so that they get their share of the damage. */
static u64 add_anchor(const struct frame *frame)
{
	u64 anchor = add_object(HS_ANCHOR_SP, frame->sp);

	set(anchor, HS_ANCHOR_PC, frame->pc);
	set(anchor, HS_ANCHOR_FP, frame->fp);
	return anchor;
}

static void add_thread(struct input *in)
{
	struct frame frame = {};
	u64 list;

	/* A poll reads the stack by pages, so any frame may lie across two. */
	used = round_up(used + STACK_SIZE, 4096) - STACK_SIZE + take_byte(in) % 32 * 8;
	jvm.stack = reserve(STACK_SIZE);
	jvm.nr_frames = 2 + take_byte(in) % (MAX_FRAMES - 1);
	frame.sp = used;
	for (int i = 0; i < jvm.nr_frames; i++) {
		call(in, &frame, i ? STUB + take_byte(in) % 3 : CALL_STUB, i == jvm.nr_frames - 1);
		jvm.frames[i] = frame;
	}

	jvm.interrupted = add_anchor(&frame);
	jvm.anchor = add_anchor(&jvm.frames[jvm.nr_frames - 2]);
	list = add_object(HS_THREADS_ARRAY, add(jvm.anchor, 8));
	set(list, HS_THREADS_LENGTH, 1);
	set(jvm.statics, HS_THREADS, list);
}

static void check_frame(const struct unwinder_cursor *cursor, const struct frame *frame)
{
	/* Between two calls, only the method that was compiled is certain. */
	if (!frame->nr_shown) {
		check(cursor->nr_frames);
		check((cursor->frames[cursor->nr_frames - 1] & ~RUNTIME_LINE_MASK) ==
		      jvm.methods[0].address);
		return;
	}
	check(cursor->nr_frames == frame->nr_shown);
	check(!memcmp(cursor->frames, frame->shown, frame->nr_shown * sizeof(u64)));
}

/* The dump lacks its last @cut bytes. The frames before those still have to be right. */
static void walk(bool is_caller, bool is_intact, size_t cut)
{
	const struct unwinder_arch *arch = &unwinder_x86_64;
	u64 anchor = is_caller ? jvm.anchor : jvm.interrupted;
	int left = jvm.nr_frames - is_caller;
	u64 start = jvm.frames[left - 1].sp, size = jvm.stack + STACK_SIZE - start;
	struct unwinder_regs regs = {};
	void *dump;

	size -= cut % size;
	dump = memcpy(malloc(size), memory->bytes + start, size);
	regs.value[arch->ip] = get(anchor + field_value(HS_ANCHOR_PC));
	regs.value[arch->sp] = get(anchor + field_value(HS_ANCHOR_SP));
	regs.value[arch->fp] = get(anchor + field_value(HS_ANCHOR_FP));
	regs.value[BYTECODE_REG] = get(start);

	for (;; is_caller = true) {
		struct unwinder_cursor cursor = { regs, is_caller, dump, start, size };

		if (!runtime_hotspot.step(&process, &cursor))
			break;

		check(cursor.nr_frames <= HOTSPOT_MAX_INLINED);
		for (int i = 0; i < cursor.nr_frames; i++)
			check(has_name(cursor.frames[i], RUNTIME_JAVA));
		if (!cursor.stepped || cursor.regs.value[arch->sp] <= regs.value[arch->sp])
			break;

		if (is_intact) {
			check(left);
			check_frame(&cursor, &jvm.frames[--left]);
		}
		regs = cursor.regs;

		/* A damaged frame may give any stack pointer, and go round in small steps. */
		if (regs.value[arch->sp] - start > size)
			break;
	}
	check(!is_intact || cut || !left);
	free(dump);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size }, harm = begin_process(&in);
	u8 kind = take_byte(&in), cut = kind & 8 ? take_byte(&in) : 0;
	bool has_tables = kind >= 0xf0;
	struct hotspot *vm;
	bool is_intact;

	jvm.version = FIRST_VERSION + take_byte(&in) % (LAST_VERSION - FIRST_VERSION + 1);
	jvm.statics = add_object(HS_VERSION, jvm.version);
	add_export("gHotSpotVMStructs", has_tables ? add_table(/*of_types=*/false) : 0);
	add_export("gHotSpotVMTypes", has_tables ? add_table(/*of_types=*/true) : 0);
	end_file();
	add_methods(&in);
	add_heap(&in);
	add_thread(&in);

	is_intact = kind & 1 || !harm.left;
	if (!is_intact)
		damage(&harm);
	if (attach(&runtime_hotspot, /*watch=*/NULL)) {
		check(!is_intact);
		goto out;
	}

	/* To read the tables takes longer than all the rest. */
	vm = process.priv;
	for (int field = 0; !has_tables && field < HS_NR_FIELDS; field++)
		vm->fields[field] = field_value(field);
	vm->version = has_tables ? 0 : jvm.version;

	check(!runtime_hotspot.poll(&process, /*output=*/NULL));
	check(process.next_poll > process.now);
	next_round(10 * NSEC_PER_SEC, /*is_alive=*/false);
	walk(/*is_caller=*/true, is_intact, cut);

	is_intact &= !harm.left;
	damage(&harm);
	next_round(kind & 6 ? 10 * NSEC_PER_SEC : 0, /*is_alive=*/true);
	walk(/*is_caller=*/false, is_intact, cut);
out:
	end_process(&runtime_hotspot);
	return 0;
}
