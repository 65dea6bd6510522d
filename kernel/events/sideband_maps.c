// SPDX-License-Identifier: GPL-2.0
/*
 * PERF_EVENT_IOC_EMIT_SIDEBAND: the mappings of a process.
 *
 * Each mapping is copied under its VMA lock. The lock is dropped before the path
 * is looked up, the build ID is read or the record is written, so the process
 * never waits for those operations.
 */

#include <linux/buildid.h>
#include <linux/file.h>
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/perf_event.h>
#include <linux/slab.h>

#include "internal.h"
#include "sideband.h"

/* How many mappings to look at, and to copy, in one RCU read section or under the mmap lock. */
#define MAX_VISITED_VMAS	512
#define MAX_COPIED_VMAS		16

#define BUILD_ID_CACHE_BITS	6

struct mapping {
	u64		start;
	u64		end;
	u64		pgoff;
	u32		prot;
	u32		flags;
	struct file	*file;
	char		name[16];	/* if there is no file */
};

/* Mappings are copied several at a time, because each search starts at the root of the tree. */
struct mappings {
	u64		searched_to;
	int		nr;
	struct mapping	map[MAX_COPIED_VMAS];
};

struct build_id {
	struct file	*file;		/* pins the inode, which is the cache key */
	u32		size;
	u8		data[BUILD_ID_SIZE_MAX];
};

/* Most processes map the same few libraries. */
struct sideband_files {
	struct build_id	build_ids[1 << BUILD_ID_CACHE_BITS];
	struct mappings	found;
	char		path[PATH_MAX];
};

void sideband_files_free(struct sideband_files *files)
{
	for (int i = 0; files && i < ARRAY_SIZE(files->build_ids); i++) {
		if (files->build_ids[i].file)
			fput(files->build_ids[i].file);
	}
	kfree(files);
}

static struct build_id *find_build_id(struct sideband_scan *scan, struct mapping *map)
{
	struct perf_event_attr *attr = &scan->event->attr;
	struct file *file = map->file;
	struct build_id *id;

	if (!attr->mmap2 || !attr->build_id || !file || !(map->prot & PROT_EXEC) ||
	    !S_ISREG(file_inode(file)->i_mode))
		return NULL;

	id = &scan->files->build_ids[hash_ptr(file_inode(file), BUILD_ID_CACHE_BITS)];
	if (!id->file || file_inode(id->file) != file_inode(file)) {
		int err = build_id_parse_file_nofault(file, id->data, &id->size);

		/* FUSE relies on this check to keep a user's server from holding up others. */
		if (err && (scan->arg.flags & PERF_SIDEBAND_BUILD_ID_IO) &&
		    !path_permission(file_user_path(file), MAY_READ))
			err = build_id_parse_file(file, id->data, &id->size);
		if (err)
			id->size = 0;

		if (id->file)
			fput(id->file);
		id->file = get_file(file);
	}

	return id->size ? id : NULL;
}

/* As in the live records, but seen from the caller's root. */
static const char *mapping_name(struct sideband_scan *scan, struct mapping *map)
{
	const char *path;

	if (!map->file)
		return map->name;

	path = d_path(file_user_path(map->file), scan->files->path, PATH_MAX - sizeof(u64));

	return IS_ERR(path) ? "//toolong" : path;
}

struct mmap2_fields {
	union {
		struct {
			u32	maj, min;
			u64	ino, ino_generation;
		};
		struct {
			u8	build_id_size, reserved[3];
			u8	build_id[BUILD_ID_SIZE_MAX];
		};
	};
	u32			prot, flags;
};

static void fill_mmap2(struct mmap2_fields *fields, struct mapping *map, struct build_id *id)
{
	if (id) {
		fields->build_id_size = id->size;
		memcpy(fields->build_id, id->data, id->size);
	} else if (map->file) {
		const struct inode *inode = file_user_inode(map->file);

		fields->maj = MAJOR(inode->i_sb->s_dev);
		fields->min = MINOR(inode->i_sb->s_dev);
		fields->ino = inode->i_ino;
		fields->ino_generation = inode->i_generation;
	}

	fields->prot = map->prot;
	fields->flags = map->flags;
}

static int emit_mapping(struct sideband_scan *scan, struct mapping *map, const char *name)
{
	size_t mmap2_size = scan->event->attr.mmap2 ? sizeof(struct mmap2_fields) : 0;
	struct build_id *id = find_build_id(scan, map);
	size_t name_size = strlen(name) + 1;
	u16 misc = PERF_RECORD_MISC_USER;
	struct {
		u32 pid, tid;
		u64 start, len, pgoff;
		char rest[];
	} *record;

	/* A build ID may be missing only because the wait for it was cut short. */
	if (fatal_signal_pending(current))
		return -EINTR;

	if (id)
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
	if (!(map->prot & PROT_EXEC))
		misc |= PERF_RECORD_MISC_MMAP_DATA;

	record = sideband_add_record(scan, mmap2_size ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP, misc,
				     sizeof(*record) + mmap2_size + name_size, scan->cursor.tgid);
	if (IS_ERR(record))
		return PTR_ERR(record);

	record->pid = scan->cursor.tgid;
	record->tid = scan->cursor.tgid;
	record->start = map->start;
	record->len = map->end - map->start;
	record->pgoff = map->pgoff;
	if (mmap2_size)
		fill_mmap2((void *)record->rest, map, id);
	memcpy(record->rest + mmap2_size, name, name_size);

	return 0;
}

static int emit_mappings(struct sideband_scan *scan, struct mappings *found)
{
	const char *name = NULL;

	for (int i = 0; i < found->nr; i++) {
		struct mapping *map = &found->map[i];
		int err;

		/* The segments of a file usually lie side by side. */
		if (!i || !map->file || map->file != map[-1].file)
			name = mapping_name(scan, map);

		err = emit_mapping(scan, map, name);
		if (err)
			return err;

		scan->cursor.addr = map->end;
	}

	scan->cursor.addr = found->searched_to;
	return 0;
}

static void put_mappings(struct mappings *found)
{
	for (int i = 0; i < found->nr; i++) {
		if (found->map[i].file)
			fput(found->map[i].file);
	}
}

/* Copy @vma to @found, which must have room, if the event wants it. */
static void take_vma(struct sideband_scan *scan, struct vm_area_struct *vma,
		     struct mappings *found)
{
	struct perf_event_attr *attr = &scan->event->attr;
	struct mapping *map;

	found->searched_to = vma->vm_end;
	if (!(vma->vm_flags & VM_EXEC ? attr->mmap || attr->mmap2 : attr->mmap_data))
		return;

	map = &found->map[found->nr++];
	map->start = vma->vm_start;
	map->end = vma->vm_end;
	map->pgoff = (u64)vma->vm_pgoff << PAGE_SHIFT;
	map->prot = perf_vma_prot(vma);
	map->flags = perf_vma_flags(vma);
	map->file = vma->vm_file ? get_file(vma->vm_file) : NULL;
	if (!map->file)
		strscpy(map->name, perf_vma_name(vma));
}

/* The find functions return one of these, or an error. Even then they may have added to @found. */
enum { MORE, NO_MORE };

static int find_under_mmap_lock(struct sideband_scan *scan, struct mm_struct *mm,
				struct mappings *found)
{
	VMA_ITERATOR(vmi, mm, found->searched_to);
	int result = MORE;

	if (mmap_read_lock_killable(mm))
		return -EINTR;

	for (int i = 0; i < MAX_VISITED_VMAS && found->nr < MAX_COPIED_VMAS; i++) {
		struct vm_area_struct *vma = vma_next(&vmi);

		if (!vma) {
			result = NO_MORE;
			break;
		}
		take_vma(scan, vma, found);
	}
	mmap_read_unlock(mm);

	return result;
}

#ifdef CONFIG_PER_VMA_LOCK
static int find_under_vma_lock(struct sideband_scan *scan, struct mm_struct *mm,
			       struct mappings *found)
{
	struct vma_rcu_iter rvmi;
	struct vma_iterator vmi;

	guard(rcu)();
	vma_rcu_iter_init(&rvmi, mm, &vmi, found->searched_to);

	for (int i = 0; i < MAX_VISITED_VMAS && found->nr < MAX_COPIED_VMAS; i++) {
		struct vm_area_struct *vma = lock_next_vma(&rvmi, found->searched_to);

		if (IS_ERR_OR_NULL(vma))
			return vma ? PTR_ERR(vma) : NO_MORE;

		take_vma(scan, vma, found);
		vma_end_read(vma);
	}

	return MORE;
}
#else
static int find_under_vma_lock(struct sideband_scan *scan, struct mm_struct *mm,
			       struct mappings *found)
{
	return -EAGAIN;
}
#endif

/* Find the next mappings that end above the cursor. The gate area is not in the tree. */
static int find_mappings(struct sideband_scan *scan, struct mm_struct *mm, struct mappings *found)
{
	struct vm_area_struct *gate;
	int result;

	found->searched_to = scan->cursor.addr;
	found->nr = 0;
	if (found->searched_to >= ULONG_MAX)
		return NO_MORE;

	result = find_under_vma_lock(scan, mm, found);
	if (result == -EAGAIN)
		result = find_under_mmap_lock(scan, mm, found);
	if (result != NO_MORE)
		return result;

	/* A search that has reached the end of the tree has left room for one more. */
	gate = get_gate_vma(mm);
	if (gate && gate->vm_end > found->searched_to)
		take_vma(scan, gate, found);

	return NO_MORE;
}

/*
 * All these records have the timestamp from before the reference to @mm was
 * taken, because an exec may replace the mm at any point.
 */
int sideband_emit_maps(struct sideband_scan *scan, struct mm_struct *mm)
{
	struct mappings *found;
	int result, err;

	if (!scan->files) {
		scan->files = kzalloc_obj(*scan->files, GFP_KERNEL_ACCOUNT);
		if (!scan->files)
			return -ENOMEM;
	}

	found = &scan->files->found;
	do {
		result = find_mappings(scan, mm, found);
		err = result < 0 ? result : emit_mappings(scan, found);
		put_mappings(found);
		if (err || result == NO_MORE)
			return err;
	} while (!sideband_yield());

	return -EINTR;
}
