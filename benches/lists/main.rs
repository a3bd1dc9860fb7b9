//! What a shim or a server sees: lists, look-ups by key, and what a read adds to its cipher library.
//! Run it with `benches/versus-go.sh --lists`.

mod allocator;
mod long;
mod single;

use std::env;

use testkit::peer::Peer;

fn main() {
    if allocator::take_turn() {
        return;
    }
    allocator::compare();
    allocator::keep_freed_memory();
    let program = env::var_os("K8S_ENC_PEER").expect("run this with benches/versus-go.sh --lists");
    let mut go = Peer::start(program.as_ref());
    println!("| Measure | Ours | Compared with | Result | Target |\n|---|--:|---|--:|--:|");
    single::reads_against_libraries();
    single::look_ups();
    single::compression_by_key();
    long::writes();
    long::reads(&mut go);
    long::cold_kms(&mut go);
    long::turns();
}

/// What a row's result has to be.
#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

/// Prints one row. Times are in nanoseconds.
fn row(measure: &str, ours: f64, (other, theirs): (&str, f64), (result, unit): (f64, &str), target: Target) {
    let verdict = |is_met| if is_met { "" } else { ", short" };
    let target = match target {
        Target::AtMost(most) => format!("at most {most}{}", verdict(result <= most)),
        Target::AtLeast(least) => format!("at least {least}{}", verdict(result >= least)),
        Target::None => String::new(),
    };
    let digits = if result < 20.0 { 2 } else { 0 };
    println!(
        "| {measure} | {} | {other}, {} | {result:.digits$} {unit} | {target} |",
        shown(ours),
        shown(theirs)
    );
}

fn shown(nanos: f64) -> String {
    match nanos {
        ..1e4 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.1} ms", nanos / 1e6),
    }
}
