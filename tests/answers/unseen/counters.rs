// SPDX-License-Identifier: GPL-2.0
//! usage: counters PORT

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

type Job = Box<dyn FnOnce() + Send>;

#[inline(never)]
fn worker(jobs: Arc<Mutex<Receiver<Job>>>) {
    loop {
        let job = jobs.lock().unwrap().recv().unwrap();
        job();
    }
}

#[inline(never)]
fn update_counter() -> u64 {
    (0..20_000).fold(0, |sum, n| black_box(sum ^ n))
}

#[inline(never)]
fn save_changes(changes: Receiver<u64>) {
    while let Ok(first) = changes.recv() {
        thread::sleep(Duration::from_millis(200));
        let sum = first + changes.try_iter().sum::<u64>();
        std::fs::write("counters.db", sum.to_string()).unwrap();
    }
}

#[inline(never)]
fn handle_connection(mut client: TcpStream, pool: Sender<Job>, changes: Sender<u64>) {
    while client.read_exact(&mut [0]).is_ok() {
        let (done, result) = channel();
        pool.send(Box::new(move || done.send(update_counter()).unwrap())).unwrap();
        changes.send(result.recv().unwrap()).unwrap();
        client.write_all(b"x").unwrap();
    }
}

fn main() {
    let port: u16 = std::env::args().nth(1).expect("usage: counters PORT").parse().unwrap();
    let (pool, jobs) = channel();
    let (changes, unsaved) = channel();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..6 {
        let jobs = jobs.clone();
        thread::spawn(move || worker(jobs));
    }
    thread::spawn(move || save_changes(unsaved));
    for client in TcpListener::bind(("127.0.0.1", port)).unwrap().incoming() {
        let (pool, changes) = (pool.clone(), changes.clone());
        thread::spawn(move || handle_connection(client.unwrap(), pool, changes));
    }
}
