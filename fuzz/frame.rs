//! Fuzzes the packet parser and the actions that edit a frame.

#![no_main]

// The module is shared with the other target, whose half is unused here.
#[allow(dead_code)]
#[path = "../switch/tests/exercise/mod.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    exercise::frame(input);
});
