// SPDX-License-Identifier: GPL-2.0
/* Format the object that a task has waited on as text. */
#include "off-cpu/read/object.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <linux/kernel.h>

#include "off-cpu/read/sample.h"
#include "util/data-symbol.h"
#include "util/symbol.h"
#include "util/utf8.h"

#define NAME_SIZE	(OFF_CPU_NAME_WORDS * sizeof(u64) + 1)
#define END_SIZE	(INET6_ADDRSTRLEN + sizeof("[]:65535"))

static int print_futex(char *buf, size_t size, const char *what,
		       const struct off_cpu_object *object, struct thread *thread)
{
	u64 addr = object->values[OFF_CPU_FUTEX_ADDR], offset;
	struct symbol *sym = thread ? thread__find_variable(thread, addr, &offset) : NULL;

	if (!sym)
		return scnprintf(buf, size, "%s %#llx", what, (unsigned long long)addr);
	if (!offset)
		return scnprintf(buf, size, "%s %s", what, sym->name);

	return scnprintf(buf, size, "%s %s+%#llx", what, sym->name, (unsigned long long)offset);
}

static int print_task(char *buf, size_t size, const char *what, u32 id)
{
	return id ? scnprintf(buf, size, "%s %u", what, id) : scnprintf(buf, size, "%s", what);
}

static int print_file(char *buf, size_t size, const char *what, const struct off_cpu_object *object)
{
	unsigned long long inode = object->values[OFF_CPU_INODE];
	char name[NAME_SIZE];

	if (!*off_cpu_text(name, object->name, OFF_CPU_NAME_WORDS))
		return inode ? scnprintf(buf, size, "%s %llu", what, inode) :
			       scnprintf(buf, size, "%s", what);

	return scnprintf(buf, size, "%s %s%s", what, object->values[OFF_CPU_NAME_CUT] ? "..." : "",
			 name);
}

static int print_file_lock(char *buf, size_t size, const struct off_cpu_object *object)
{
	u32 holder = object->values[OFF_CPU_HOLDER_PID];
	int len = print_file(buf, size, "file lock", object);

	/* If there is an owner, it is the same process, and callers print it. */
	if (holder && !object->owner)
		len += scnprintf(buf + len, size - len, " of process %u", holder);
	return len;
}

static const char *inet_end(char buf[END_SIZE], const __u64 *words, u16 port)
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr addr;

	for (size_t i = 0; i < sizeof(addr); i++)
		addr.s6_addr[i] = words[i / sizeof(*words)] >> (i % sizeof(*words) * 8);

	if (IN6_IS_ADDR_V4MAPPED(&addr))
		scnprintf(buf, END_SIZE, "%s:%u",
			  inet_ntop(AF_INET, &addr.s6_addr[12], text, sizeof(text)), port);
	else
		scnprintf(buf, END_SIZE, "[%s]:%u", inet_ntop(AF_INET6, &addr, text, sizeof(text)),
			  port);
	return buf;
}

static int print_inet(char *buf, size_t size, const char *what, const struct off_cpu_object *object)
{
	u16 local = object->values[OFF_CPU_PORTS] >> 16, remote = object->values[OFF_CPU_PORTS];
	char end[END_SIZE];
	int len = scnprintf(buf, size, "%s %s", what,
			    inet_end(end, &object->values[OFF_CPU_LOCAL_ADDR], local));

	if (remote)
		len += scnprintf(buf + len, size - len, " -> %s",
				 inet_end(end, &object->values[OFF_CPU_REMOTE_ADDR], remote));
	return len;
}

static int print_unix(char *buf, size_t size, const struct off_cpu_object *object)
{
	unsigned long long inode = object->values[OFF_CPU_INODE];
	unsigned long long peer = object->values[OFF_CPU_PEER_INODE];
	int len = scnprintf(buf, size, "unix %llu", inode);
	char name[NAME_SIZE];

	if (peer)
		len += scnprintf(buf + len, size - len, " -> %llu", peer);
	if (*off_cpu_text(name, object->name, OFF_CPU_NAME_WORDS))
		len += scnprintf(buf + len, size - len, " %s%s", name,
				 object->values[OFF_CPU_NAME_CUT] ? "..." : "");
	return len;
}

static int print_semaphore(char *buf, size_t size, const struct off_cpu_object *object)
{
	unsigned long long num = object->values[OFF_CPU_SEM_NUM];
	u32 id = object->values[OFF_CPU_SEM_ID];

	if (num == OFF_CPU_SEVERAL)
		return scnprintf(buf, size, "semaphore set %u", id);

	return scnprintf(buf, size, "semaphore %llu of set %u", num, id);
}

/*
 * Describe @object, but not its owner. @thread is the one that has waited, with its mappings
 * of that time, or NULL. Returns the length, which is 0 if nothing is known.
 */
int off_cpu_object__scnprintf(char *buf, size_t size, const struct off_cpu_object *object,
			      struct thread *thread)
{
	if (!size)
		return 0;

	switch (object->kind) {
	case OFF_CPU_OBJECT_FUTEX:
		return print_futex(buf, size, "futex", object, thread);
	case OFF_CPU_OBJECT_MUTEX:
		return print_futex(buf, size, "mutex", object, thread);
	case OFF_CPU_OBJECT_PI_FUTEX:
		return print_futex(buf, size, "PI futex", object, thread);
	case OFF_CPU_OBJECT_CONDVAR:
		return print_futex(buf, size, "condition variable", object, thread);
	case OFF_CPU_OBJECT_JOIN:
		return print_task(buf, size, "exit of thread", object->values[OFF_CPU_JOINED_TID]);
	case OFF_CPU_OBJECT_FILE:
		return print_file(buf, size, "file", object);
	case OFF_CPU_OBJECT_PIPE:
		return print_file(buf, size, "pipe", object);
	case OFF_CPU_OBJECT_FILE_LOCK:
		return print_file_lock(buf, size, object);
	case OFF_CPU_OBJECT_TCP:
		return print_inet(buf, size, "tcp", object);
	case OFF_CPU_OBJECT_UDP:
		return print_inet(buf, size, "udp", object);
	case OFF_CPU_OBJECT_UNIX:
		return print_unix(buf, size, object);
	case OFF_CPU_OBJECT_CHILD:
		return print_task(buf, size, "child", object->values[OFF_CPU_CHILD_PID]);
	case OFF_CPU_OBJECT_SEMAPHORE:
		return print_semaphore(buf, size, object);
	default:
		*buf = '\0';
		return 0;
	}
}

/* Whether another task must have held @object. A futex or a semaphore may just signal work. */
bool off_cpu_object__is_lock(const struct off_cpu_object *object)
{
	return object->kind == OFF_CPU_OBJECT_MUTEX || object->kind == OFF_CPU_OBJECT_PI_FUTEX ||
	       object->kind == OFF_CPU_OBJECT_FILE_LOCK;
}

/* The field wait_object of perf script. */
int off_cpu_sample__fprintf_object(struct perf_sample *sample, struct thread *thread, FILE *fp)
{
	char text[OFF_CPU_OBJECT_SIZE];
	struct off_cpu_wake wake;

	if (!off_cpu_sample__wake(sample, &wake) ||
	    !off_cpu_object__scnprintf(text, sizeof(text), &wake.object, thread))
		return fprintf(fp, "object: unknown ");

	/* The text may contain the name of a variable, which can be any bytes. */
	utf8_make_printable(text);
	if (!wake.object.owner)
		return fprintf(fp, "object: %s ", text);

	return fprintf(fp, "object: %s, owner %u ", text, (u32)wake.object.owner);
}

/* The field wait_hints of perf script. */
int off_cpu_sample__fprintf_hints(struct perf_sample *sample, FILE *fp)
{
	/* In the order of enum off_cpu_hint. */
	static const char * const names[] = {
		"accepted", "connected", "listening", "ready", "writing", "timed", "killed",
		"throttled", "reading", "polling", "sleeping", "signal", "kthread", "client",
	};
	struct off_cpu_wake wake = {};
	int len = 0;

	off_cpu_sample__wake(sample, &wake);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (wake.hints & (1ULL << i))
			len += fprintf(fp, "%s%s", len ? "," : "hints: ", names[i]);
	}
	len += fprintf(fp, "%s ", len ? "" : "hints: none");

	if (wake.asked)
		len += fprintf(fp, "asked: %llu ", (unsigned long long)wake.asked);
	return len;
}
