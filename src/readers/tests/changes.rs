//! Changes in an output that a probe must notice, and those that it must not mind.

use super::*;

#[track_caller]
fn assert_rereads(original: &str, again: &str, expected: &[&str]) {
    assert_eq!(shown(&rerun(original, again)), expected, "{again}");
}

#[test]
fn a_value_of_several_words_is_read_whole() {
    for tactic in ["tensor-core (fallback to scalar)", "tensor-core -> scalar", "cublas gemm 128x128"] {
        let (line, read) = (format!("tactic: {tactic}"), format!("tactic = {tactic}"));
        assert_rereads("tactic: tensor-core", &line, &[&read]);
        assert_reads(&line, &[&read]);
        assert_rereads("tactic: wmma, time: 1.5 ms", &format!("{line}, time: 2.5 ms"), &[&read, "time = 2.5 ms"]);
    }
    assert_rereads("checksum: 12 34 56", "checksum: 12 34 57", &["checksum = 12 34 57"]);
    assert_rereads("checksum: 12", "checksum: 12 34", &[]);
    assert_reads("Kernel: Linux 6.1.0 x86_64\ntime: 1.5 ms", &["time = 1.5 ms"]);
}

#[test]
fn faster_is_not_slower() {
    assert_rereads("b is 2.004x faster", "b is 2.004x slower", &[]);
    assert_eq!(rerun("b is 2.004x faster", "b is 2.1x faster").numbers.len(), 1);
}
