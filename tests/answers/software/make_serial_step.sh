# SPDX-License-Identifier: GPL-2.0
# All of a parallel build waits for one generated header. The decoy is checks of links, beside it.
. "$src/lib.bash"
kind=job
cause=('tables\.(awk|h)')
decoy=check-links

build() {
	script check-links <<<"sleep \$1"
	cat >tables.awk <<-'EOF'
	BEGIN { for (i = 0; i < ENVIRON["ROWS"]; i++) sum = (sum * 31 + i) % 65521; print "#define SUM " sum }
	EOF
	cat >Makefile <<-'EOF'
	objects := $(addsuffix .o,a b c d e f)
	pages := $(addsuffix .html,a b c)
	all: $(objects) $(pages) ; cat $(objects) >program
	tables.h: ; gawk -f tables.awk >$@
	$(objects): tables.h ; cp $< $@
	$(pages): ; check-links $(CHECK_SECONDS) $@
	EOF
}

run() {
	tools_in_memory make gawk
	cp "$dir"/{Makefile,tables.awk} .
	make -r -n >/dev/null
	ROWS=$(scaled "$CAUSE" 800000) CHECK_SECONDS=$(seconds "$DECOY" 400) record_job make -r -s -j4
}
