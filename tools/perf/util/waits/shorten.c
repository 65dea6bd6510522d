// SPDX-License-Identifier: GPL-2.0
#include "waits/shorten.h"

#include <stdbool.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#define MORE	" ..."

struct word {
	const char *at;
	int len;
};

static struct word word_after(struct word word)
{
	const char *at = word.at + word.len;

	at += strspn(at, " ");
	return (struct word){ at, strcspn(at, " ") };
}

static bool word__is(struct word word, const char *text)
{
	return !strncmp(word.at, text, word.len) && !text[word.len];
}

static bool word__has(struct word word, char c)
{
	return memchr(word.at, c, word.len);
}

/* A shell's operator, such as "&&", "|" or "2>&1", or a redirection with its file. */
static bool is_operator(struct word word)
{
	return strspn(word.at + strspn(word.at, "0123456789"), "&|;<>");
}

/* An option or a setting is left whole, and so are a device and a redirection. */
static struct word base_name(struct word word)
{
	const char *slash = word.len > 1 ? memrchr(word.at, '/', word.len - 1) : NULL;

	if (!slash || *word.at == '-' || word__has(word, '=') ||
	    strstarts(strchr(word.at, '/'), "/dev/") || is_operator(word))
		return word;

	return (struct word){ slash + 1, word.at + word.len - slash - 1 };
}

/* The compiler driver makes up names such as /tmp/ccLoJmeP.s. */
static bool is_temporary(struct word word)
{
	struct word base = base_name(word);

	return *word.at == '/' && strstarts(base.at, "cc") &&
	       strcspn(base.at, ". ") == strlen("ccXXXXXX") && word__has(base, '.');
}

/* What follows an option may be its value, and matters only if it is like the name of a file. */
static bool is_operand(struct word word, struct word before)
{
	static const char * const side_files[] = {
		"-MD", "-MF", "-MMD", "-MQ", "-MT", "-dumpbase", "-dynamic-linker", "-include",
		"-plugin",
	};
	struct word base = base_name(word);

	if (*word.at == '-' || is_temporary(word) || (word__has(word, '=') && word__has(word, '/')))
		return false;
	if (*before.at != '-' || word__has(before, '=') || word__has(before, ';'))
		return *base.at != '.' || base.len <= 2;

	for (size_t i = 0; i < ARRAY_SIZE(side_files); i++) {
		if (word__is(before, side_files[i]))
			return false;
	}
	return *base.at != '.' && word__has(base, '.') && !word__has(base, '=');
}

/* The first "-o FILE", which names the target of a step in a build. */
static struct word find_output(struct word word)
{
	while (word.len && !word__is(word, "-o"))
		word = word_after(word);

	if (is_temporary(word_after(word)) || !word_after(word).len)
		word.len = 0;
	return word;
}

/* Add @word to the text in @buf, if that leaves @spare bytes. */
static bool append(char *buf, struct word word, size_t spare)
{
	size_t used = strlen(buf);

	if (used + !!used + word.len + spare >= WAITS_LABEL_SIZE)
		return false;

	scnprintf(buf + used, WAITS_LABEL_SIZE - used, "%s%.*s", used ? " " : "", word.len,
		  word.at);
	return true;
}

static bool all_words_fit(struct word program, char *buf, bool with_directories)
{
	*buf = '\0';
	for (struct word word = program; word.len; word = word_after(word)) {
		if (!append(buf, with_directories && *buf ? word : base_name(word), 0))
			return false;
	}
	return true;
}

/* The program, the output, and as many of the first operands as there is room for. */
static void keep_operands(struct word program, char *buf)
{
	struct word output = find_output(program), before = program, word = word_after(program);
	size_t spare = strlen(MORE);
	bool full = false;

	program = base_name(program);
	if (program.len >= (int)(WAITS_LABEL_SIZE - spare)) {
		/* Not within a character of UTF-8. */
		program.len = WAITS_LABEL_SIZE - spare - 1;
		while (program.len && (program.at[program.len] & 0xc0) == 0x80)
			program.len--;
	}
	*buf = '\0';
	append(buf, program, spare);

	/* What follows a shell's -c is a script, and not a value. */
	if (word__is(word, "-c") && program.len >= 2 &&
	    strstarts(program.at + program.len - 2, "sh") && append(buf, word, spare))
		word = word_after(word);

	if (output.len)
		spare += strlen(" -o ") + base_name(word_after(output)).len;
	if (strlen(buf) + spare >= WAITS_LABEL_SIZE) {
		output.len = 0;
		spare = strlen(MORE);
	}

	for (; word.len; before = word, word = word_after(word)) {
		if (output.len && word.at == output.at) {
			spare = strlen(MORE);
			append(buf, word, spare);
			word = word_after(word);
			append(buf, base_name(word), spare);
		} else if (!full && (is_operator(word) || is_operand(word, before))) {
			full = !append(buf, base_name(word), spare);
		} else if (!full && word.at[word.len - 1] == ';') {
			/* The word is left out, but its command still ends here. */
			full = !append(buf, (struct word){ ";", 1 }, spare);
		}
	}
	strcat(buf, MORE);
}

/* Returns @buf. */
const char *waits_command__shorten(const char *command, char buf[WAITS_LABEL_SIZE])
{
	struct word program = word_after((struct word){ command, 0 });

	if (!all_words_fit(program, buf, /*with_directories=*/true) &&
	    !all_words_fit(program, buf, /*with_directories=*/false))
		keep_operands(program, buf);
	return buf;
}
