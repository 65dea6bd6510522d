/* SPDX-License-Identifier: GPL-2.0 */
/* Children that wait for the test, and the files that tell about them. */
#ifndef SELFTESTS_PERF_EVENTS_TASK_H
#define SELFTESTS_PERF_EVENTS_TASK_H

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "ring.h"

#define KB		1024UL
#define MB		(1024 * KB)
#define NOBODY		65534
#define TRACEFS		"/sys/kernel/tracing/"
#define PARANOID	"/proc/sys/kernel/perf_event_paranoid"
#define CPU1_ONLINE	"/sys/devices/system/cpu/cpu1/online"

/* Read a test parameter from the environment, for sizes that depend on the machine. */
static inline long knob(const char *name, long fallback)
{
	return getenv(name) ? atol(getenv(name)) : fallback;
}

static inline long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long number = -1;

	if (file) {
		if (fscanf(file, "%ld", &number) != 1)
			number = -1;
		fclose(file);
	}
	return number;
}

static inline bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_APPEND);
	bool done = fd >= 0 && write(fd, text, strlen(text)) > 0;

	close(fd);
	return done;
}

/* Copy this program to @path, which is a template for mkstemp(). */
static inline void copy_program(struct __test_metadata *_metadata, char *path, mode_t mode)
{
	int program = open("/proc/self/exe", O_RDONLY), copy = mkstemp(path);
	struct statvfs fs;

	ASSERT_EQ(fstatvfs(copy, &fs), 0);
	if (getuid() || (fs.f_flag & (ST_NOSUID | ST_NOEXEC))) {
		unlink(path);
		SKIP(exit(KSFT_SKIP), "needs root, and setuid programs in /tmp");
	}

	while (sendfile(copy, program, NULL, MB) > 0)
		;
	ASSERT_EQ(fchmod(copy, mode), 0);
	close(program);
	close(copy);
}

/* Like fork(), but the child stays stopped until start_child(). */
static inline pid_t fork_stopped(struct __test_metadata *_metadata)
{
	pid_t pid = fork();

	ASSERT_GE(pid, 0);
	if (pid) {
		ASSERT_EQ(waitpid(pid, NULL, WUNTRACED), pid);
	} else {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		raise(SIGSTOP);
	}
	return pid;
}

static inline void start_child(pid_t pid)
{
	kill(pid, SIGCONT);
}

static inline void expect_exit(struct __test_metadata *_metadata, pid_t pid, int code)
{
	int status;

	ASSERT_EQ(waitpid(pid, &status, 0), pid);
	ASSERT_EQ(status, code << 8);
}

static inline void finish_child(struct __test_metadata *_metadata, pid_t pid)
{
	start_child(pid);
	expect_exit(_metadata, pid, 0);
}

/* Wait until @pid is asleep in the system call @nr. */
static inline void wait_for_sleep(pid_t pid, long nr)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/syscall", pid);
	while (read_number(path) != nr)
		usleep(1000);
}

static inline void kill_child(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

#endif /* SELFTESTS_PERF_EVENTS_TASK_H */
