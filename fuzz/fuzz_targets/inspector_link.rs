#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| nodenet::fuzzing::inspector_link(input));
