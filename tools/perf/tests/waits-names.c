// SPDX-License-Identifier: GPL-2.0
/* How perf waits reads the names of functions, files and commands. */
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "debug.h"
#include "tests.h"
#include "utf8.h"
#include "waits/names.h"
#include "waits/shorten.h"

#define DIR "/home/someone/a/long/way/down/"

static int test__commands(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const lines[][2] = {
		{ "/usr/bin/gcc -c src/big.c", "gcc -c src/big.c" },
		{ "postgres: app shop 10.0.0.7(4711) UPDATE waiting",
		  "postgres: app shop UPDATE waiting" },
		{ "ar rcs " DIR "lib.a " DIR "big.o", "ar rcs lib.a big.o" },
		{ "/lib/cc1 -I " DIR " -D NAME -D V=1.0 -MD " DIR ".big.o.d -MT big.o big.c",
		  "cc1 big.c ..." },
		{ "/lib/cc1 -quiet -I" DIR " big.c -dumpbase big.c -O2 -o /tmp/ccLoJmeP.s",
		  "cc1 big.c ..." },
		{ "gcc -Wp,-MD," DIR ".big.o.d -O2 -c -o " DIR "big.o big.c",
		  "gcc -o big.o big.c ..." },
		{ "cc first_object.o second_object.o third_object.o fourth.o -o " DIR "server",
		  "cc first_object.o second_object.o -o server ..." },
		{ "/bin/sh -c rm -f " DIR "a.o && gcc -I" DIR " -I" DIR " a.c",
		  "sh -c rm a.o && gcc a.c ..." },
		{ "sh -c grep --exclude-dir=" DIR " todo -r | wc -l >/tmp/count",
		  "sh -c grep todo | wc >/tmp/count ..." },
		{ "sh -c cd " DIR "a; ls " DIR "b >/tmp/list", "sh -c cd a; ls b >/tmp/list" },
		{ "sh -c set -e; gcc -I" DIR " -I" DIR " a.c -c && ls",
		  "sh -c set ; gcc a.c && ls ..." },
		{ "/opt/R&D" DIR "server " DIR "a.conf", "server " DIR "a.conf" },
		{ "make -f " DIR "Makefile.build O=" DIR " obj=lib",
		  "make Makefile.build obj=lib ..." },
		{ "python3 -u " DIR "train.py --data=" DIR "set --epochs 10",
		  "python3 train.py ..." },
		{ "java -Xmx1g -cp " DIR "a.jar:" DIR "b.jar com.x.Main", "java com.x.Main ..." },
		{ "java -Dlog=" DIR "a -Dconf=" DIR "b -server Main 80", "java Main 80 ..." },
		{ "java -ea org.example.warehouse.inventory.service.internal.Main",
		  "java warehouse.inventory.service.internal.Main ..." },
		{ "java -Dlog=" DIR "a -Xmx1g -Xms1g -jar " DIR "app.jar", "java app.jar ..." },
		{ "dd if=" DIR "a of=" DIR "b bs=1M", "dd if=a of=b bs=1M ..." },
		{ "sudo dd if=/dev/zero of=" DIR "b bs=1M", "sudo dd if=/dev/zero of=b bs=1M ..." },
		{ "sh -c -- backup --from=" DIR " --to=" DIR, "sh -c backup ..." },
		{ "bash -eo pipefail -xc sort --temporary-directory=" DIR " | uniq",
		  "bash -c sort | uniq ..." },
		{ "sh -c OPTIONS=one,two,three,four,five,six,seven,eight,nine deploy",
		  "sh -c deploy ..." },
		{ "the_name_of_this_program_is_so_long_that_nothing_else_has_room -o a",
		  "the_name_of_this_program_is_so_long_that_nothing_el ..." },
		{ "", "" },
	};
	char buf[WAITS_LABEL_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		pr_debug("%s\n", waits_command__shorten(lines[i][0], buf));
		TEST_ASSERT_VAL(lines[i][1], !strcmp(buf, lines[i][1]));
	}
	return TEST_OK;
}

static int test__typed_names(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const same[] = {
		"serve", "serve.cold", "serve.isra.0", "serve.12", "serve@@V1", "serve(int)",
		"serve<int>(int)", "db::Server::serve(int)", "db::Pool<db::Job>::serve()",
		"main.serve", "main.(*Server).serve", "py::serve:/app/a.py",
		"py::Server.serve:/app/a.py",
	};
	static const char * const other[] = {
		"serve_all", "observe", "serve.Start", "serve::start()", "call(db::serve)",
		"call<db::serve>()", "py::run:/app/a.serve", "run@@V.serve",
	};

	for (size_t i = 0; i < ARRAY_SIZE(same); i++)
		TEST_ASSERT_VAL(same[i], waits_name__is(same[i], "serve"));
	for (size_t i = 0; i < ARRAY_SIZE(other); i++)
		TEST_ASSERT_VAL(other[i], !waits_name__is(other[i], "serve"));
	TEST_ASSERT_VAL("with its class",
			waits_name__is("db::Server::serve(int)", "Server::serve"));
	return TEST_OK;
}

#define LONG	"a_name_that_takes_up_much_of_a_line"

/* Each symbol, and how it is shown. */
static const char * const shown[][2] = {
	{ "__GI___libc_read", "__libc_read" },
	{ "serve.part.0.cold", "serve" },
	{ "serve@@V1", "serve" },
	{ "[libz.so.1]", "[libz.so.1]" },
	{ "(no stack)", "(no stack)" },
	{ "app::Server::fetch[abi:cxx11](int) const [clone .cold]", "app::Server::fetch" },
	{ "std::pair<int, int> app::Pool<std::set<int> >::take<(1>2)>(int)",
	  "app::Pool<>::take<>" },
	{ "decltype ({parm#1}()) app::call<F>(F)", "app::call<>" },
	{ "void (anonymous namespace)::hidden<int>", "hidden<>" },
	{ "app::Job::operator()", "app::Job::operator()" },
	{ "bool app::operator< <int>(A, A)", "app::operator<<>" },
	{ "app::Job::operator->() const", "app::Job::operator->" },
	{ "operator new[](unsigned long)", "operator new[]" },
	{ "run(int) const::{lambda(int)#1}::operator()(int)", "run::{lambda#1}::operator()" },
	{ "app::main::{{closure}}::h0123456789abcdef", "app::main::{{closure}}" },
	{ "<app::Job<fn() -> u8> as core::fmt::Display>::fmt", "app::Job<>::fmt" },
	{ "main.(*Server).coldStart", "main.(*Server).coldStart" },
	{ "__solver_MOD_step", "solver::step" },
	{ "outer::" LONG "::" LONG "::get", LONG "::get" },
	{ "app::" LONG LONG, LONG LONG },
	{ "py::Server.serve:/long/path/a.py", "Server.serve (a.py)" },
	{ "py::<module>:/a.py", "<module> (a.py)" },
	{ "int[] com.x.Main.work(java.util.List, int)", "com.x.Main.work" },
	{ "void com.x.Main.<init>()", "com.x.Main.<init>" },
	{ "Lcom/x/Main;::work", "com.x.Main.work" },
	{ "I2C/C2I adapters", "I2C/C2I adapters" },
	{ "JS:*work /srv/my app/a.js:3:14", "work (a.js:3)" },
	{ "LazyCompile:~ file:///srv/a.mjs:7", "(anonymous) (a.mjs:7)" },
	{ "JS:^readSync node:fs:722:18", "readSync (node:fs:722)" },
	{ "Function::call", "Function::call" },
};

static int test__shown(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	char buf[WAITS_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		pr_debug("%s\n", waits_name__shorten(shown[i][0], buf));
		TEST_ASSERT_VAL(shown[i][1], !strcmp(buf, shown[i][1]));
	}
	return TEST_OK;
}

static int test__endless(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const starts[] = { "", "a", "ab", "py::f:/", "py::f:/a", "JS:~", "[" };
	char name[9000], buf[WAITS_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		size_t len = strlcpy(name, starts[i], sizeof(name));

		while (len + 4 < sizeof(name))
			len += strlcpy(name + len, "\xe2\x82\xac", 4);

		TEST_ASSERT_VAL("the cut is marked", strstr(waits_name__shorten(name, buf), "..."));
		for (const char *at = buf; *at; at += utf8_char_length(at))
			TEST_ASSERT_VAL("whole characters", utf8_char_length(at));
	}
	return TEST_OK;
}

static int test__typed_scopes(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const same[][2] = {
		{ "app::Server::fetch[abi:cxx11]", "fetch" },
		{ "app::Server::fetch[abi:cxx11]", "Server::fetch" },
		{ "int app::convert<int>", "app::convert" },
		{ "app::Pool<int>::take", "Pool::take" },
		{ "app::Pool<int>::take", "Pool<int>::take()" },
		{ "app::(anonymous namespace)::hidden", "app::hidden" },
		{ "app::Job::operator()", "operator()" },
		{ "net/http.(*conn).serve", "http.(*conn).serve" },
		{ "void com.x.Main.work(int)", "Main.work" },
		{ "py::<module>:/a.py", "<module>" },
		{ "py::Server.serve:/a.py", "serve (a.py)" },
		{ "JS:*work /a.js:3:14", "work" },
	};
	static const char * const other[][2] = {
		{ "app::Server::fetch", "Client::fetch" },
		{ "app::WebServer::fetch", "Server::fetch" },
		{ "app::Result app::convert<int>", "Result" },
		{ "app::Server::~Server", "Server" },
		{ "py::serve:/a.py", "serve (b.py)" },
		{ "[libz.so]", "so]" },
		{ "serve", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(same); i++)
		TEST_ASSERT_VAL(same[i][1], waits_name__is(same[i][0], same[i][1]));
	for (size_t i = 0; i < ARRAY_SIZE(other); i++)
		TEST_ASSERT_VAL(other[i][1], !waits_name__is(other[i][0], other[i][1]));
	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		TEST_ASSERT_VAL(shown[i][0], waits_name__is(shown[i][0], shown[i][0]));
		TEST_ASSERT_VAL(shown[i][1], waits_name__is(shown[i][0], shown[i][1]));
	}
	return TEST_OK;
}

#define JIT	"[JIT] tid 7"
#define CXX	"/usr/include/c++/12/"

struct frame {
	const char *symbol, *file, *line;
};

static int expect_code(const struct frame *frames, size_t nr, enum waits_code code)
{
	for (const struct frame *frame = frames; frame < frames + nr; frame++)
		TEST_ASSERT_VAL(frame->symbol ?: frame->file,
				waits_code__of(frame->symbol, frame->file, frame->line) == code);
	return TEST_OK;
}

static int test__generated(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const struct frame frames[] = {
		{ "py::fetch:/srv/app.py", JIT, NULL },
		{ "py::get:/usr/lib/python3.12/site-packages/requests/api.py", JIT, NULL },
		{ "py::call_stub:/srv/call_stub", JIT, NULL },
		{ "java.lang.String com.x.Main.work(java.util.List, int)", JIT, NULL },
		{ "void sunrise.Main.work()", "/tmp/jit/jitted-7-12.so", "Main.java:3" },
		{ "Lcom/x/Main;::work", JIT, NULL },
		{ "JS:*work /srv/app.js:3:14", JIT, NULL },
		{ "__generated", JIT, NULL },
	};

	return expect_code(frames, ARRAY_SIZE(frames), WAITS_CODE_GENERATED);
}

static int test__runtime(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const struct frame frames[] = {
		{ "py::Thread.run:/usr/lib/python3.12/threading.py", JIT, NULL },
		{ "py::_find_and_load:<frozen importlib._bootstrap>", JIT, NULL },
		{ "void java.lang.Thread.sleep(long)", JIT, NULL },
		{ "void jdk.internal.misc.Unsafe.park(boolean, long)", JIT, NULL },
		{ "Lsun/nio/ch/Net;::poll", JIT, NULL },
		{ "Interpreter", JIT, NULL },
		{ "StubRoutines (1)", JIT, NULL },
		{ "g1_post_barrier_slow", JIT, NULL },
		{ "JS:~readSync node:fs:722:18", JIT, NULL },
		{ "Builtin:ArrayMap", JIT, NULL },
		{ "time_sleep", "/usr/bin/python3.12", NULL },
		{ NULL, "libpython3.11.so.1.0", NULL },
		{ "poll", "/usr/lib/python3.12/lib-dynload/select.so", NULL },
		{ "JVM_Sleep", "libjvm.so", NULL },
		{ NULL, "node", NULL },
		{ NULL, "libuv.so.1.0.0", NULL },
		{ NULL, "libruby-3.1.so.3.1.2", NULL },
		{ NULL, "perl", NULL },
		{ NULL, "php-fpm8.2", NULL },
		{ NULL, "[vdso]", NULL },
		{ "__libc_read", "static", NULL },
		{ "read", "app", "/usr/include/bits/unistd.h:38" },
		{ "core::ops::function::FnOnce::call_once", "app", NULL },
		{ "alloc::new_module::grow", "app", "mod.rs:9" },
		{ "<alloc::vec::Vec<T> as core::clone::Clone>::clone", "app", NULL },
		{ "call_once<fn(), ()>", "app", "/rustc/90b35a/library/core/src/ops.rs:250" },
		{ "lock", "app", CXX "bits/std_mutex.h:100" },
		{ "lock", "app", "std_mutex.h:100" },
		{ "operator()", "app", "/usr/lib/llvm-14/bin/../include/c++/v1/thread:284" },
		{ "__invoke_impl<void, main()::<lambda()> >", "app", CXX "bits/invoke.h:61" },
		{ "unsigned long std::max<unsigned long>", "app", NULL },
	};

	return expect_code(frames, ARRAY_SIZE(frames), WAITS_CODE_RUNTIME);
}

static int test__program(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const struct frame nameless[] = { { NULL, "gzip", NULL }, { NULL, JIT, NULL } };
	static const struct frame frames[] = {
		{ "__solver_MOD_step", "app", NULL },
		{ "__pyx_pf_4fast_2total", "/lib/python3.12/site-packages/fast.so", NULL },
		{ "core::Engine::step", "app", NULL },
		{ "core::time::now", "app", "/src/time.cc:4" },
		{ "alloc::Arena::grow", "app", NULL },
		{ "<app::Job as core::fmt::Display>::fmt", "app", "src/main.rs:4" },
		{ "std::vector<int, std::allocator<int> > app::load<int>", "app", NULL },
		{ "app::Cache<int, std::mutex>::get", "app", NULL },
		{ "lock", "app", "/home/me/c++/12/lock.cc:4" },
		{ "load", "app", "/src/stl_reader.cc:4" },
		{ "main", "node_exporter", NULL },
		{ "noise", "perlin", NULL },
		{ "nc_open", "libnetcdf.so.19", NULL },
	};

	return expect_code(frames, ARRAY_SIZE(frames), WAITS_CODE_PROGRAM) ?:
	       expect_code(nameless, ARRAY_SIZE(nameless), WAITS_CODE_NAMELESS);
}

static int test__flags(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const flags[][2] = {
		{ "/usr/bin/python3.12", " -X perf." },
		{ "libpython3.11.so.1.0", " -X perf." },
		{ "libjvm.so", " -XX:+PreserveFramePointer " },
		{ "libnode.so.108", " --perf-basic-prof " },
		{ "/usr/bin/perl", " own profiler" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		TEST_ASSERT_VAL(flags[i][0],
				strstr(waits_runtime__flag(flags[i][0]) ?: "", flags[i][1]));

	TEST_ASSERT_VAL("the C library", !waits_runtime__flag("libc.so.6"));
	TEST_ASSERT_VAL("a library that others use too", !waits_runtime__flag("libuv.so.1"));
	return TEST_OK;
}

static struct test_case tests__waits_names[] = {
	TEST_CASE("Command lines keep their targets", commands),
	TEST_CASE("Names as people type them", typed_names),
	TEST_CASE("Names as the screen shows them", shown),
	TEST_CASE("Names that are too long", endless),
	TEST_CASE("Typed names with scopes and templates", typed_scopes),
	TEST_CASE("The user's generated code", generated),
	TEST_CASE("Runtimes and their libraries", runtime),
	TEST_CASE("Programs that look like a runtime", program),
	TEST_CASE("The flags of interpreters", flags),
	{ .name = NULL, }
};

struct test_suite suite__waits_names = {
	.desc = "Names in perf waits",
	.test_cases = tests__waits_names,
};
