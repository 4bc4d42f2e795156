#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| nodenet::fuzzing::conntrack_entry(input));
