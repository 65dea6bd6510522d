// SPDX-License-Identifier: GPL-2.0
#include "waits/names.h"

#include <fnmatch.h>
#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "util/utf8.h"

#define MAX_COLUMNS	60
#define MAX_FILE	32
#define ANONYMOUS	"(anonymous namespace)::"

/* The lists are patterns as in a shell. */
static const char * const runtime_files[] = {
	"libc.so*", "libc-2*", "libpthread*", "librt.so*", "libdl.so*", "libm.so*", "ld-linux*",
	"ld-2*", "ld-musl*", "libstdc++*", "libc++*", "libgcc_s*", "libgfortran*", "libgomp*",
	"libomp[.-]*", "libuv.so*", "\\[vdso*", "\\[vsyscall*", NULL
};

static const char * const python_files[] = { "python", "python[23]*", "libpython[23]*", NULL };

static const char * const java_files[] = {
	"java", "libjvm.so", "libjava.so", "libjli.so", "libnio.so", "libnet.so", NULL
};

static const char * const node_files[] = {
	"node", "nodejs", "node-[0-9]*", "libnode.so*", "libv8[._]*", NULL
};

static const char * const other_interpreters[] = {
	"ruby", "ruby[0-9]*", "libruby[.0-9-]*", "perl", "perl5*", "libperl.so*", "php",
	"php[0-9]*", "php-cgi*", "php-fpm*", "libphp[.0-9]*", NULL
};

/* What perf calls a perf map, the files that it makes of a jitdump, and what --runtimes adds. */
static const char * const generated_files[] = {
	"\\[JIT] tid *", "jitted-*.so", "\\[python]", "\\[java]", NULL
};

/* Runtime functions that are linked or inlined into a C, C++, Rust or Go program. */
static const char * const runtime_symbols[] = {
	"__*", "_start", "_IO_*", "pthread_*", "std::*", "<std::*", "<core::*", "<alloc::*",
	"runtime.*", "runtime/*", "syscall.*", "sync.*", "internal/*", NULL
};

/* The first part of the path of each package in Go's standard library. */
static const char * const go_packages[] = {
	"archive/*", "bufio.*", "bytes.*", "cmp.*", "compress/*", "container/*", "context.*",
	"crypto[./]*", "database/*", "debug/*", "embed.*", "encoding[./]*", "errors.*", "expvar.*",
	"flag.*", "fmt.*", "go/*", "hash[./]*", "html[./]*", "image[./]*", "index/*", "io[./]*",
	"iter.*", "log[./]*", "maps.*", "math[./]*", "mime[./]*", "net[./]*", "os[./]*",
	"path[./]*", "reflect.*", "regexp[./]*", "slices.*", "sort.*", "strconv.*", "strings.*",
	"sync/*", "testing[./]*", "text/*", "time.*", "unicode[./]*", "unique.*", "vendor/*", NULL
};

/* Fortran and Cython give the program's own functions names that look reserved. */
static const char * const program_symbols[] = { "__*_MOD_*", "__pyx_*", NULL };

/* The modules of Rust's core and alloc that have code. */
static const char * const rust_modules[] = {
	"alloc::*", "array::*", "borrow::*", "boxed::*", "cell::*", "char::*", "clone::*", "cmp::*",
	"collections::*", "convert::*", "ffi::*", "fmt::*", "future::*", "hash::*", "hint::*",
	"intrinsics::*", "iter::*", "mem::*", "num::*", "ops::*", "option::*", "panic::*",
	"panicking::*", "ptr::*", "raw_vec::*", "rc::*", "result::*", "slice::*", "str::*",
	"string::*", "sync::*", "task::*", "time::*", "unicode::*", "vec::*", NULL
};

/* With _FORTIFY_SOURCE, glibc's wrappers are inlined from these. */
static const char * const fortify_lines[] = {
	"unistd.h:*", "fcntl2.h:*", "poll2.h:*", "select2.h:*", "socket2.h:*", "stdio2.h:*",
	"stdlib.h:*", "string_fortified.h:*", "strings_fortified.h:*", "wchar2.h:*", NULL
};

/* Where the directory is not known, these headers of the C++ library are told by their names. */
static const char * const template_lines[] = {
	"atomic_base.h:*", "atomic_futex.h:*", "atomic_wait.h:*", "basic_string.*",
	"condition_variable:*", "functional:*", "future:*", "gthr-*", "invoke.h:*", "mutex:*",
	"shared_mutex:*", "shared_ptr_base.h:*", "std_function.h:*", "std_mutex.h:*",
	"std_thread.h:*", "stl_*", "this_thread_sleep.h:*", "thread:*", "unique_lock.h:*", NULL
};

/* What HotSpot and V8 generate for themselves. */
static const char * const vm_symbols[] = {
	"Interpreter", "StubRoutines*", "I2C/C2I adapters*", "MethodHandles adapters",
	"InlineCacheBuffer", "[iv]table chunks", "*[ _]stub", "*Blob", "*_blob", "_*_Java",
	"* throw_exception", "* *Buffer", "adapters", "g1_*_slow", "jni_fast_*", "native signat*",
	"resolve_*_call", "Builtin:*", "BytecodeHandler:*", "Handler:*", "RegExp:*", "Stub:*", NULL
};

static const char * const java_packages[] = {
	"java[./]*", "javax.*", "jdk[./]*", "sun[./]*", "com.sun.net.*", "Ljava/*", "Ljdk/*",
	"Lsun/*", NULL
};

/* Java does not say where a class is from, so these are just the most common. */
static const char * const java_libraries[] = {
	"ch.qos.*", "com.fasterxml.*", "com.google.common.*", "com.google.protobuf.*",
	"com.mysql.*", "com.zaxxer.*", "io.grpc.*", "io.netty.*", "kotlin.*", "kotlinx.*",
	"okhttp3.*", "okio.*", "org.apache.*", "org.eclipse.*", "org.hibernate.*",
	"org.postgresql.*", "org.slf4j.*", "org.springframework.*", "reactor.*", "scala.*", NULL
};

static const char * const javascript_kinds[] = {
	"JS:*", "LazyCompile:*", "Function:*", "InterpretedFunction:*", "Script:*", "Eval:*", NULL
};

static bool matches(const char *text, const char *pattern)
{
	/* This runs for every frame of every sample, and most patterns fail at once. */
	for (; *pattern != '*' && *pattern != '[' && *pattern != '\\'; pattern++, text++) {
		if (*text != *pattern || !*text)
			return *text == *pattern;
	}
	return !fnmatch(pattern, text, 0);
}

static bool matches_any(const char *text, const char * const *patterns)
{
	for (; *patterns; patterns++) {
		if (matches(text, *patterns))
			return true;
	}
	return false;
}

static const char *without_directory(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Where the source is in "JS:*work /srv/app.js:3:14". Either may have spaces. */
static const char *javascript_source(const char *symbol)
{
	const char *space = strstr(symbol, " /") ?: strstr(symbol, " file:") ?:
			    strrchr(symbol, ' ');

	return space ? space + 1 : symbol + strlen(symbol);
}

static bool is_python_library(const char *path)
{
	return (strstr(path, "/lib/python3") || strstr(path, "/lib64/python3")) &&
	       !strstr(path, "-packages/");
}

bool waits_name__is_stub(const char *symbol)
{
	return matches_any(symbol, vm_symbols);
}

/* Whether generated code belongs to the VM, or to the standard library of its language. */
static bool is_generated_runtime(const char *symbol)
{
	const char *space = strchr(symbol, ' '), *arguments = strchr(symbol, '(');

	if (strstarts(symbol, "py::"))
		return strstr(symbol, ":<frozen ") || is_python_library(symbol);
	if (matches_any(symbol, javascript_kinds))
		return strstarts(javascript_source(symbol), "node:");
	if (waits_name__is_stub(symbol))
		return true;

	/* The user's own method may return a type of the library. */
	return matches_any(space && arguments && space < arguments ? space + 1 : symbol,
			   java_packages);
}

static bool is_runtime_file(const char *file)
{
	const char *base = without_directory(file);

	return matches_any(base, runtime_files) || matches_any(base, python_files) ||
	       matches_any(base, java_files) || matches_any(base, node_files) ||
	       matches_any(base, other_interpreters) || strstr(file, "/lib-dynload/");
}

/* An inlined template often has a bare name, so only its source says whose it is. */
static bool is_runtime_line(const char *line)
{
	const char *base = without_directory(line), *cxx = strstr(line, "/c++/");

	if (matches_any(base, fortify_lines))
		return true;
	if (base == line)
		return matches_any(line, template_lines);

	/* The version follows, as in /usr/include/c++/12/mutex or include/c++/v1/mutex. */
	if (cxx && (isdigit(cxx[5]) || strstarts(cxx, "/c++/v1/")) && strstr(line, "include/"))
		return true;
	return strstarts(line, "/rustc/") || strstr(line, "/rustlib/src/");
}

/* A C++ program may well have a namespace of either name. */
static bool is_rust_library(const char *symbol, const char *line)
{
	if (!strstarts(symbol, "core::") && !strstarts(symbol, "alloc::"))
		return false;

	return line ? !!strstr(line, ".rs:") : matches_any(strchr(symbol, ':') + 2, rust_modules);
}

/* A name as its author would say it. */
struct plain_name {
	/* With its scopes. It has room for any text of a pool. */
	char function[4096];
	size_t len;
	/* The source file, if the name has it. It is not terminated. */
	const char *file;
	int file_len;
};

static void put(struct plain_name *plain, const char *text, size_t len)
{
	len = utf8_fit(text, min(len, sizeof(plain->function) - 1 - plain->len));
	memcpy(plain->function + plain->len, text, len);
	plain->len += len;
	plain->function[plain->len] = '\0';
}

/* Put the text from @at to @end, and return @end. */
static const char *copy(struct plain_name *plain, const char *at, const char *end)
{
	put(plain, at, end - at);
	return end;
}

static bool drop_ending(struct plain_name *plain, const char *ending)
{
	size_t len = strlen(ending);

	if (plain->len < len || strcmp(plain->function + plain->len - len, ending))
		return false;

	plain->len -= len;
	plain->function[plain->len] = '\0';
	return true;
}

static void restart(struct plain_name *plain)
{
	plain->len = 0;
	*plain->function = '\0';
}

static bool is_word(char c)
{
	return isalnum(c) || c == '_' || c == '$' || (c & 0x80);
}

static const char *after_word(const char *at)
{
	while (is_word(*at))
		at++;
	return at;
}

/* Skip to the end of the brackets that @at is within. */
static const char *after_close(const char *at, char open, char close)
{
	int depth = 1, parentheses = 0;

	for (; *at && depth; at++) {
		/* A template's arguments may have "(a>b)" or "fn() -> T". */
		if (open == '<' && strstarts(at, "->"))
			at++;
		else if (open == '<' && (*at == '(' || *at == ')'))
			parentheses += *at == '(' ? 1 : -1;
		else if (parentheses <= 0)
			depth += (*at == open) - (*at == close);
	}
	return at;
}

/* What the compiler and the linker add to a name. */
static bool is_suffix(const char *at)
{
	static const char * const suffixes[] = {
		".cold", ".cold.[0-9]*", ".constprop.[0-9]*", ".isra.[0-9]*", ".llvm.[0-9]*",
		".localalias*", ".lto_priv.[0-9]*", ".part.[0-9]*", "._omp_fn.[0-9]*", ".__uniq.*",
		"@*", " \\[clone *", NULL
	};

	if (*at == '.' && isdigit(at[1]))
		return at + 1 + strspn(at + 1, "0123456789") == after_word(at + 1);

	/* The hash of a Rust function. */
	if (strstarts(at, "::h") && strspn(at + 3, "0123456789abcdef") == 16)
		return !is_word(at[19]) && at[19] != ':';
	return matches_any(at, suffixes);
}

/* @at follows the word "operator", so its brackets need not be paired. */
static const char *after_operator(const char *at)
{
	if (strstarts(at, "()") || strstarts(at, "[]"))
		return at + 2;
	if (*at == ' ')
		return at + strcspn(at, "(<@.");
	if (*at == '<')
		return at + 1 + (at[1] == '<') + strspn(at + 1 + (at[1] == '<'), "=>");
	return at + strspn(at, "+-*/%^&|~!=>,");
}

static const char *read_word(struct plain_name *plain, const char *at)
{
	const char *end = after_word(at);

	/* A return type can be an expression. */
	if (strstarts(at, "decltype (") || strstarts(at, "decltype("))
		return after_close(strchr(at, '(') + 1, '(', ')');
	if (end - at != strlen("operator") || !strstarts(at, "operator"))
		return copy(plain, at, end);

	end = copy(plain, at, after_operator(end));
	return end + strstarts(end, " <");
}

/* More of the name follows the arguments only if it is local to this function, as a lambda is. */
static const char *skip_arguments(const char *at)
{
	at = after_close(at + 1, '(', ')');
	if (strstarts(at, " const::"))
		at += strlen(" const");
	return *at == '#' || strstarts(at, "::") ? at : "";
}

static const char *read_space(struct plain_name *plain, const char *at)
{
	/* Rust's "<Type as Trait>::method" is known by its type. */
	if (strstarts(at, " as "))
		return after_close(at, '<', '>');

	/* This is how waits_name__shorten() prints a source file. */
	if (matches(at, " (*)") && !strchr(at + 2, '(')) {
		plain->file = at + 2;
		plain->file_len = strlen(at) - strlen(" ()");
		return "";
	}

	/* The name of a stub may be several words. */
	if (!strpbrk(at, "(<:"))
		return copy(plain, at, at + 1);

	/* So far it was the return type. */
	restart(plain);
	return at + 1;
}

/* Read one piece of a name in C, C++, Rust, Go or Java, and return the rest. */
static const char *read_piece(struct plain_name *plain, const char *at)
{
	/* Go has "main.(*Server).serve", and Java has "Server.<init>". */
	bool after_dot = plain->len && plain->function[plain->len - 1] == '.';

	if (is_word(*at))
		return read_word(plain, at);
	if (plain->len && is_suffix(at))
		return "";
	if (strstarts(at, ANONYMOUS))
		return at + strlen(ANONYMOUS);

	switch (*at) {
	case '(':
		if (after_dot || !plain->len)
			return copy(plain, at, after_close(at + 1, '(', ')'));
		return skip_arguments(at);
	case '<':
		if (after_dot)
			return copy(plain, at, after_close(at + 1, '<', '>'));
		if (!plain->len)
			return at + 1;
		drop_ending(plain, "::");
		put(plain, "<>", 2);
		return after_close(at + 1, '<', '>');
	case '>':
		return at + 1;
	case '[':
		if (!plain->len || !strchr(at, ']'))
			return copy(plain, at, after_close(at + 1, '[', ']'));
		return after_close(at + 1, '[', ']');
	case '{':
		return copy(plain, at, at + strcspn(at, "(<}"));
	case ' ':
		return read_space(plain, at);
	default:
		return copy(plain, at, at + 1);
	}
}

/* As in "py::Server.serve:/srv/app.py". */
static void read_python(struct plain_name *plain, const char *at)
{
	at = copy(plain, at, strchrnul(at, ':'));
	if (*at) {
		plain->file = without_directory(at + 1);
		plain->file_len = strlen(plain->file);
	}
}

/* As in "JS:*work /srv/app.js:3:14". The sign says which compiler it came from. */
static void read_javascript(struct plain_name *plain, const char *name)
{
	const char *at = strchr(name, ':') + 1, *source = javascript_source(name), *column;

	copy(plain, at + strspn(at, "*~^+"), source);
	drop_ending(plain, " ");
	if (!plain->len)
		put(plain, "(anonymous)", strlen("(anonymous)"));

	plain->file = strstarts(source, "node:") ? source : without_directory(source);
	column = matches(plain->file, "*:[0-9]*:[0-9]*") ? strrchr(plain->file, ':') : NULL;
	plain->file_len = column ? (size_t)(column - plain->file) : strlen(plain->file);
}

/* Agents write the class as in "Lcom/x/Main;::work". Returns the method. */
static const char *read_java_class(struct plain_name *plain, const char *at)
{
	at = copy(plain, at + 1, strchr(at, ';')) + 1;
	strreplace(plain->function, '/', '.');
	put(plain, ".", 1);
	return at + strspn(at, ":.");
}

/* As in "__solver_MOD_step". Returns the procedure. */
static const char *read_fortran_module(struct plain_name *plain, const char *at)
{
	at = copy(plain, at + 2, strstr(at + 2, "_MOD_"));
	put(plain, "::", 2);
	return at + strlen("_MOD_");
}

static void plain_name__init(struct plain_name *plain, const char *name)
{
	const char *at = name;

	restart(plain);
	plain->file_len = 0;

	if (strstarts(name, "py::") && !matches(name, "py::*::*")) {
		read_python(plain, name + strlen("py::"));
	} else if (matches_any(name, javascript_kinds) && strchr(name, ':')[1] != ':') {
		read_javascript(plain, name);
	} else if (*name != '[') {
		if (matches(name, "L*;*"))
			at = read_java_class(plain, name);
		else if (matches(name, "__*_MOD_*"))
			at = read_fortran_module(plain, name);
		else if (strstarts(name, "__GI_"))
			at += strlen("__GI_");

		while (*at)
			at = read_piece(plain, at);
	}

	/* A file in brackets stays as it is, and so does a name that makes no sense. */
	if (!plain->len) {
		put(plain, name, strlen(name));
		plain->file_len = 0;
	}
}

/* Drop the outermost namespace, class or package. Returns NULL if there is none. */
static const char *inner_scope(const char *at)
{
	if (*at == '[' && !strstr(at, "]::"))
		return NULL;

	for (; *at; at++) {
		if (strstarts(at, "::") && at[2])
			return at + 2;
		if ((*at == '.' && at[1] && at[1] != '.') || (*at == '/' && is_word(at[1])))
			return at + 1;
	}
	return NULL;
}

/* The name as the screen shows it. Returns @buf. */
const char *waits_name__shorten(const char *name, char buf[WAITS_NAME_SIZE])
{
	const char *function, *inner;
	struct plain_name plain;
	size_t room = MAX_COLUMNS;
	int len, file_len = 0;

	plain_name__init(&plain, name);
	if (plain.file_len) {
		file_len = utf8_fit(plain.file, min(plain.file_len, MAX_FILE));
		room -= file_len + strlen(" ()");
	}

	function = plain.function;
	while (strnlen(function, room + 1) > room && (inner = inner_scope(function)))
		function = inner;

	len = utf8_fit(function, WAITS_NAME_SIZE - MAX_FILE - sizeof("... (...)"));
	len = scnprintf(buf, WAITS_NAME_SIZE, "%.*s%s", len, function, function[len] ? "..." : "");
	if (file_len)
		scnprintf(buf + len, WAITS_NAME_SIZE - len, " (%.*s%s)", file_len, plain.file,
			  file_len < plain.file_len ? "..." : "");
	return buf;
}

/* The same for a name that is followed by its source line, which has the file too. */
const char *waits_name__shorten_at_line(const char *name, char buf[WAITS_NAME_SIZE])
{
	char *file = strstarts(name, "py::") ? strstr(waits_name__shorten(name, buf), " (") : NULL;

	if (!file)
		return waits_name__shorten(name, buf);

	*file = '\0';
	return buf;
}

/* Whether they are the same, but for "<>". */
static bool is_same_function(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += strstarts(a, "<>") ? 2 : 0;
		b += strstarts(b, "<>") ? 2 : 0;
		if (*a != *b || !*a)
			return *a == *b;
	}
}

/* Most frames lack even the last word before any bracket, and so need not be parsed. */
static bool has_word_of(const char *name, const char *typed)
{
	const char *end = typed + strcspn(typed, "(<[@"), *start;

	while (end > typed && !is_word(end[-1]))
		end--;
	for (start = end; start > typed && is_word(start[-1]);)
		start--;
	return memmem(name, strlen(name), start, end - start);
}

/* Whether the user means the function @name by @typed, which may lack its outer scopes. */
bool waits_name__is(const char *name, const char *typed)
{
	struct plain_name plain, wanted;
	char shown[WAITS_NAME_SIZE];

	if (!*typed || !has_word_of(name, typed))
		return false;
	if (!strcmp(waits_name__shorten(name, shown), typed))
		return true;

	plain_name__init(&plain, name);
	plain_name__init(&wanted, typed);
	if (wanted.file_len && (wanted.file_len != plain.file_len ||
				memcmp(wanted.file, plain.file, plain.file_len)))
		return false;

	/* The name of a script's function, such as "<module>", is not parsed like one in C++. */
	for (const char *at = plain.function; at; at = inner_scope(at)) {
		if (is_same_function(at, wanted.function) || !strcmp(at, typed))
			return true;
	}
	return false;
}

static bool is_runtime_symbol(const char *symbol, const char *line)
{
	struct plain_name plain;

	/* The instance of a template may begin with a return type, which can be anyone's. */
	if (*symbol != '<' && strchr(symbol, ' ')) {
		plain_name__init(&plain, symbol);
		symbol = plain.function;
	}
	return matches_any(symbol, runtime_symbols) || is_rust_library(symbol, line);
}

/*
 * Classify a user frame. @symbol and @line may be NULL. @file and @line, which is as "a.c:12",
 * tell more if they have their directories.
 */
enum waits_code waits_code__of(const char *symbol, const char *file, const char *line)
{
	/* The stubs of the JVM are in no class, and Go's assembly functions in no package. */
	if (symbol && !strcmp(file, "[java]") &&
	    (!strchr(symbol, '.') || strstr(symbol, "$$Lambda")))
		return WAITS_CODE_RUNTIME;
	if (symbol && !strcmp(file, "[go]") &&
	    (!strchr(symbol, '.') || matches_any(symbol, go_packages)))
		return WAITS_CODE_RUNTIME;

	/* Code that is missing from a map must not hide the functions that are in it. */
	if (matches_any(without_directory(file), generated_files)) {
		if (!symbol)
			return WAITS_CODE_NAMELESS;
		return is_generated_runtime(symbol) ? WAITS_CODE_RUNTIME : WAITS_CODE_GENERATED;
	}

	if (is_runtime_file(file) || (line && is_runtime_line(line)))
		return WAITS_CODE_RUNTIME;
	if (!symbol)
		return WAITS_CODE_NAMELESS;
	if (matches_any(symbol, program_symbols))
		return WAITS_CODE_PROGRAM;

	return is_runtime_symbol(symbol, line) ? WAITS_CODE_RUNTIME : WAITS_CODE_PROGRAM;
}

/*
 * Whether a frame that has this @code is in the standard library of Python or Java, or in a
 * package that the program has installed. The other arguments are as above.
 */
bool waits_code__is_library(enum waits_code code, const char *symbol, const char *file,
			    const char *line)
{
	if (code < WAITS_CODE_PROGRAM)
		return strstarts(symbol, "py::") ||
		       (!strcmp(file, "[java]") && matches_any(symbol, java_packages));

	/* An installed program has only such frames, but for a script in bin that starts it. */
	if (strstarts(symbol, "py::"))
		return strstr(symbol, "-packages/") ||
		       (strstr(symbol, "/bin/") && !matches(symbol, "*.py"));
	if (!strcmp(file, "[go]"))
		return line && (strstr(line, "@v") || strstr(line, "/vendor/"));

	return !strcmp(file, "[java]") && matches_any(symbol, java_libraries);
}

static const struct {
	const char * const *files;
	const char *flag;
} runtime_flags[] = {
	{
		python_files,
		"perf reads CPython 3.9 to 3.14 with the GIL. Run another with -X perf."
	}, {
		java_files,
		"perf reads HotSpot 17 to 25 on x86-64. Run another with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit."
	}, {
		node_files,
		"Run Node.js with --perf-basic-prof --interpreted-frames-native-stack to see its functions."
	}, {
		other_interpreters,
		"Its interpreter gives perf none, so use that language's own profiler."
	},
};

bool waits_flag__is_python(const char *flag)
{
	return flag == runtime_flags[0].flag;
}

/* If @file is an interpreter or a VM, say how to see the user's own functions. Else NULL. */
const char *waits_runtime__flag(const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtime_flags); i++) {
		if (matches_any(without_directory(file), runtime_flags[i].files))
			return runtime_flags[i].flag;
	}
	return NULL;
}
