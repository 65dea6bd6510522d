// SPDX-License-Identifier: GPL-2.0
// An HTTP server. Arguments: port, the upstream's port, rounds of a hash, milliseconds of an interval.
'use strict';
const http = require('http');

const [port, upstream, rounds, interval] = process.argv.slice(2).map(Number);
const agent = new http.Agent({ keepAlive: true });
let sweeps = 0;

function sweepSessions() {
  sweeps++;
}

function hashPassword() {
  let hash = sweeps;
  for (let i = 0; i < rounds; i++)
    hash = (Math.imul(hash, 31) + (hash >>> 7) + i) | 0;
  return hash;
}

function fetchStock(response) {
  http.get({ host: '127.0.0.1', port: upstream, agent }, (reply) => {
    reply.resume().on('end', () => response.end('done\n'));
  });
}

function route(request, response) {
  if (request.url === '/stock')
    fetchStock(response);
  else if (request.url === '/login')
    response.end(`${hashPassword()} done\n`);
  else
    response.end('done\n');
}

setInterval(sweepSessions, interval);
http.createServer(route).listen(port, '127.0.0.1');
