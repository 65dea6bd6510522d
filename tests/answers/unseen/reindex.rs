// SPDX-License-Identifier: GPL-2.0
// usage: reindex MILLISECONDS, the time between two frames of the progress bar.
use std::hint::black_box;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const SHARDS: usize = 4;

#[inline(never)]
fn fetch_segment() -> u8 {
    let mut store = TcpStream::connect("127.0.0.1:7001").unwrap();
    let mut segment = [0];
    store.write_all(b"x").unwrap();
    store.read_exact(&mut segment).unwrap();
    segment[0]
}

#[inline(never)]
fn index_shard(cold: bool) {
    let seed = if cold { fetch_segment() } else { 1 };
    black_box((0..300_000).fold(u64::from(seed), |hash, term| {
        black_box(hash.rotate_left(5) ^ term)
    }));
}

#[inline(never)]
fn draw_bar(done: &AtomicUsize, frame: Duration) {
    loop {
        let count = done.load(Ordering::Acquire);
        eprint!("\r{count}/{SHARDS}");
        if count == SHARDS {
            return;
        }
        thread::sleep(frame);
    }
}

fn main() {
    let frame = Duration::from_millis(std::env::args().nth(1).unwrap().parse().unwrap());
    for round in 0..5 {
        let done = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let bar = scope.spawn(move || draw_bar(done, frame));
            for shard in 0..SHARDS {
                scope.spawn(move || {
                    index_shard(shard == round % SHARDS);
                    done.fetch_add(1, Ordering::Release);
                });
            }
            bar.join().unwrap();
        });
    }
}
