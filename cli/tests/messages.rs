//! What the program prints, as snapshots. After a change of wording, run this with `TRYCMD=overwrite`, and read the diff.

#[test]
fn the_messages_are_as_in_their_snapshots() {
    trycmd::TestCases::new().env("ETCDCTL_ENDPOINTS", "").case("tests/cmd/*.trycmd");
}
