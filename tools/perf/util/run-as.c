// SPDX-License-Identifier: GPL-2.0
#include "run-as.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/zalloc.h>

#include "debug.h"
#include "target.h"

/* The name is NULL without the option. */
static struct {
	char *name, *home;
	uid_t uid;
	gid_t gid;
} user;

/* @name may be a number. Returns 0, or a negative error after a message. */
int run_as__set(const char *name)
{
	uid_t uid = *name ? parse_uid(name) : UINT_MAX;
	struct passwd *entry = uid == UINT_MAX ? NULL : getpwuid(uid);

	if (!entry) {
		pr_err("--run-as: there is no user '%s'. Give a name or a number from /etc/passwd.\n",
		       name);
		return -EINVAL;
	}
	if (geteuid() == uid)
		return 0;
	if (geteuid()) {
		pr_err("--run-as works only for root. Use sudo, or leave it out.\n");
		return -EPERM;
	}

	zfree(&user.name);
	zfree(&user.home);
	user.name = strdup(entry->pw_name);
	user.home = strdup(entry->pw_dir);
	user.uid = uid;
	user.gid = entry->pw_gid;
	return user.name && user.home ? 0 : -ENOMEM;
}

bool run_as__is(uid_t uid)
{
	return user.name && user.uid == uid;
}

/* Call this in the workload's process, just before the exec. Returns 0, or -1 with errno. */
int run_as__become(void)
{
	if (!user.name)
		return 0;

	return setenv("HOME", user.home, /*overwrite=*/1) ?: setenv("USER", user.name, 1) ?:
	       setenv("LOGNAME", user.name, 1) ?: initgroups(user.name, user.gid) ?:
	       setgid(user.gid) ?: setuid(user.uid);
}

/*
 * As open() with O_CREAT. Only a file that this call has made is given away: the user may have
 * put a link to any other in its place.
 */
int run_as__create(const char *path, int flags, mode_t mode)
{
	int fd = user.name ? open(path, flags | O_CREAT | O_EXCL, mode) : -1;

	if (fd < 0)
		return open(path, flags | O_CREAT, mode);

	if (fchown(fd, user.uid, user.gid))
		pr_warning("Failed to give %s to %s: %m\n", path, user.name);
	return fd;
}
