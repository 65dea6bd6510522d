# SPDX-License-Identifier: GPL-2.0
# The middle stage of a pipeline is the slowest. The decoys are its neighbours, which also sleep.
. "$src/lib.bash"
kind=job
cause=(geocode)
decoy='export-rows|store-rows'

build() {
	script export-rows <<-'EOF'
	for row in $(seq 30); do sleep "$OTHER_SECONDS"; echo "$row"; done
	EOF
	script geocode <<-'EOF'
	while read -r row; do sleep "$SLOW_SECONDS"; echo "$row"; done
	EOF
	script store-rows <<-'EOF'
	while read -r row; do sleep "$OTHER_SECONDS"; echo "$row"; done
	EOF
	script nightly <<<'export-rows | geocode | store-rows >rows'
}

run() {
	tools_in_memory seq
	SLOW_SECONDS=$(seconds "$CAUSE" 100) OTHER_SECONDS=$(seconds "$DECOY" 40) record_job nightly
}
