//! Ordinary work for the standard library, in two threads.
use std::collections::HashMap;

#[inline(never)]
fn count_words() -> usize {
    let mut counts = HashMap::new();
    for i in 0..20_000 {
        *counts.entry(format!("word{}", i % 997)).or_insert(0) += 1;
    }
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort();
    words.len()
}

fn main() {
    println!("ready");
    while count_words() == std::thread::spawn(count_words).join().unwrap() {}
}
