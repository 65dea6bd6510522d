// SPDX-License-Identifier: GPL-2.0
// usage: uploads.js PORT TOKEN_COMMAND TOKEN_PORT SWEEP_MILLISECONDS
'use strict';
const { execFileSync } = require('child_process');
const http = require('http');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

const [port, command, tokenPort, sweep] = process.argv.slice(2);

function expireUploads(period) {
	const stop = new Int32Array(new SharedArrayBuffer(4));

	while (Atomics.wait(stop, 0, 0, period) === 'timed-out')
		parentPort.postMessage(Date.now() - period);
}

function getAccessToken() {
	return execFileSync(command, [tokenPort], { encoding: 'utf8' }).trim();
}

function main() {
	const sweeper = new Worker(__filename, { workerData: Number(sweep) });
	let uploads = [];

	const server = http.createServer(function route(request, response) {
		if (request.url === '/sign')
			uploads.push({ token: getAccessToken(), at: Date.now() });
		response.end(`${uploads.length} done\n`);
	});
	sweeper.on('message', (oldest) => {
		uploads = uploads.filter((upload) => upload.at > oldest);
	});
	sweeper.once('online', () => server.listen(Number(port), '127.0.0.1'));
}

if (isMainThread)
	main();
else
	expireUploads(workerData);
