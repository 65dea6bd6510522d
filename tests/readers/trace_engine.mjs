// SPDX-License-Identifier: GPL-2.0
// usage: node trace_engine.mjs NODE_MODULES FILE
// Sum the self times in the trees that Chrome's DevTools draws. Prints: thread, slice, nanoseconds.

const [modules, file] = process.argv.slice(2);
const { analyzeTrace } = await import(`${modules}/@paulirish/trace_engine/analyze-trace.mjs`);
const { parsedTrace } = await analyzeTrace(file);
const sums = new Map();

for (const { threads } of parsedTrace.data.Renderer.processes.values()) {
	for (const thread of threads.values()) {
		const nodes = [...thread.tree.roots];

		for (const node of nodes) {
			const key = `${thread.name}\t${node.entry.name}`;

			sums.set(key, (sums.get(key) ?? 0) + node.selfTime * 1000);
			nodes.push(...node.children);
		}
	}
}
for (const [key, ns] of sums)
	console.log(`${key}\t${Math.round(ns)}`);
