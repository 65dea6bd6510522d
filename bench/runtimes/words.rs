// SPDX-License-Identifier: GPL-2.0
//! Count and sort words in two threads.
use std::collections::BTreeMap;

fn count(seed: u64) -> usize {
    let mut counts = BTreeMap::new();

    for i in 0..200_000 {
        *counts.entry(format!("{:x}", (i + seed) * 7919 % 50_021)).or_insert(0) += 1;
    }
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort_by_key(|(word, count)| (*count, word.len()));
    words.len()
}

fn main() {
    let other = std::thread::spawn(|| count(1));

    println!("{}", count(2) + other.join().unwrap());
}
