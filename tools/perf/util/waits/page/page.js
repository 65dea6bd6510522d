// SPDX-License-Identifier: GPL-2.0
/*
 * Draw the chains as a flame graph. The lines come sorted, so each box stands for a range of
 * them, and its place and width follow from sums up to each line. Names only ever go into
 * textContent or onto the canvas.
 */
"use strict";

const ROW = 18, MAX_ROWS = 800, MIN_WIDTH = 0.5, MIN_LABEL = 24;

const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const canvas = $("graph");
const style = getComputedStyle(document.documentElement);
const colour = name => style.getPropertyValue("--" + name);

/* An idle line counts under cause 0, which no chain has. */
const causes = ["idle", ...data.causes.slice(1)];
const names = data.names;
const lines = [];

/* The boxes in preorder. Those of a subtree end before .end, and its lines before .last. */
const box = { name: [], parent: [], first: [], last: [], end: [] };

/* For each cause, and for all of them: the time before each line. */
let sums, total;
let zoomed = 0, chosen = 0, drawn = [];
/* Whether each name matches the search, and the outermost boxes that do, the widest first. */
let matches = [], found = [], nextFound = 0;

const addName = text => names.push(text, "") / 2 - 1;
const fullName = b => names[2 * box.name[b]];
const shortName = b => fullName(b) === "--" ? "waits for" : names[2 * box.name[b] + 1] || fullName(b);
const timeOf = (b, sum = total) => sum[box.last[b]] - sum[box.first[b]];

function buildTree() {
	const leaves = data.causes.map(cause => addName("[" + cause + "]"));
	const path = [];

	function open(name) {
		box.parent.push(path.length ? path[path.length - 1] : 0);
		box.first.push(lines.length);
		box.last.push(0);
		box.end.push(0);
		path.push(box.name.push(name) - 1);
	}

	function close(depth) {
		while (path.length > depth) {
			const b = path.pop();

			box.last[b] = lines.length;
			box.end[b] = box.name.length;
		}
	}

	if (data.towers.length > 1)
		open(addName("all changes"));

	const base = path.length;

	for (const tower of data.towers) {
		close(base);
		open(addName(tower.title));
		for (const line of tower.lines) {
			close(base + 1 + line[3]);
			for (let i = 4; i < line.length; i++)
				open(line[i]);
			open(leaves[line[1]]);
			lines.push({ ns: line[0] / tower.per, cause: line[2] ? 0 : line[1] });
		}
	}
	close(0);
}

function addUp() {
	const withIdle = $("idle").checked;

	total = new Float64Array(lines.length + 1);
	sums = causes.map(() => new Float64Array(lines.length + 1));
	lines.forEach((line, i) => {
		const ns = line.cause || withIdle ? line.ns : 0;

		total[i + 1] = total[i] + ns;
		for (let cause = 0; cause < sums.length; cause++)
			sums[cause][i + 1] = sums[cause][i] + (cause === line.cause ? ns : 0);
	});
}

function formatTime(ns) {
	const [unit, size] = ns >= 1e9 ? ["s", 1e9] : ns >= 1e6 ? ["ms", 1e6] : ["us", 1e3];

	return Number((ns / size).toPrecision(3)) + " " + unit;
}

const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(1) + "%";

/* As [cause, time], the largest first. */
function causesOf(b) {
	return causes.map((cause, i) => [cause, timeOf(b, sums[i])])
		.filter(part => part[1] > 0).sort((x, y) => y[1] - x[1]);
}

function childrenOf(b) {
	const children = [];

	for (let child = b + 1; child < box.end[b]; child = box.end[child]) {
		if (timeOf(child) > 0)
			children.push(child);
	}
	return children;
}

function layOut(width) {
	const scale = width / timeOf(zoomed), origin = total[box.first[zoomed]];
	const above = [];

	for (let b = zoomed; b; b = box.parent[b])
		above.unshift(box.parent[b]);
	drawn = timeOf(zoomed) ? [...above, zoomed].map((b, row) => ({ b, row, x: 0, width })) : [];

	for (let i = above.length; i < drawn.length && drawn[i].row < MAX_ROWS; i++) {
		for (const b of childrenOf(drawn[i].b)) {
			if (timeOf(b) * scale >= MIN_WIDTH)
				drawn.push({
					b, row: drawn[i].row + 1, width: timeOf(b) * scale,
					x: (total[box.first[b]] - origin) * scale,
				});
		}
	}
}

function drawBox(context, colours, { b, row, x, width }) {
	const isLink = fullName(b) === "--";

	context.fillStyle = matches[box.name[b]] ? colours.match : isLink ? "#444c56" :
			    colours[causesOf(b)[0][0]];
	context.fillRect(x, row * ROW, Math.max(width - 1, MIN_WIDTH), ROW - 1);
	if (width >= MIN_LABEL) {
		const room = Math.floor((width - 8) / context.measureText("m").width);
		const name = shortName(b);

		context.fillStyle = isLink ? "#fff" : "#1b1f24";
		context.fillText(name.length > room ? name.slice(0, room - 1) + "\u2026" : name,
				 x + 4, row * ROW + 13);
	}
	if (b === chosen)
		context.strokeRect(x + 1, row * ROW + 1, Math.max(width - 3, 1), ROW - 3);
}

function describe(b) {
	const parts = causesOf(b).map(part => part[0] + " " + percent(part[1], timeOf(b)));

	$("status").textContent = !timeOf(b) ? "There are no chains to show." :
		`${formatTime(timeOf(b))}, ${percent(timeOf(b), timeOf(0))}: ${fullName(b)} (${parts.join(", ")})`;
}

function draw() {
	const width = canvas.clientWidth, ratio = window.devicePixelRatio;
	const context = canvas.getContext("2d"), colours = {};

	for (const name of [...causes, "match"])
		colours[name] = colour(name);

	layOut(width);
	const height = (drawn.length ? drawn[drawn.length - 1].row + 1 : 0) * ROW;

	canvas.style.height = height + "px";
	canvas.width = width * ratio;
	canvas.height = height * ratio;
	context.scale(ratio, ratio);
	context.font = "12px monospace";
	context.lineWidth = 2;
	drawn.forEach(place => drawBox(context, colours, place));
	describe(chosen);
}

function zoom(b) {
	zoomed = b;
	chosen = b;
	draw();
}

function search() {
	const text = $("search").value.trim().toLowerCase();

	matches = [];
	for (let i = 0; i < names.length; i += 2)
		matches.push(text !== "" && (names[i] + "\n" + names[i + 1]).toLowerCase().includes(text));

	found = [];
	nextFound = 0;
	for (let b = 0; text && b < box.name.length; b = matches[box.name[b]] ? box.end[b] : b + 1) {
		if (matches[box.name[b]] && timeOf(b) > 0)
			found.push(b);
	}
	found.sort((x, y) => timeOf(y) - timeOf(x));

	const ns = found.reduce((sum, b) => sum + timeOf(b), 0);

	$("found").textContent = text && `${formatTime(ns)}, ${percent(ns, timeOf(0))}`;
	draw();
}

function addElement(parent, tag, className, text) {
	const element = parent.appendChild(document.createElement(tag));

	element.className = className;
	element.textContent = text;
	return element;
}

function update() {
	addUp();
	$("legend").textContent = "";
	for (const [cause] of causesOf(0))
		addElement($("legend"), "span", "", cause).style.background = colour(cause);
	if (!timeOf(zoomed) || !timeOf(chosen))
		zoomed = chosen = 0;
	search();
}

/* Both of its axes are logarithmic, so that one slow round shows beside a million others. */
function drawHistogram() {
	const most = Math.max(...data.histogram.map(bucket => bucket[2]));
	const step = Math.ceil(data.histogram.length / 12);

	$("rounds").hidden = !data.histogram.length;
	data.histogram.forEach(([from, to, count, slow], i) => {
		const bar = addElement($("histogram"), "div", slow ? "slow" : "", "");

		bar.style.height = 100 * Math.log1p(count) / Math.log1p(most) + "%";
		bar.title = `${count} from ${formatTime(from)} to ${formatTime(to)}`;
		addElement(bar, "span", "count", count || "");
		addElement(bar, "span", "length", i % step ? "" : formatTime(from));
	});
}

function boxAt(event) {
	const row = Math.floor(event.offsetY / ROW);

	return drawn.find(place => place.row === row && place.x <= event.offsetX &&
			  event.offsetX < place.x + place.width);
}

function neighbour(key) {
	const siblings = chosen ? childrenOf(box.parent[chosen]) : [];
	const at = siblings.indexOf(chosen);

	return {
		ArrowUp: box.parent[chosen],
		ArrowDown: childrenOf(chosen).sort((x, y) => timeOf(y) - timeOf(x))[0],
		ArrowLeft: siblings[at - 1],
		ArrowRight: siblings[at + 1],
	}[key];
}

function move(key) {
	const b = neighbour(key);

	if (b === undefined)
		return;

	chosen = b;
	if (!drawn.some(place => place.b === b))
		zoomed = b;
	draw();
}

function onKey(event) {
	const isTyping = event.target === $("search");

	if (event.ctrlKey || event.altKey || event.metaKey)
		return;

	if (event.key === "Escape") {
		$("search").value = "";
		canvas.focus();
		zoomed = chosen = 0;
		search();
	} else if (isTyping && event.key === "Enter" && found.length) {
		zoom(found[nextFound++ % found.length]);
	} else if (!isTyping && event.key === "/") {
		$("search").focus();
	} else if (!isTyping && event.key === "i") {
		$("idle").click();
	} else if (event.target === canvas && event.key === "Enter") {
		zoom(chosen);
	} else if (event.target === canvas && event.key.startsWith("Arrow")) {
		move(event.key);
	} else {
		return;
	}
	event.preventDefault();
}

canvas.addEventListener("mousemove", event => describe((boxAt(event) || { b: chosen }).b));
canvas.addEventListener("click", event => boxAt(event) && zoom(boxAt(event).b));
document.addEventListener("keydown", onKey);
window.addEventListener("resize", draw);
$("search").addEventListener("input", search);
$("idle").addEventListener("change", update);
$("reset").addEventListener("click", () => zoom(0));

buildTree();
$("switch").hidden = lines.every(line => line.cause);
drawHistogram();
update();
