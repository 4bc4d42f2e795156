#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| nodenet::fuzzing::dns_reply(input));
