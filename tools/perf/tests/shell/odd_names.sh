#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Names that are not text stay text (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# A quote, a backslash, a semicolon, a newline, two escape sequences, a stray byte and an e acute.
odd=$'"\\;\n\e[m\xc2\x9b\xff\xc3\xa9'
shown=$'"\\;??[m??\xc3\xa9'
folded=${shown/;/:}

# expect_text FILE PART...
expect_text() {
	local part

	iconv -f UTF-8 -t UTF-8 "$1" >/dev/null || fail "$1 is not UTF-8"
	! LC_ALL=C grep -aP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]' "$1" >/dev/null ||
		fail "$1 has a control character"
	for part in "${@:2}"; do
		LC_ALL=C grep -qaF -- "$part" "$1" || fail "$1 lacks $part: $(head -c 4000 "$1")"
	done
}

expect_folded() {
	expect_text "$@"
	! LC_ALL=C grep -av '^[^;].*;.* [0-9][0-9]*$' "$1" || fail "$1 has a broken line"
}

expect_json() {
	expect_text "$@"
	python3 -c 'import json, sys; json.load(open(sys.argv[1], encoding="utf-8"))' "$1"
}

run_script() {
	perf script -i "$dir/data" -s "$(dirname "$0")/../../scripts/python/$1.py" -- "${@:2}"
}

test_names() {
	local json=$'\\"\\\\;\\n\\u001b[m\\u009b\\ufffd\xc3\xa9'

	need cc
	need objcopy
	need python3
	cc -w -O1 -fno-inline -fno-optimize-sibling-calls -x c -o "$dir/plain" - <<-'EOF'
	#include <fcntl.h>
	#include <stdio.h>
	#include <string.h>
	#include <unistd.h>

	void function(void)
	{
		usleep(200000);
	}

	int parent_sleeps(void)
	{
		char text[512] = "";
		int fd;

		sprintf(text, "/proc/%d/stat", getppid());
		fd = open(text, O_RDONLY);
		read(fd, text, sizeof(text) - 1);
		close(fd);
		return !!strstr(text, ") S ");
	}

	int main(int argc, char **argv)
	{
		int fd = open(argv[1], O_RDWR);
		char byte = 0;

		if (fork())
			return read(fd, &byte, 1) != 1;
		while (!parent_sleeps())
			usleep(1000);
		function();
		return write(fd, &byte, 1) != 1;
	}
	EOF
	objcopy --redefine-sym "function=f$odd" "$dir/plain" "$dir/t$odd"
	mkfifo "$dir/p$odd"
	waits_record -- "$dir/t$odd" "$dir/p$odd" "</script>"
	expect_text "$dir/err"

	answer report --under main
	expect_text "$dir/answer" "/p$shown" "[t$shown"
	answer report --under "f$shown"
	expect_text "$dir/answer" "f$shown < main"
	answer path
	expect_text "$dir/answer" "t${shown:0:3}"
	fold_chains report --all
	expect_folded "$dir/chains" ";--;t$folded;" ";f$folded;"

	perf script -i "$dir/data" -F tid,waker,wait_object >"$dir/fields"
	expect_text "$dir/fields" "\"t$shown\"" "/p$shown"

	perf waits timeline -i "$dir/data" -o "$dir/timeline"
	expect_json "$dir/timeline" $'"f\\"\\\\;??[m??\xc3\xa9 [timer]"'
	perf data convert -i "$dir/data" --to-json "$dir/json"
	expect_json "$dir/json" "\"t$json\"" "\"f$json\""

	perf check feature -q libpython || skip "needs Python scripting"
	export PERF_EXEC_PATH=${PERF_EXEC_PATH:-$(dirname "$0")/../..}
	run_script stackcollapse --event offcpu-time >"$dir/collapsed"
	expect_folded "$dir/collapsed" $'t"\\:??[m?\xef\xbf\xbd\xc3\xa9;'

	echo '<script>[/** @options_json **/, /** @flamegraph_json **/]</script>' >"$dir/template"
	run_script flamegraph -i "$dir/data" --template "$dir/template" -o "$dir/page"
	expect_text "$dir/page" '\u003c/script>'
	expect "ends of the script" "$(grep -o '</script>' "$dir/page" | wc -l)" 1
}

run_cases "$@"
