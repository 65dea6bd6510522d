/* SPDX-License-Identifier: GPL-2.0 */
/* The name and the lines of a Java method. */
#ifndef __PERF_RUNTIME_HOTSPOT_METHOD_H
#define __PERF_RUNTIME_HOTSPOT_METHOD_H

#include "runtime/hotspot/vm.h"

struct hotspot_method {
	/* The Method in the JVM, and the parts that tell it from another that may get its place. */
	u64 key, constants, pool, checked;
	/* As from runtime_names__address(). */
	u64 address;
	u64 bytecode;
	u32 bytecode_size, nr_lines;
	struct hotspot_line {
		u16 index, line;
	} lines[];
};

const struct hotspot_method *hotspot__method(struct hotspot *vm, u64 pointer);
u64 hotspot_method__at(const struct hotspot_method *method, s64 index);

#endif /* __PERF_RUNTIME_HOTSPOT_METHOD_H */
