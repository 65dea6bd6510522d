# SPDX-License-Identifier: GPL-2.0
# About one request in 64 fills the young generation and waits for its collection.
# Every request applies discounts.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=('collecting garbage')
decoy=applyDiscounts
build() { compile latency.c; build_java Baskets; }

run() {
	use_java
	# A heap of fixed size keeps the collections evenly spaced.
	start java -Xms64m -Xmx64m -Xmn24m -XX:SurvivorRatio=4 -Djava.net.preferIPv4Stack=true Baskets "$port"
	record_requests 400 3 800 6000
}
