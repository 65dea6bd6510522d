// SPDX-License-Identifier: GPL-2.0
// A service with a fair pool of two database connections.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{mpsc, Mutex};
use std::thread;
use std::time::Duration;

struct Pool {
    state: Mutex<(Vec<TcpStream>, VecDeque<mpsc::Sender<TcpStream>>)>,
}

static POOL: Pool = Pool { state: Mutex::new((Vec::new(), VecDeque::new())) };

impl Pool {
    fn acquire(&self) -> TcpStream {
        let (sender, turn) = mpsc::channel();
        {
            let (idle, waiters) = &mut *self.state.lock().unwrap();
            if let Some(connection) = idle.pop() {
                return connection;
            }
            waiters.push_back(sender);
        }
        turn.recv().unwrap()
    }

    fn release(&self, connection: TcpStream) {
        let (idle, waiters) = &mut *self.state.lock().unwrap();
        match waiters.pop_front() {
            Some(waiter) => waiter.send(connection).unwrap(),
            None => idle.push(connection),
        }
    }
}

fn connect(port: u16) -> TcpStream {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap()
}

fn round_trip(stream: &mut TcpStream) {
    stream.write_all(b"x").unwrap();
    stream.read_exact(&mut [0]).unwrap();
}

#[inline(never)]
fn deliver_webhook() {
    round_trip(&mut connect(7002));
}

#[inline(never)]
fn drain_outbox() {
    loop {
        let mut connection = POOL.acquire();
        round_trip(&mut connection);
        deliver_webhook();
        round_trip(&mut connection);
        POOL.release(connection);
    }
}

#[inline(never)]
fn push_metrics() {
    let mut stream = connect(7003);
    loop {
        round_trip(&mut stream);
        thread::sleep(Duration::from_millis(20));
    }
}

#[inline(never)]
fn serve_client(mut client: TcpStream) {
    while client.read_exact(&mut [0]).is_ok() {
        let mut connection = POOL.acquire();
        round_trip(&mut connection);
        POOL.release(connection);
        client.write_all(b"x").unwrap();
    }
}

fn main() {
    for _ in 0..2 {
        POOL.release(connect(7001));
        thread::spawn(drain_outbox);
    }
    thread::spawn(push_metrics);
    for client in TcpListener::bind((Ipv4Addr::LOCALHOST, 7000)).unwrap().incoming() {
        thread::spawn(move || serve_client(client.unwrap()));
    }
}
