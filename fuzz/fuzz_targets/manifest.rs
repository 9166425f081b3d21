#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kernelseal::fuzzing::manifest(input);
});
