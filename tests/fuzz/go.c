// SPDX-License-Identifier: GPL-2.0
/*
 * Make up a Go program with some goroutines. A poll has to count those that wait, with the right
 * frames and flags. If the file or the memory is damaged, the records still have to be valid.
 */
#include "process.h"

#include "runtime/go/go.h"
#include "strbuf.h"

/* Each line of a function has three nops and a call. Only the call can be inlined. */
#define NR_LINES	5
#define LINE_SIZE	8
#define NOPS		3
#define FUNCTION_SIZE	(NR_LINES * LINE_SIZE)

#define WRAPPER_ID	21
#define PER_POLL	64
#define NR_STACKS	2
#define MAX_DEPTH	80
#define MAX_FRAMES	128

enum { GOEXIT, MCALL, FOR_EACH, DEFER, RECEIVE, LOCK_SLOW, UNLOCK, MAIN, WORK, NR_FUNCTIONS };

static const char * const function_names[] = {
	"runtime.goexit", "runtime.mcall", "runtime.forEachG", "runtime.deferreturn",
	"runtime.chanrecv1", "sync.(*Mutex).lockSlow", "sync.(*Mutex).Unlock", "main.main",
	"main.work[go.shape.int]", "sync.(*Mutex).Lock",
};

static struct {
	u32 version;
	u64 list, text;
	/* The bytes below a return address, and the function that each line calls. */
	int frame_size;
	u8 calls[NR_FUNCTIONS][NR_LINES];
	struct goroutine {
		u64 at, flags, pcs[MAX_DEPTH], frames[2 * MAX_DEPTH];
		int depth, nr_frames;
		bool waits;
	} goroutines[NR_STACKS];
} go;

static u64 line_at(int function, int line)
{
	return go.text + function * FUNCTION_SIZE + line * LINE_SIZE;
}

static void add_code(struct input *in)
{
	go.text = reserve(NR_FUNCTIONS * FUNCTION_SIZE);
	memset(memory->bytes + go.text, 0x90, used - go.text);

	for (int function = MAIN; function < NR_FUNCTIONS; function++) {
		for (int line = 0; line < NR_LINES; line++) {
			u8 callee = RECEIVE + take_byte(in) % 4;
			u64 end = line_at(function, line + 1);

			go.calls[function][line] = callee;
			memory->bytes[end - 5] = 0xe8;
			put(end - 4, line_at(callee, 0) - end, 4);
		}
	}

	/* The loads of the list's pointer and length. */
	for (int i = 0; i < 2; i++) {
		u64 end = line_at(FOR_EACH, 0) + 7 * (i + 1);

		put(end - 7, 0x0d8b48, 3);
		put(end - 4, go.list + 8 * i - end, 4);
	}
}

static void add_varint(u32 value)
{
	for (; value >= 0x80; value >>= 7)
		add(value | 0x80, 1);
	add(value, 1);
}

/* A value changes by @change, and then holds for @length bytes of code. */
static void add_run(int change, int length)
{
	add_varint(change < 0 ? -2 * change - 1 : 2 * change);
	add_varint(length);
}

static u64 add_constant(int value)
{
	u64 table = used;

	add_run(value + 1, FUNCTION_SIZE);
	reserve(1);
	return table;
}

/* A call of lockSlow() is in an inlined Lock(). Its index in the tree is its line. */
static u64 add_inline_indexes(int function)
{
	u64 table = used;
	int last = -1, done = 0;

	for (int line = 0; line < NR_LINES; line++) {
		if (go.calls[function][line] != LOCK_SLOW)
			continue;

		add_run(-1 - last, line * LINE_SIZE + NOPS - done);
		add_run(line + 1, LINE_SIZE - NOPS);
		last = line;
		done = (line + 1) * LINE_SIZE;
	}
	reserve(2);
	return table;
}

static u64 add_inline_tree(u32 name)
{
	u64 tree = used;

	for (int line = 0; line < NR_LINES; line++) {
		reserve(go.version < 20 ? 12 : 4);
		add(name, 4);
		add(line * LINE_SIZE, 4);
		reserve(go.version < 20 ? 0 : 4);
	}
	return tree;
}

/* All offsets are from the header, but for those of the functions. They come last, to be cut. */
static void add_table(void)
{
	u64 module = reserve(41 * 8), head = reserve(9 * 8), name[ARRAY_SIZE(function_names)];
	u64 unit, sizes, files, lines, tree, indexes[NR_FUNCTIONS], list;

	for (size_t i = 0; i < ARRAY_SIZE(name); i++)
		name[i] = add_text(function_names[i]) - head;
	unit = add(add_text("main.go") - head, 4);
	tree = add_inline_tree(name[NR_FUNCTIONS]);
	sizes = add_constant(go.frame_size);
	files = add_constant(0);
	lines = used;
	for (int line = 0; line < NR_LINES; line++)
		add_run(line ? 1 : 2, LINE_SIZE);
	reserve(1);
	for (int i = 0; i < NR_FUNCTIONS; i++)
		indexes[i] = add_inline_indexes(i);

	list = reserve(NR_FUNCTIONS * 8 + 4);
	put(list + NR_FUNCTIONS * 8, NR_FUNCTIONS * FUNCTION_SIZE, 4);
	for (int i = 0; i < NR_FUNCTIONS; i++) {
		put(list + 8 * i, i * FUNCTION_SIZE, 4);
		put(list + 8 * i + 4, reserve(4) - list, 4);
		add(name[i], 4);
		reserve(8);
		add(sizes - head, 4);
		add(files - head, 4);
		add(lines - head, 4);
		add(/*tables=*/3, 4);
		add(/*unit=*/0, 4);
		reserve(go.version < 20 ? 0 : 4);
		add(i == DEFER ? WRAPPER_ID : 0, 1);
		add(i == GOEXIT ? 1 : i == MCALL ? 2 : 0, 2);
		add(/*data=*/4, 1);
		reserve(8);
		add(indexes[i] - head, 4);
		reserve(12);
		add(tree - head, 4);
	}

	put(head, 0x08010000fffffff0 + (go.version >= 20), 8);
	put(head + 1 * 8, NR_FUNCTIONS, 8);
	for (int i = 4; i < 8; i++)
		put(head + i * 8, i == 5 ? unit - head : 0, 8);
	put(head + 8 * 8, list - head, 8);
	put(module, head, 8);
	put(module + 8, head, 8);
	put(module + 22 * 8, go.text, 8);
	put(module + (go.version < 20 ? 38 : 40) * 8, head, 8);
	add_section(".noptrdata", SHT_PROGBITS, module);
	add_section(".gopclntab", SHT_PROGBITS, head);
}

static void expect_frame(struct goroutine *g, const char *name, int line)
{
	g->frames[g->nr_frames++] = runtime_names__address(&names, RUNTIME_GO, name, "main.go") +
				    line + 1;
}

static void expect_call(struct goroutine *g, int function, int line)
{
	bool holds_lock = false;

	if (go.calls[function][line] == LOCK_SLOW)
		expect_frame(g, function_names[NR_FUNCTIONS], line);
	if (function != DEFER)
		expect_frame(g, function == WORK ? "main.work[...]" : function_names[function],
			     line);

	for (int i = 0; i < line; i++) {
		u8 callee = go.calls[function][i];

		holds_lock = callee == LOCK_SLOW || (holds_lock && callee != UNLOCK);
		g->flags |= callee == RECEIVE ? GOROUTINE_HAS_RECEIVED : 0;
	}
	g->flags |= holds_lock ? GOROUTINE_HOLDS_LOCK : 0;
}

static void add_goroutine(struct input *in, struct goroutine *g)
{
	u8 kind = take_byte(in), status = kind & 1 ? 2 : 3 + kind / 2 % 2;

	*g = (struct goroutine){ .at = reserve(20 * 8), .waits = status != 2 };
	g->depth = kind < 0xfc ? 1 + kind / 4 % 4 : MAX_DEPTH;
	put(g->at + 7 * 8, used, 8);
	put(g->at + (go.version == 23 || go.version == 24 ? 152 : 144), status, 4);

	for (int i = 0; i < g->depth; i++) {
		u8 byte = take_byte(in), line = byte / 8 % NR_LINES;
		int function = i == g->depth - 1 ? GOEXIT : WORK - byte % 8 % (WORK - FOR_EACH);

		g->pcs[i] = line_at(function, line + 1);
		put(i ? reserve(8) : g->at + 8 * 8, g->pcs[i], 8);
		reserve(go.frame_size);
		expect_call(g, function, line);
	}
	put(g->at + 8, used, 8);
}

static bool has_frames(const struct goroutine *g, const __u64 *frames, int nr)
{
	return nr == min(g->nr_frames, MAX_FRAMES) && !memcmp(frames, g->frames, nr * sizeof(u64));
}

/* Returns the sum of the counts. */
static u64 check_poll(bool is_intact)
{
	struct strbuf output = STRBUF_INIT;
	union perf_event *event;
	u64 count = 0;

	next_round(NSEC_PER_SEC, /*is_alive=*/true);
	check(!runtime_go.poll(&process, &output) && process.next_poll > process.now);

	for (size_t at = 0; at < output.len; at += event->header.size) {
		const struct perf_record_event_update_goroutines *raw;
		struct go_function function;
		bool is_known = false;
		int nr, flags;

		event = (void *)output.buf + at;
		raw = &event->event_update.goroutines;
		flags = raw->flags & ~GOROUTINE_MAIN;
		nr = goroutines__nr_frames(event);
		check(nr > 0 && nr <= MAX_FRAMES && at + event->header.size <= output.len);
		check(raw->count && raw->count <= UINT32_MAX && raw->period <= raw->time);
		/* A function without a name keeps its address in the program. */
		for (int i = 0; i < nr; i++)
			check(has_name(raw->frames[i], RUNTIME_GO) ||
			      go_table__find(&go_table, raw->frames[i], &function));

		for (struct goroutine *g = go.goroutines; g < go.goroutines + NR_STACKS; g++)
			is_known |= g->waits && has_frames(g, raw->frames, nr) &&
				    (nr == MAX_FRAMES || flags == g->flags);
		check(is_known || !is_intact);
		count += raw->count;
	}
	strbuf_release(&output);
	return count;
}

/* A sample whose dump has only the first frame of @g, and whose capture has the rest. */
static void check_sample(const struct goroutine *g, bool is_intact)
{
	static struct runtime_capture capture;
	struct unwinder_frame first = { g->pcs[0] - 1 };
	struct unwinder_stack stack = { .frames = &first, .nr = 1, .last_fp = 1 };
	__u64 ips[MAX_FRAMES];
	struct runtime_chain chain = { ips, 1, MAX_FRAMES, STACK_END__OTHER_STACK };

	capture.nr = g->depth;
	for (int i = 0; i < g->depth; i++)
		capture.frames[i] = (struct runtime_captured_frame){ i, g->pcs[i] };

	runtime_go.rewrite(&process, &chain, &stack, &capture);
	check(chain.nr >= 1 && chain.nr <= MAX_FRAMES);

	/* A wrapper is shown only as the first frame, and then by its address. */
	if (is_intact && g->depth > 1 && ips[0] != first.ip) {
		check(has_frames(g, ips, chain.nr));
		check(chain.end == STACK_END__WHOLE || chain.nr == MAX_FRAMES);
	}
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size }, harm = begin_process(&in);
	u8 kind = take_byte(&in);
	u64 nr = kind < 0xfe ? 1 + kind % 4 : PER_POLL + 2, parts = DIV_ROUND_UP(nr, PER_POLL);
	bool is_intact = !harm.left;
	struct runtime_watch watch;
	u64 waiting = 0, count = 0;
	char info[64] = "";

	go.version = 18 + take_byte(&in) % 9;
	go.frame_size = take_byte(&in) % 24 * 8;
	scnprintf(info + 33, 16, "go1.%u.1", go.version);
	add_section(".go.buildinfo", SHT_PROGBITS, add_bytes(info, sizeof(info)));
	go.list = reserve(16);
	add_code(&in);
	add_table();
	end_file();

	for (int i = 0; i < NR_STACKS; i++)
		add_goroutine(&in, &go.goroutines[i]);
	put(go.list, used, 8);
	put(go.list + 8, nr, 8);
	for (u64 i = 0; i < nr; i++) {
		add(go.goroutines[i % NR_STACKS].at, 8);
		waiting += go.goroutines[i % NR_STACKS].waits;
	}

	damage(&harm);
	if (attach(&runtime_go, &watch)) {
		check(!is_intact);
	} else {
		/* Each poll reads a part of the list, which stands for all of it. */
		for (u64 i = 0; i < parts; i++)
			count += check_poll(is_intact);
		check(!is_intact || count == waiting * parts);
		check_sample(&go.goroutines[0], is_intact);
	}
	end_process(&runtime_go);
	return 0;
}
