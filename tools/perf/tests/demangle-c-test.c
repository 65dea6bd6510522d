// SPDX-License-Identifier: GPL-2.0
/* The name of a C function or variable is not mangled, whatever it looks like. */
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>

#include "debug.h"
#include "symbol.h"
#include "tests.h"

static bool is_shown_as(const char *name, const char *expected)
{
	char *demangled = dso__demangle_sym(/*dso=*/NULL, /*kmodule=*/0, name);
	bool same = !strcmp(demangled ?: name, expected);

	if (!same)
		pr_debug("%s is shown as \"%s\", not as %s\n", name, demangled ?: name, expected);
	free(demangled);
	return same;
}

static int test__demangle_c(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	static const char * const names[] = {
		/* These are also the encodings of C++ types. */
		"f", "i", "m", "Pi", "Ss", "PKc", "A4_i",
		/* With an underscore in front, these would be symbols of Rust. */
		"RC4_init", "RC6_setkey", "ZN1aE",
	};
	int wrong = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		wrong += !is_shown_as(names[i], names[i]);

#ifdef HAVE_CXA_DEMANGLE_SUPPORT
	/* A static variable of C++. */
	wrong += !is_shown_as("_ZL1m", "m");
#endif
	return wrong ? TEST_FAIL : TEST_OK;
}

DEFINE_SUITE("C names are not demangled", demangle_c);
