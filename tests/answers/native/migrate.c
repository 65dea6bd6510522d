// SPDX-License-Identifier: GPL-2.0
#include "common.h"

static pthread_rwlock_t schema_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t scanning;

static __named void scan_table(long us)
{
	pthread_rwlock_rdlock(&schema_lock);
	sem_post(&scanning);
	usleep(us);
	pthread_rwlock_unlock(&schema_lock);
}

static __named void *export_all(void *arg)
{
	scan_table(cause(600000));
	return NULL;
}

static __named void upload_previous_page(void)
{
	usleep(decoy(590000));
}

static __named void *export_page(void *arg)
{
	upload_previous_page();
	scan_table(20000);
	return NULL;
}

static __named void alter_schema(void)
{
	pthread_rwlock_wrlock(&schema_lock);
	compute_us(2000);
	pthread_rwlock_unlock(&schema_lock);
}

int main(void)
{
	sem_init(&scanning, 0, 0);
	spawn("reader", export_all, 0);
	spawn("reader", export_page, 0);
	sem_wait(&scanning);
	alter_schema();
	return 0;
}
