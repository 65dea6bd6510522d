// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static bool imported;

static __named void parse_rows(void)
{
	compute_us(cause(34000));
}

static __named void *import_table(void *arg)
{
	for (int chunk = 0; chunk < 10; chunk++)
		parse_rows();
	__atomic_store_n(&imported, true, __ATOMIC_RELEASE);
	return NULL;
}

static __named void *refresh_token(void *arg)
{
	for (;;)
		usleep(decoy(150000));
	return NULL;
}

static __named void await_import(void)
{
	while (!__atomic_load_n(&imported, __ATOMIC_ACQUIRE))
		usleep(decoy(10000));
}

int main(void)
{
	spawn("auth", refresh_token, 0);
	spawn("import", import_table, 0);
	await_import();
	return 0;
}
