# SPDX-License-Identifier: GPL-2.0
# Six workers compute at once, and there is one CPU. The decoy is a periodic sleeper.
. "$src/lib.sh"
kind=server
cause=('(waiting|waited|waits?) for (a|the) CPU' 'render_tile|tile_worker')
decoy='expire_tiles|throttl'
build() { compile tiles.c client.c; }
run() { serve tiles 6 6 0; }
