/* SPDX-License-Identifier: GPL-2.0 */
/* Write an answer and its chains as one HTML file. Its source is in the directory "page". */
#ifndef __PERF_WAITS_PAGE_H
#define __PERF_WAITS_PAGE_H

#include <stdio.h>

#include "waits/rounds.h"

#define WAITS_PAGE_START	"<!DOCTYPE html>\n<!-- perf waits -->\n"

extern const char waits_page_html[], waits_page_css[], waits_page_js[];

struct waits_page {
	/* As it is on the screen. */
	const char *answer;
	/* Each is one tower of the flame graph. The second's chains may be NULL. */
	struct waits_tower {
		const char *title;
		const struct waits_chains *chains;
	} towers[2];
	/* Whose rounds to draw a histogram of, or NULL. */
	const struct waits_service *service;
};

int waits_page__write(const struct waits_page *page, FILE *fp);

#endif /* __PERF_WAITS_PAGE_H */
