/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_RUNTIME_HOTSPOT_FRAME_H
#define __PERF_RUNTIME_HOTSPOT_FRAME_H

#include "runtime/hotspot/vm.h"

bool hotspot__step(struct hotspot *vm, struct unwinder_cursor *cursor);

#endif /* __PERF_RUNTIME_HOTSPOT_FRAME_H */
