// SPDX-License-Identifier: GPL-2.0
/* PERF_EVENT_IOC_EMIT_SIDEBAND: mappings that change, odd files, and files that never answer. */
#define _GNU_SOURCE

#include <poll.h>
#include <sys/auxv.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include <linux/fuse.h>

#include "sideband.h"

/* The Makefile links this program with it. */
#define BUILD_ID	"\x01\x23\x45\x67\x89\xab\xcd\xef"

static struct log log;
static char path[2 * PATH_MAX];

FIXTURE(maps) {
	int fd;
};

/* Whatever a test leaves in /tmp goes with its mount namespace. */
FIXTURE_SETUP(maps)
{
	struct perf_event_attr attr = status_attr();

	attr.build_id = 1;
	self->fd = status_open(_metadata, attr);

	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		SKIP(return, "needs root");
	ASSERT_EQ(mount("none", "/tmp", "tmpfs", 0, NULL), 0);
	ASSERT_EQ(chdir("/tmp"), 0);
}

FIXTURE_TEARDOWN(maps)
{
}

static char *map_code(struct __test_metadata *_metadata, int fd)
{
	char *addr = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	ASSERT_NE(addr, MAP_FAILED);
	return addr;
}

static struct status *describe(struct __test_metadata *_metadata, int fd, void *addr, __u32 flags)
{
	struct perf_event_sideband arg = request(PROCESS, 0, MMAPS);

	arg.flags = flags;
	ASSERT_EQ(scan(_metadata, fd, arg, &log), 0);
	ASSERT_NE(find_map(&log, addr), NULL);
	return find_map(&log, addr);
}

static bool has_our_build_id(struct status *s)
{
	return (s->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) && s->map.build_id_size == 8 &&
	       !memcmp(s->map.build_id, BUILD_ID "\0\0\0\0\0\0\0\0\0\0\0", 20);
}

TEST_F(maps, mappings_without_a_file)
{
	char *named = make_mappings(_metadata, 1);

	prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, named, PAGE, "name");
	EXPECT_STREQ(describe(_metadata, self->fd, named, 0)->map.name, "//anon");
	EXPECT_STREQ(describe(_metadata, self->fd, &named, 0)->map.name, "[stack]");
	EXPECT_STREQ(describe(_metadata, self->fd, sbrk(PAGE), 0)->map.name, "[heap]");
	EXPECT_STREQ(describe(_metadata, self->fd, (void *)getauxval(AT_SYSINFO_EHDR), 0)->map.name,
		     "[vdso]");
}

TEST_F(maps, deleted_file)
{
	char name[] = "/tmp/XXXXXX", *code, *data;
	struct status *s;
	struct stat st;
	int fd;

	copy_program(_metadata, name, 0755);
	fd = open(name, O_RDONLY);
	code = map_code(_metadata, fd);
	data = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
	ASSERT_EQ(fstat(fd, &st), 0);
	ASSERT_EQ(unlink(name), 0);
	sprintf(path, "%s (deleted)", name);

	s = describe(_metadata, self->fd, code, 0);
	EXPECT_STREQ(s->map.name, path);
	EXPECT_TRUE(has_our_build_id(s));

	s = find_map(&log, data);
	EXPECT_FALSE(s->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID);
	EXPECT_EQ(s->map.ino, st.st_ino);
	EXPECT_EQ(makedev(s->map.maj, s->map.min), st.st_dev);
}

TEST_F(maps, files_that_are_no_programs)
{
	int memfd = memfd_create("new\nline", 0);
	struct status *s;

	ASSERT_EQ(ftruncate(memfd, PAGE), 0);
	s = describe(_metadata, self->fd, map_code(_metadata, memfd), PERF_SIDEBAND_BUILD_ID_IO);
	EXPECT_STREQ(s->map.name, "/memfd:new\nline (deleted)");
	EXPECT_FALSE(s->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID);

	/* /dev may be mounted noexec. */
	ASSERT_EQ(mknod("zero", S_IFCHR | 0600, makedev(1, 5)), 0);
	s = describe(_metadata, self->fd, map_code(_metadata, open("zero", O_RDONLY)),
		     PERF_SIDEBAND_BUILD_ID_IO);
	EXPECT_STREQ(s->map.name, "/tmp/zero");
	EXPECT_FALSE(s->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID);
}

TEST_F(maps, overlayfs)
{
	char name[] = "lower/XXXXXX";
	struct status *s;
	struct stat st;

	ASSERT_EQ(mkdir("lower", 0700) | mkdir("lower2", 0700) | mkdir("merged", 0700), 0);
	copy_program(_metadata, name, 0755);
	if (mount("none", "merged", "overlay", 0, "lowerdir=lower:lower2"))
		SKIP(return, "needs overlayfs");
	sprintf(path, "/tmp/merged/%s", basename(name));

	s = describe(_metadata, self->fd, map_code(_metadata, open(path, O_RDONLY)), 0);
	EXPECT_STREQ(s->map.name, path);
	EXPECT_TRUE(has_our_build_id(s));

	/* The device is the overlay's too, and not that of the layer. */
	ASSERT_EQ(stat("merged", &st), 0);
	s = describe(_metadata, self->fd,
		     mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0), 0);
	EXPECT_EQ(makedev(s->map.maj, s->map.min), st.st_dev);
}

/* Create nested directories until the path of a file named "f" has @length bytes, and map that. */
static char *map_with_path_of(struct __test_metadata *_metadata, size_t length)
{
	char name[NAME_MAX + 1] = "";

	if (!path[0])
		strcpy(path, "/tmp");

	while (strlen(path) + strlen("/f") < length) {
		size_t missing = length - strlen(path) - strlen("/") - strlen("/f");

		memset(name, 0, sizeof(name));
		memset(name, 'd', missing > 200 ? 100 : missing);
		ASSERT_EQ(mkdir(name, 0700) | chdir(name), 0);
		strcat(strcat(path, "/"), name);
	}
	return map_code(_metadata, open("f", O_RDONLY | O_CREAT, 0600));
}

TEST_F(maps, longest_path)
{
	const size_t longest = PATH_MAX - 9;
	char *addr = map_with_path_of(_metadata, longest);
	struct ring ring;

	/* It takes more than half of two pages, and more than one. */
	status_ring_open(_metadata, &ring, status_attr(), 0, -1, 2 * PAGE);
	ASSERT_EQ(scan_ring(&ring, request(PROCESS, 0, MMAPS), &log), 0);
	ASSERT_EQ(strlen(find_map(&log, addr)->map.name), longest);
	EXPECT_EQ(strncmp(find_map(&log, addr)->map.name, path, longest - 2), 0);

	status_ring_open(_metadata, &ring, status_attr(), 0, -1, PAGE);
	EXPECT_EQ(scan_ring(&ring, request(PROCESS, 0, MMAPS), &log), -EMSGSIZE);

	addr = map_with_path_of(_metadata, longest + 2);
	EXPECT_STREQ(describe(_metadata, self->fd, addr, 0)->map.name, "//toolong");
}

#define SLOTS	200

static int churns;

/* Of each four pages the first stays executable, while the others split, merge and move. */
static void *churn(void *start)
{
	for (unsigned int i = 0; ; i += 7) {
		char *slot = start + i % SLOTS * 4 * PAGE;

		mprotect(slot + PAGE, 2 * PAGE, PROT_READ | PROT_EXEC);
		mprotect(slot + PAGE, PAGE, PROT_READ);
		mremap(slot + PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
		       slot + 2 * PAGE);
		mmap(slot + PAGE, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		     -1, 0);
		__atomic_add_fetch(&churns, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

TEST_F_TIMEOUT(maps, stable_mappings_among_changing_ones, 300)
{
	char *start = mmap(NULL, SLOTS * 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; i < SLOTS; i++)
		mprotect(start + i * 4 * PAGE, PAGE, PROT_READ | PROT_EXEC);
	start_thread(_metadata, churn, start);

	for (int n = 0; n < 50 || __atomic_load_n(&churns, __ATOMIC_RELAXED) < 2000; n++) {
		struct perf_event_sideband arg = request(PROCESS, 0, MMAPS);
		int seen = 0;

		log_reset(&log);
		while (emit_to_log(_metadata, self->fd, &arg, n % 2 ? PAGE : 100 * KB, &log) == 1)
			;
		for_each_status(&log) {
			if (s->map.start == (uintptr_t)start + seen * 4 * PAGE && seen < SLOTS)
				seen += !!(s->map.prot & PROT_EXEC);
		}
		ASSERT_EQ(seen, SLOTS);
	}
}

static bool serve_reads;

/*
 * A FUSE server whose only file is this program. Unless serve_reads is set, it
 * stops answering once that file has been opened.
 */
static void *serve_fuse(void *device)
{
	static char input[128 * KB], data[128 * KB];
	struct fuse_in_header *in = (void *)input;
	int fd = *(int *)device, program = open("/proc/self/exe", O_RDONLY);
	struct fuse_attr root = { .ino = 1, .mode = S_IFDIR | 0755 };
	struct fuse_entry_out entry = {
		.nodeid = 2, .entry_valid = 3600, .attr_valid = 3600,
		.attr = { .ino = 2, .mode = S_IFREG | 0755, .size = PAGE, .nlink = 1 },
	};

	while (read(fd, input, sizeof(input)) > 0) {
		struct fuse_out_header out = { .unique = in->unique };
		struct iovec reply[] = { { &out, sizeof(out) }, { memset(data, 0, PAGE), 0 } };

		if (in->opcode == FUSE_INIT) {
			*(struct fuse_init_out *)data = (struct fuse_init_out){
				.major = 7, .minor = 31, .max_write = PAGE,
			};
			reply[1].iov_len = sizeof(struct fuse_init_out);
		} else if (in->opcode == FUSE_LOOKUP) {
			reply[1] = (struct iovec){ &entry, sizeof(entry) };
		} else if (in->opcode == FUSE_GETATTR) {
			((struct fuse_attr_out *)data)->attr = in->nodeid == 1 ? root : entry.attr;
			reply[1].iov_len = sizeof(struct fuse_attr_out);
		} else if (in->opcode == FUSE_OPEN) {
			reply[1].iov_len = sizeof(struct fuse_open_out);
		} else if (in->opcode == FUSE_READ) {
			reply[1].iov_len = pread(program, data, PAGE, 0);
		} else {
			out.error = -EOPNOTSUPP;
		}

		out.len = sizeof(out) + reply[1].iov_len;
		if (writev(fd, reply, 2) < 0 || (in->opcode == FUSE_OPEN && !serve_reads))
			break;
	}
	return NULL;
}

static char *map_from_fuse(struct __test_metadata *_metadata, int *fd)
{
	*fd = open("/dev/fuse", O_RDWR);
	sprintf(path, "fd=%d,rootmode=40000,user_id=0,group_id=0", *fd);
	if (mkdir("fuse", 0700) || mount("none", "fuse", "fuse", 0, path))
		SKIP(exit(KSFT_SKIP), "needs FUSE");

	start_thread(_metadata, serve_fuse, fd);
	return map_code(_metadata, open("fuse/program", O_RDONLY));
}

TEST_F(maps, build_id_is_read_only_on_request)
{
	static int device;
	struct status *s;
	char *addr;

	serve_reads = true;
	addr = map_from_fuse(_metadata, &device);
	EXPECT_EQ(describe(_metadata, self->fd, addr, 0)->map.ino, 2);
	s = describe(_metadata, self->fd, addr, PERF_SIDEBAND_BUILD_ID_IO);
	EXPECT_TRUE(has_our_build_id(s));
	close(device);
}

/* Only its owner may use a FUSE mount, so that it cannot hold up anybody else. */
TEST_F(maps, file_of_another_user_is_not_read)
{
	static int device;
	char *addr = map_from_fuse(_metadata, &device);

	ASSERT_EQ(setresgid(NOBODY, NOBODY, NOBODY), 0);
	EXPECT_EQ(describe(_metadata, self->fd, addr, PERF_SIDEBAND_BUILD_ID_IO)->map.ino, 2);
	close(device);
}

TEST_F(maps, stalled_file_holds_up_only_the_caller)
{
	struct perf_event_sideband arg = request(PROCESS, getpid(), MMAPS);
	static int device;
	char *addr = map_from_fuse(_metadata, &device);
	pid_t caller = fork();
	int status;

	if (!caller) {
		close(device);
		arg.flags = PERF_SIDEBAND_BUILD_ID_IO;
		_exit(scan(_metadata, self->fd, arg, &log));
	}

	/* Its request is in the queue. */
	ASSERT_EQ(poll(&(struct pollfd){ .fd = device, .events = POLLIN }, 1, -1), 1);
	wait_for_sleep(caller, SYS_ioctl);
	ASSERT_EQ(munmap(addr, PAGE), 0);
	ASSERT_EQ(waitpid(caller, &status, WNOHANG), 0);

	/* The killed caller must leave the ioctl. Closing its files then waits for FUSE. */
	kill(caller, SIGKILL);
	sprintf(path, "/proc/%d/exe", caller);
	while (readlink(path, path + PATH_MAX, PATH_MAX) > 0)
		usleep(1000);
	close(device);
}

TEST_HARNESS_MAIN
