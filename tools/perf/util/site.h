/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_SITE_H
#define __PERF_SITE_H

struct addr_location;
struct perf_sample;

int addr_location__find_site(struct addr_location *al, const struct perf_sample *sample);

#endif /* __PERF_SITE_H */
