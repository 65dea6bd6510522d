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

static bool ends_command(struct word word)
{
	return word.len && (*word.at == '&' || *word.at == '|' || word.at[word.len - 1] == ';');
}

/* An option or a setting is left whole, and so are a device, a redirection and a class path. */
static struct word base_name(struct word word)
{
	const char *slash = word.len > 1 ? memrchr(word.at, '/', word.len - 1) : NULL;

	if (!slash || *word.at == '-' || word__has(word, '=') ||
	    strstarts(strchr(word.at, '/'), "/dev/") || is_operator(word) ||
	    memmem(word.at, word.len, ".jar:", strlen(".jar:")))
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

/* Only these options of java take the next word. So any other word is a class or its argument. */
static bool is_java_operand(struct word word, struct word before)
{
	static const char * const with_value[] = {
		"-classpath", "-cp", "-p", "--add-exports", "--add-modules", "--add-opens",
		"--add-reads", "--class-path", "--module-path", "--patch-module",
	};

	for (size_t i = 0; i < ARRAY_SIZE(with_value); i++) {
		if (word__is(before, with_value[i]))
			return false;
	}
	return *word.at != '-';
}

/* A class that is too long loses its outer packages. */
static bool append_class(char *buf, struct word word, size_t spare)
{
	while (!append(buf, word, spare)) {
		const char *dot = memchr(word.at, '.', word.len);

		if (!dot || !memchr(dot + 1, '.', word.at + word.len - dot - 1))
			return false;
		word = (struct word){ dot + 1, word.at + word.len - dot - 1 };
	}
	return true;
}

/* As in "if=disk.img", without the directory. */
static bool append_setting(char *buf, struct word word, size_t spare)
{
	int key = strcspn(word.at, "=") + 1;
	struct word value = base_name((struct word){ word.at + key, word.len - key });
	char text[WAITS_LABEL_SIZE];

	if (key + value.len >= WAITS_LABEL_SIZE)
		return false;

	scnprintf(text, sizeof(text), "%.*s%.*s", key, word.at, value.len, value.at);
	return append(buf, (struct word){ text, key + value.len }, spare);
}

/* Add @word if it matters to @tool. Returns false if there is no room for it. */
static bool keep_word(char *buf, struct word tool, struct word before, struct word word,
		      size_t spare)
{
	if (is_operator(word))
		return append(buf, word, spare);
	if (word__is(tool, "dd") && word__has(word, '='))
		return append_setting(buf, word, spare);

	if (word__is(tool, "java")) {
		if (is_java_operand(word, before))
			return append_class(buf, base_name(word), spare);
	} else if (is_operand(word, before)) {
		return append(buf, base_name(word), spare);
	}

	/* The word is left out, but its command still ends here. */
	return word.at[word.len - 1] != ';' || append(buf, (struct word){ ";", 1 }, spare);
}

/* The first word of the script, if @program is a shell with -c among its options. */
static struct word find_script(struct word program)
{
	struct word word = word_after(program), none = { program.at, 0 };
	bool has_script = false;

	if (program.len < 2 || !strstarts(program.at + program.len - 2, "sh") ||
	    word__is(program, "ssh"))
		return none;

	for (; *word.at == '-'; word = word_after(word)) {
		if (word.at[1] == '-')
			continue;

		has_script |= word__has(word, 'c');
		/* As in "-euo pipefail". */
		if (word.at[word.len - 1] == 'o')
			word = word_after(word);
	}
	if (!has_script)
		return none;

	/* Variables for the first command could leave no room for the command itself. */
	while (word__has(word, '=') && word_after(word).len)
		word = word_after(word);
	return word;
}

/* The program, the output, and as many of the first operands as there is room for. */
static void keep_operands(struct word program, char *buf)
{
	struct word tool = base_name(program), script = find_script(tool), output;
	struct word before = program, word = word_after(program);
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
	if (script.len && append(buf, (struct word){ "-c", 2 }, spare))
		word = script;

	output = find_output(word);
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
		} else if (!full) {
			full = !keep_word(buf, tool, before, word, spare);
		}

		/* These may be run by a script, or by a wrapper such as sudo. */
		if (word__is(base_name(word), "java") || word__is(base_name(word), "dd"))
			tool = base_name(word);
		else if (ends_command(word))
			tool = word;
	}
	strcat(buf, MORE);
}

/* Whether a process has given itself a title, as in "postgres: app shop 10.0.0.7(4711) idle". */
bool waits_command__is_title(const char *command)
{
	size_t len = strcspn(command, " ");

	return len && command[len - 1] == ':';
}

/* The numbers in a title tell one client from another, and not what the process does. */
static void keep_title(struct word program, char *buf)
{
	bool full = false;

	*buf = '\0';
	for (struct word word = program; word.len && !full; word = word_after(word)) {
		if (!*buf || (int)strcspn(word.at, "0123456789") >= word.len)
			full = !append(buf, word, strlen(MORE));
	}
	if (full)
		strcat(buf, MORE);
}

/* Returns @buf. */
const char *waits_command__shorten(const char *command, char buf[WAITS_LABEL_SIZE])
{
	struct word program = word_after((struct word){ command, 0 });

	if (waits_command__is_title(command))
		keep_title(program, buf);
	else if (!all_words_fit(program, buf, /*with_directories=*/true) &&
		 !all_words_fit(program, buf, /*with_directories=*/false))
		keep_operands(program, buf);
	return buf;
}
