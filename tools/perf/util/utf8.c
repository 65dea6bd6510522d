// SPDX-License-Identifier: GPL-2.0
#include "utf8.h"

#include <string.h>

/* The length of the UTF-8 character at @s, or 0 if it is not well-formed per RFC 3629. */
size_t utf8_char_length(const char *s)
{
	const unsigned char *p = (const unsigned char *)s;
	/* These rule out overlong forms, surrogates and what is beyond U+10FFFF. */
	unsigned char low = *p == 0xe0 ? 0xa0 : *p == 0xf0 ? 0x90 : 0x80;
	unsigned char high = *p == 0xed ? 0x9f : *p == 0xf4 ? 0x8f : 0xbf;
	size_t len = *p < 0xe0 ? 2 : *p < 0xf0 ? 3 : 4;

	if (*p < 0x80)
		return 1;
	if (*p < 0xc2 || *p > 0xf4 || p[1] < low || p[1] > high)
		return 0;

	for (size_t i = 2; i < len; i++) {
		if ((p[i] & 0xc0) != 0x80)
			return 0;
	}
	return len;
}

/* How many bytes of @s fit in @size without cutting a character. Meant for "%.*s". */
int utf8_fit(const char *s, int size)
{
	int len = strnlen(s, size);

	while (len && (s[len] & 0xc0) == 0x80)
		len--;
	return len;
}

/* The code of the well-formed character at @s if it is a control character, or 0. */
static unsigned int control_code(const char *s)
{
	const unsigned char *p = (const unsigned char *)s;

	if (*p == 0xc2)
		return p[1] < 0xa0 ? p[1] : 0;

	return *p < ' ' || *p == 0x7f ? *p : 0;
}

/* Put a '?' in the place of each control character, and of each byte that is not UTF-8. */
char *utf8_make_printable(char *s)
{
	char *to = s;
	size_t len;

	for (const char *from = s; *from; from += len ?: 1) {
		len = utf8_char_length(from);
		if (len && !control_code(from)) {
			memmove(to, from, len);
			to += len;
		} else {
			*to++ = '?';
		}
	}
	*to = '\0';
	return s;
}

/* Print @s as a JSON string, with its quotes. A byte that is not UTF-8 becomes U+FFFD. */
void utf8_fputs_json(const char *s, FILE *fp)
{
	static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
	const char *plain = s ?: "";
	size_t len;

	fputc('"', fp);
	for (s = plain; *s; s += len ?: 1) {
		const char *found;

		len = *s & 0x80 ? utf8_char_length(s) : 1;
		if (len && !control_code(s) && *s != '"' && *s != '\\')
			continue;

		fwrite(plain, 1, s - plain, fp);
		plain = s + (len ?: 1);

		found = strchr(special, *s);
		if (found)
			fprintf(fp, "\\%c", letters[found - special]);
		else
			fprintf(fp, "\\u%04x", len ? control_code(s) : 0xfffd);
	}
	fputs(plain, fp);
	fputc('"', fp);
}
