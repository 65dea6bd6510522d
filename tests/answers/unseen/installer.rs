// SPDX-License-Identifier: GPL-2.0
// usage: installer BACKOFF_MILLISECONDS CACHE_BYTES

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{mpsc, Arc, Mutex};
use std::thread;
use std::time::Duration;

const PACKAGES: usize = 9;
const FALLBACK: u16 = 7001;

struct Backoff(Duration);

impl Backoff {
    fn wait(&mut self) {
        thread::sleep(self.0);
        self.0 *= 2;
    }
}

fn download(port: u16) -> io::Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.write_all(b"x")?;
    stream.read_exact(&mut [0])
}

#[inline(never)]
fn fetch_with_retry(primary: u16, mut backoff: Backoff) -> io::Result<()> {
    for _ in 0..3 {
        if download(primary).is_ok() {
            return Ok(());
        }
        backoff.wait();
    }
    download(FALLBACK)
}

#[inline(never)]
fn verify_cache(bytes: u64) -> u64 {
    (0..bytes).fold(0, |sum: u64, byte| black_box((sum ^ byte).wrapping_mul(0x100000001b3)))
}

#[inline(never)]
fn draw_progress() {
    loop {
        thread::sleep(Duration::from_millis(80));
        eprint!(".");
    }
}

fn main() -> io::Result<()> {
    let args: Vec<u64> = std::env::args().skip(1).map(|arg| arg.parse().unwrap()).collect();
    let (delay, cached) = (Duration::from_millis(args[0]), args[1]);
    // A port that was just closed refuses connections.
    let primary = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    let queue = Arc::new(Mutex::new(0..PACKAGES));
    let (sender, results) = mpsc::channel();

    thread::spawn(draw_progress);
    for _ in 0..3 {
        let (queue, sender) = (queue.clone(), sender.clone());
        thread::Builder::new().name("download".into()).spawn(move || {
            while queue.lock().unwrap().next().is_some() {
                sender.send(fetch_with_retry(primary, Backoff(delay))).unwrap();
            }
        })?;
    }
    let verifier = thread::spawn(move || verify_cache(cached));
    for result in results.iter().take(PACKAGES) {
        result?;
    }
    verifier.join().unwrap();
    Ok(())
}
