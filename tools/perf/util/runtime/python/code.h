/* SPDX-License-Identifier: GPL-2.0 */
/* The code objects that the recorder has sent, by which its captures become addresses. */
#ifndef __PERF_RUNTIME_PYTHON_CODE_H
#define __PERF_RUNTIME_PYTHON_CODE_H

#include "runtime/message.h"

struct python_codes;
struct runtime_names;

int python_codes__add(struct python_codes **codes, struct runtime_names *names,
		      const struct python_code_message *message);
void python_codes__resolve(struct python_codes *codes, struct runtime_capture *capture);
void python_codes__delete(struct python_codes *codes);

#endif /* __PERF_RUNTIME_PYTHON_CODE_H */
