// SPDX-License-Identifier: GPL-2.0
// Count and sort words, for long enough that the code is compiled.
const counts = new Map();

for (let i = 0; i < 200000; i++) {
	const word = (i * 7919 % 50021).toString(16);

	counts.set(word, (counts.get(word) || 0) + 1);
}
console.log(JSON.stringify([...counts].sort((a, b) => a[1] - b[1])).length);
