// SPDX-License-Identifier: GPL-2.0
/*
 * At each level of perf_event_paranoid, an unprivileged caller gets from the
 * sideband ioctl what /proc gives it, and deferred user data where it would get
 * the same inline.
 */
#define _GNU_SOURCE

#include "sideband.h"
#include "user_data.h"

enum { OWN, ROOTS, NOT_DUMPABLE, SETUID, IN_OWN_USER_NS, NR_TARGETS };

static struct log log;

static void __attribute__((constructor)) stop_at_once(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--stop"))
		_exit(raise(SIGSTOP));
}

FIXTURE(paranoid) {
	char program[32];
	char old_level[16];
	pid_t targets[NR_TARGETS];
	struct perf_event_attr attr;
	/* Opened by root. */
	int passed_fd;
};

FIXTURE_VARIANT(paranoid) {
	const char *level;
};

FIXTURE_VARIANT_ADD(paranoid, minus_1) { "-1" };
FIXTURE_VARIANT_ADD(paranoid, level_0) { "0" };
FIXTURE_VARIANT_ADD(paranoid, level_1) { "1" };
FIXTURE_VARIANT_ADD(paranoid, level_2) { "2" };

static pid_t start_target(struct __test_metadata *_metadata, int kind, const char *program)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		if (kind != ROOTS)
			become_nobody(_metadata);
		if (kind == NOT_DUMPABLE)
			prctl(PR_SET_DUMPABLE, 0);
		if (kind == IN_OWN_USER_NS && unshare(CLONE_NEWUSER))
			_exit(1);
		if (kind == SETUID)
			_exit(execl(program, "paranoid", "--stop", NULL));
		_exit(raise(SIGSTOP));
	}

	ASSERT_EQ(waitpid(pid, &status, WUNTRACED), pid);
	if (!WIFSTOPPED(status))
		SKIP(exit(KSFT_SKIP), "needs user namespaces");
	return pid;
}

FIXTURE_SETUP(paranoid)
{
	self->attr = deferring(_metadata, ALL_USER_DATA, 8 * KB);
	self->passed_fd = status_open(_metadata, status_attr());

	strcpy(self->program, "/tmp/paranoid_XXXXXX");
	copy_program(_metadata, self->program, 04755);
	for (int kind = 0; kind < NR_TARGETS; kind++)
		self->targets[kind] = start_target(_metadata, kind, self->program);

	snprintf(self->old_level, sizeof(self->old_level), "%ld", read_number(PARANOID));
	ASSERT_TRUE(write_text(PARANOID, variant->level));
}

FIXTURE_TEARDOWN_PARENT(paranoid)
{
	write_text(PARANOID, self->old_level);
	unlink(self->program);
	for (int kind = 0; kind < NR_TARGETS && self->targets[kind]; kind++)
		kill(self->targets[kind], SIGKILL);
}

static bool proc_shows_maps(pid_t pid)
{
	char path[64], byte;
	bool shown;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	fd = open(path, O_RDONLY);
	shown = read(fd, &byte, 1) == 1;
	close(fd);
	return shown;
}

/* Returns how many of the targets are shown. */
static int expect_as_proc(struct __test_metadata *_metadata, int fd, const pid_t *targets)
{
	int nr_shown = 0;

	for (int kind = 0; kind < NR_TARGETS; kind++) {
		pid_t pid = targets[kind];
		bool shown = proc_shows_maps(pid);

		for (int scope = THREAD; scope <= SYSTEM; scope++) {
			pid_t asked = scope == SYSTEM ? 0 : pid;
			int ret = scan(_metadata, fd, request(scope, asked, ALL_RECORDS), &log);

			EXPECT_EQ(ret, shown || scope == SYSTEM ? 0 : -EACCES);
			EXPECT_EQ(count_records(&log, PERF_RECORD_MMAP2, pid) > 0, shown);
			EXPECT_EQ(count_records(&log, PERF_RECORD_COMM, pid), shown)
				TH_LOG("target %d, scope %d", kind, scope);
		}
		nr_shown += shown;
	}
	return nr_shown;
}

static int open_error(struct perf_event_attr attr, pid_t pid)
{
	int fd = syscall(SYS_perf_event_open, &attr, pid, pid < 0 ? 0 : -1, -1, 0);

	return fd < 0 ? errno : close(fd);
}

static void expect_as_inline(struct __test_metadata *_metadata, struct perf_event_attr attr,
			     const pid_t *targets)
{
	for (int kind = 0; kind <= NR_TARGETS; kind++) {
		pid_t pid = kind < NR_TARGETS ? targets[kind] : -1;

		for (int user_only = 0; user_only <= 1; user_only++) {
			attr.exclude_kernel = user_only;
			EXPECT_EQ(open_error(attr, pid), open_error(undeferred(attr), pid))
				TH_LOG("target %d", kind);
		}
	}

	/* No paranoid level allows 64 KiB dumps of a whole CPU or of another user's task. */
	attr.sample_stack_user = 64 * KB;
	EXPECT_EQ(open_error(attr, -1), EACCES);
	EXPECT_EQ(open_error(attr, targets[ROOTS]), EACCES);
	EXPECT_EQ(open_error(attr, targets[SETUID]), EACCES);
}

TEST_F(paranoid, plain_user)
{
	int fd;

	become_nobody(_metadata);
	fd = status_open(_metadata, status_attr());
	EXPECT_EQ(expect_as_proc(_metadata, fd, self->targets), 2);
	EXPECT_EQ(expect_as_proc(_metadata, self->passed_fd, self->targets), 2);
	expect_as_inline(_metadata, self->attr, self->targets);
}

/* Capabilities in a user namespace give no access to tasks outside it. */
TEST_F(paranoid, root_of_a_user_namespace)
{
	int fd;

	become_nobody(_metadata);
	ASSERT_EQ(unshare(CLONE_NEWUSER), 0);
	fd = status_open(_metadata, status_attr());
	EXPECT_EQ(expect_as_proc(_metadata, fd, self->targets), 0);
	EXPECT_EQ(expect_as_proc(_metadata, self->passed_fd, self->targets), 0);
	expect_as_inline(_metadata, self->attr, self->targets);
}

TEST_HARNESS_MAIN
