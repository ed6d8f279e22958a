#![no_main]

#[allow(dead_code)]
#[path = "../switch/tests/exercise/mod.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    exercise::frame(input);
});
