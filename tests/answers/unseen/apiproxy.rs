// SPDX-License-Identifier: GPL-2.0
//! usage: apiproxy PORT TOKEN_US SWEEP_US

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

struct Semaphore(Mutex<u32>, Condvar);

impl Semaphore {
    const fn new() -> Self {
        Self(Mutex::new(0), Condvar::new())
    }

    #[inline(never)]
    fn down(&self) {
        *self.1.wait_while(self.0.lock().unwrap(), |n| *n == 0).unwrap() -= 1;
    }

    fn up(&self, most: u32) {
        let mut count = self.0.lock().unwrap();
        *count = most.min(*count + 1);
        drop(count);
        self.1.notify_one();
    }
}

fn checksum(rounds: u64) {
    black_box((0..rounds).fold(0u64, |sum, n| black_box(sum.rotate_left(3) ^ n)));
}

struct RateLimiter(Semaphore);

impl RateLimiter {
    #[inline(never)]
    fn acquire(&self) {
        self.0.down();
        black_box(self);
    }

    #[inline(never)]
    fn refill(&self, period: Duration) {
        loop {
            thread::sleep(period);
            self.0.up(2);
        }
    }
}

struct Janitor(Semaphore);

impl Janitor {
    #[inline(never)]
    fn schedule(&self, period: Duration) {
        loop {
            thread::sleep(period);
            self.0.up(1);
        }
    }

    #[inline(never)]
    fn expire_sessions(&self) {
        loop {
            self.0.down();
            checksum(300_000);
        }
    }
}

static LIMITER: RateLimiter = RateLimiter(Semaphore::new());
static JANITOR: Janitor = Janitor(Semaphore::new());

#[inline(never)]
fn call_api(mut client: TcpStream) {
    LIMITER.acquire();
    checksum(30_000);
    client.write_all(b"x").unwrap();
}

#[inline(never)]
fn serve_connection(mut client: TcpStream) {
    while client.read_exact(&mut [0]).is_ok() {
        let reply = client.try_clone().unwrap();
        thread::spawn(move || call_api(reply));
    }
}

fn main() {
    let args: Vec<u64> = std::env::args().skip(1).map(|a| a.parse().unwrap()).collect();
    let [port, token_us, sweep_us] = args[..] else {
        panic!("usage: apiproxy PORT TOKEN_US SWEEP_US");
    };
    thread::spawn(move || LIMITER.refill(Duration::from_micros(token_us)));
    thread::spawn(move || JANITOR.schedule(Duration::from_micros(sweep_us)));
    for _ in 0..6 {
        thread::spawn(|| JANITOR.expire_sessions());
    }
    for client in TcpListener::bind(("127.0.0.1", port as u16)).unwrap().incoming() {
        thread::spawn(move || serve_connection(client.unwrap()));
    }
}
