/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The names of threads, symbols and files can contain any bytes that a program
 * chooses. These functions turn them into text that cannot end a string or a line,
 * or control a terminal.
 */
#ifndef __PERF_UTF8_H
#define __PERF_UTF8_H

#include <stddef.h>
#include <stdio.h>

size_t utf8_char_length(const char *s);
int utf8_fit(const char *s, int size);
char *utf8_make_printable(char *s);
void utf8_fputs_json(const char *s, FILE *fp);

#endif /* __PERF_UTF8_H */
