#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Programs whose stacks are known, for the tests of DWARF unwinding.

# shellcheck source=cases.sh
. "$(dirname "${BASH_SOURCE[0]}")/cases.sh"

# The cases share what has been compiled.
programs=$(mktemp -d /tmp/__perf_test.stacks.XXXXX)
trap 'rm -rf "$programs"' EXIT

cat >"$programs/source.c" <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* sys/prctl.h needs the kernel's headers, which may be missing for -m32. */
int prctl(int option, ...);
#define PR_SET_VMA 0x53564d41
#define PR_SET_VMA_ANON_NAME 0

#ifndef PAD
#define PAD 200
#endif

/* Each function has a frame of its own size, and makes no tail call. */
#define FUNCTION(name, size, ...)					\
	__attribute__((noinline, noclone)) void name(void)		\
	{								\
		char pad[size];						\
		asm volatile("" : : "r" (pad) : "memory");		\
		__VA_ARGS__;						\
		asm volatile("" : : "r" (pad) : "memory");		\
	}

/* In a guest, the timer can expire before the task has left the CPU. */
FUNCTION(inner, 72, {
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	do {
		usleep(10000);
		getrusage(RUSAGE_SELF, &after);
	} while (after.ru_nvcsw == before.ru_nvcsw);
})

#ifdef PLUGIN
FUNCTION(PLUGIN, PAD, inner())
#else
static void (*what)(void) = inner;
static char **args;
static int depth;

FUNCTION(middle, PAD, what())
FUNCTION(outer, 520, middle())
FUNCTION(descend, 100, if (depth--) descend(); else inner())
FUNCTION(deep, 8, depth = 299; descend())
FUNCTION(call_library, 40, for (int i = 0; i < 30000; i++) rand())

/* The second library gets the address of the first. */
FUNCTION(plugins, 8, {
	static int calls;
	void *library = dlopen(args[2 + calls % 2], RTLD_NOW);

	((void (*)(void))dlsym(library, calls++ % 2 ? "second" : "first"))();
	dlclose(library);
})

/* A child runs the rest while perf has its events disabled. */
static void order(const char *command)
{
	char ack[8];

	if (write(open(args[2], O_WRONLY), command, strlen(command)) < 0 ||
	    read(open(args[3], O_RDONLY), ack, sizeof(ack)) < 0)
		exit(1);
}

static void exec_while_disabled(void)
{
	order("disable\n");
	if (!fork())
		execl(args[4], args[4], "enable", args[2], args[3], NULL);
	exit(wait(NULL) < 0);
}

#ifdef __aarch64__
/* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
static const char with_frame_pointer[] =
	"\xfd\x7b\xbd\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc3\xa8\xc0\x03\x5f\xd6";
/* The same, with sub x29, sp, #64 */
static const char without[] =
	"\xfd\x7b\xbd\xa9\xfd\x03\x01\xd1\x00\x00\x3f\xd6\xfd\x7b\xc3\xa8\xc0\x03\x5f\xd6";
#define like_python with_frame_pointer
#else
/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const char with_frame_pointer[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
/* push %rbp; lea -64(%rsp),%rbp; call *%rdi; pop %rbp; ret */
static const char without[] = "\x55\x48\x8d\x6c\x24\xc0\xff\xd7\x5d\xc3";
/* sub $8,%rsp; call *%rdi; add $8,%rsp; ret */
static const char like_python[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3";
#endif
static void (*code)(void (*)(void)), (*outer_code)(void (*)(void));
static int sharing = MAP_PRIVATE;

static void generate(const char *bytes, size_t size)
{
	char path[64];
	FILE *map;

	code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, sharing | MAP_ANONYMOUS, -1, 0);
	memcpy(code, bytes, size);
	__builtin___clear_cache((char *)code, (char *)code + size);
	sprintf(path, "/tmp/perf-%d.map", getpid());
	map = fopen(path, outer_code ? "a" : "w");
	fprintf(map, "%lx %zx generated\n", (long)code, size);
	fclose(map);
	puts(path);
}

/* Once in private memory, and once in shared memory. */
static void generate_with_names(void)
{
	generate(with_frame_pointer, sizeof(with_frame_pointer));
	outer_code = code;
	sharing = MAP_SHARED;
	generate(with_frame_pointer, sizeof(with_frame_pointer));
	fflush(stdout);
	prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, outer_code, 1, "jit");
	prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, code, 1, "jit");
}

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>

/* The size of its frame depends on the length of a vector. */
FUNCTION(vectors, 8, {
	svint8_t vector = svdup_s8(1);

	asm volatile("" : : "r" (&vector) : "memory");
	inner();
})

FUNCTION(vector_leaf, 8, {
	svint8_t vector = svdup_s8(1);

	for (int i = 0; i < 100000000; i++)
		asm volatile("" : : "r" (&vector) : "memory");
})
#endif

/* While it sleeps, the code that has called it is data. */
FUNCTION(hide_caller, 8, {
	mprotect(code, 1, PROT_READ);
	inner();
	mprotect(code, 1, PROT_READ | PROT_EXEC);
})

FUNCTION(call_hidden, 8, code(hide_caller))
FUNCTION(call_generated, 8, code(inner))
FUNCTION(call_named, 8, outer_code(call_generated))
FUNCTION(_PyEval_EvalFrameDefault, 8, inner())
FUNCTION(call_python, 8, code(_PyEval_EvalFrameDefault))

/* The child is slow to come to its exec, so the parent waits in clone3(). */
FUNCTION(spawn, 8, {
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 200; i++)
		posix_spawn_file_actions_addopen(&actions, 3, "/dev/null", O_RDONLY, 0);
	posix_spawn(&pid, "/bin/true", &actions, NULL, args, environ);
	wait(NULL);
})

FUNCTION(handler, 8, inner())
FUNCTION(interrupted, 8, raise(SIGUSR1))

static void handle(int flags)
{
	struct sigaction action = { .sa_handler = (void *)handler, .sa_flags = flags };
	stack_t stack = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
}

/* Its stack is at the bottom of a large heap. */
static void (*coroutine_body)(void);
FUNCTION(coroutine, 8, coroutine_body())
FUNCTION(run_coroutine, 8, {
	static char heap[1 << 20];
	ucontext_t caller, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = heap, .ss_size = 1 << 16 };
	context.uc_link = &caller;
	makecontext(&context, coroutine, 0);
	swapcontext(&caller, &context);
})

static void exec_from_memory(void)
{
	int fd = memfd_create("/../../program", 0);

	sendfile(fd, open(args[0], O_RDONLY), NULL, 1 << 30);
	args[1] = "forever";
	fexecve(fd, args, environ);
}

static int is(const char *mode)
{
	return args[1] && !strcmp(args[1], mode);
}

int main(int argc, char **argv)
{
	args = argv;
	if (is("deep"))
		what = deep;
#ifdef __ARM_FEATURE_SVE
	if (is("vectors"))
		what = vectors;
	if (is("leaf"))
		what = vector_leaf;
#endif
	if (is("library"))
		what = call_library;
	if (is("plugins"))
		what = plugins;
	if (is("disable"))
		exec_while_disabled();
	if (is("enable"))
		order("enable\n");
	if (is("generated") || is("hidden"))
		generate(with_frame_pointer, sizeof(with_frame_pointer));
	if (is("generated-badly"))
		generate(without, sizeof(without));
	if (is("python"))
		generate(like_python, sizeof(like_python));
	if (is("new-python"))
		generate(with_frame_pointer, sizeof(with_frame_pointer));
	if (code)
		what = strstr(args[1], "python") ? call_python : call_generated;
	if (is("named")) {
		generate_with_names();
		what = call_named;
		args[1] = "forever";
	}
	if (is("hidden"))
		what = call_hidden;
	if (is("pause"))
		what = (void *)pause;
	if (is("spawn"))
		what = spawn;
	if (is("signal") || is("signal-stack")) {
		handle(is("signal") ? 0 : SA_ONSTACK);
		what = interrupted;
	}
	if (is("coroutine") || is("deep-coroutine")) {
		coroutine_body = is("coroutine") ? inner : deep;
		what = run_coroutine;
	}
	if (is("memfd"))
		exec_from_memory();

	for (int i = 0; i < 10 || is("forever"); i++)
		outer();
	return 0;
}
#endif
END

before_case() {
	need_dwarf
	need cc
	[[ $(uname -m) == @(x86_64|aarch64) ]] || skip "needs x86-64 or arm64"
	# For a build-id cache of its own.
	export HOME=$dir
}

need_x86() {
	[ "$(uname -m)" = x86_64 ] || skip "needs x86-64"
}

# compile NAME [FLAG...]: make $programs/NAME, without frame pointers
compile() {
	[ -e "$programs/$1" ] ||
		cc -O1 -fomit-frame-pointer -Wl,--build-id "${@:2}" -o "$programs/$1" \
			"$programs/source.c" || skip "cannot compile with ${*:2}"
}

compile_with_lld() {
	local lld

	lld=$(compgen -c ld.lld | sort | head -n 1 || true)
	[ -n "$lld" ] || skip "needs lld"
	mkdir -p "$programs/linker"
	ln -sf "$(command -v "$lld")" "$programs/linker/ld"
	compile lld -B "$programs/linker"
}

compile_plugins() {
	compile plain
	compile first.so -shared -fPIC -DPLUGIN=first
	compile second.so -shared -fPIC -DPLUGIN=second -DPAD=1000
}

read_stacks() {
	stacks "$@" >"$dir/stacks"
}

# expect_stacks KIND PATTERN LEAST: at least LEAST stacks match KIND, and all of them match PATTERN
expect_stacks() {
	expect_at_least "stacks with $1" "$(grep -cE "$1" "$dir/stacks" || true)" "$3"
	! grep -E "$1" "$dir/stacks" | grep -vE "$2" | sed -n 1p || fail "that stack lacks $2"
}

# expect_sleeps FRAMES: each of the ten sleeps goes through these to the program's start
expect_sleeps() {
	expect_stacks nanosleep ";inner;${1}middle;outer;main;.*_start;\$" 10
}
