// SPDX-License-Identifier: GPL-2.0
// usage: rollout.js MILLISECONDS
'use strict';
const { spawn } = require('child_process');
const { once } = require('events');
const { writeFileSync } = require('fs');

function settle(ms) {
	return new Promise(resolve => setTimeout(resolve, ms));
}

async function rollOut(delay) {
	const watcher = spawn('watch-events', ['7001'], { stdio: ['ignore', 'pipe', 'inherit'] });
	const events = [];

	watcher.stdout.on('data', line => events.push(line));
	for (const zone of ['north', 'east', 'south', 'west']) {
		writeFileSync(`${zone}.release`, '2\n');
		await settle(delay);
	}
	watcher.kill();
	await once(watcher, 'close');
	writeFileSync('events.log', Buffer.concat(events));
}

rollOut(Number(process.argv[2]));
