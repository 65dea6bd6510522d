// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_EVENT_IOC_EMIT_SIDEBAND: getting the records to the ring or the buffer.
 *
 * Records are collected in a batch, each with the cursor value that produced it.
 * If the destination accepts only part of the batch, the cursor is moved back to
 * the first record that was not written.
 */

#include <linux/perf_event.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "internal.h"
#include "sideband.h"

#define BATCH_BYTES	SZ_16K
#define BATCH_RECORDS	256

struct sideband_batch {
	unsigned int	nr;
	unsigned int	bytes;
	/* How many of those records and bytes the destination has accepted. */
	unsigned int	nr_taken;
	unsigned int	bytes_taken;
	/* Once a record has failed to be written, no later record may be written. */
	int		err;
	struct {
		struct sideband_cursor	cursor;
		u32			nr_skipped;
	}		before[BATCH_RECORDS];
	char		data[BATCH_BYTES] __aligned(sizeof(u64));
};

struct sideband_batch *sideband_batch_alloc(void)
{
	struct sideband_batch *batch = kvmalloc_obj(*batch, GFP_KERNEL_ACCOUNT);

	if (batch)
		memset(batch, 0, offsetof(struct sideband_batch, before));

	return batch;
}

/* Called through perf_output_call(), on a CPU that may write the ring buffer. */
static int write_to_ring(void *info)
{
	struct sideband_scan *scan = info;
	struct sideband_batch *batch = scan->batch;
	struct perf_output_handle handle;
	struct perf_buffer *rb;

	guard(rcu)();
	rb = READ_ONCE(scan->event->rb);
	if (!rb || !rb->nr_pages)
		return -EINVAL;

	/* An overwrite ring is never full, so later records would replace earlier ones. */
	if (rb->overwrite)
		return -EOPNOTSUPP;

	while (batch->nr_taken < batch->nr) {
		struct perf_event_header *header = (void *)batch->data + batch->bytes_taken;
		int err;

		if (header->size >= perf_data_size(rb))
			return -EMSGSIZE;

		/* Leave half of the ring for live records, which cannot be retried. */
		err = perf_output_try_begin(&handle, scan->event, header->size,
					    perf_data_size(rb) / 2);
		if (err)
			return err;

		__output_copy(&handle, header, header->size);
		perf_output_end(&handle);

		batch->nr_taken++;
		batch->bytes_taken += header->size;
	}

	return 0;
}

/* sideband_add_record() has made sure that the batch fits in the buffer. */
static int write_to_buffer(struct sideband_scan *scan)
{
	struct sideband_batch *batch = scan->batch;

	if (copy_to_user(u64_to_user_ptr(scan->arg.buf + scan->arg.written), batch->data,
			 batch->bytes))
		return -EFAULT;

	batch->nr_taken = batch->nr;
	batch->bytes_taken = batch->bytes;
	return 0;
}

int sideband_flush(struct sideband_scan *scan)
{
	struct sideband_batch *batch = scan->batch;

	if (batch->err)
		return batch->err;

	if (scan->arg.buf)
		batch->err = write_to_buffer(scan);
	else
		batch->err = perf_output_call_any_task(scan->event, write_to_ring, scan);

	scan->arg.nr_records += batch->nr_taken;
	scan->arg.written += batch->bytes_taken;

	if (batch->nr_taken < batch->nr) {
		scan->cursor = batch->before[batch->nr_taken].cursor;
		scan->arg.nr_skipped = batch->before[batch->nr_taken].nr_skipped;
	}

	batch->nr = 0;
	batch->bytes = 0;
	batch->nr_taken = 0;
	batch->bytes_taken = 0;
	return batch->err;
}

/* As __perf_event__output_id_sample() writes it, but for the task that is described. */
static void fill_sample_id(struct sideband_scan *scan, u64 *word, u32 tid)
{
	struct perf_event *event = scan->event;
	u64 type = event->attr.sample_type;
	u32 ids[] = { scan->cursor.tgid, tid };

	if (type & PERF_SAMPLE_TID)
		memcpy(word++, ids, sizeof(ids));
	if (type & PERF_SAMPLE_TIME)
		*word++ = scan->time;
	if (type & PERF_SAMPLE_ID)
		*word++ = event->id;
	if (type & PERF_SAMPLE_STREAM_ID)
		*word++ = event->id;
	if (type & PERF_SAMPLE_CPU)
		*(u32 *)word++ = event->cpu < 0 ? raw_smp_processor_id() : event->cpu;
	if (type & PERF_SAMPLE_IDENTIFIER)
		*word = event->id;
}

/**
 * sideband_add_record - Add the record that the cursor is at
 * @scan: The state of this ioctl call
 * @type: The type of the record
 * @misc: Its flags, apart from PERF_RECORD_MISC_STATUS_ONLY
 * @size: Its size without the header, the padding and the sample_id
 * @tid: The thread that it is about
 *
 * Context: May sleep, and write to the destination.
 * Return: Those @size bytes, zeroed, for the caller to fill in. Or an ERR_PTR(),
 * after which the caller must leave the cursor alone.
 */
void *sideband_add_record(struct sideband_scan *scan, u32 type, u16 misc, size_t size, u32 tid)
{
	size_t id_size = scan->event->attr.sample_id_all ? scan->event->id_header_size : 0;
	size_t id_offset = sizeof(struct perf_event_header) + ALIGN(size, sizeof(u64));
	size_t total = id_offset + id_size;
	struct sideband_batch *batch = scan->batch;
	struct perf_event_header *header;

	if (batch->nr == BATCH_RECORDS || batch->bytes + total > BATCH_BYTES) {
		int err = sideband_flush(scan);

		if (err)
			return ERR_PTR(err);
	}

	/*
	 * The total must fit in the buffer. With a ring that a reader drains meanwhile,
	 * it must still fit in arg.written.
	 */
	if ((u64)scan->arg.written + batch->bytes + total > (scan->arg.buf_size ?: U32_MAX))
		return ERR_PTR(-EMSGSIZE);

	batch->before[batch->nr].cursor = scan->cursor;
	batch->before[batch->nr].nr_skipped = scan->arg.nr_skipped;
	batch->nr++;

	header = memset(batch->data + batch->bytes, 0, total);
	batch->bytes += total;

	header->type = type;
	header->misc = misc | PERF_RECORD_MISC_STATUS_ONLY;
	header->size = total;
	if (id_size)
		fill_sample_id(scan, (void *)header + id_offset, tid);

	return header + 1;
}
