//! The CPU time of each process, from Linux's `/proc`. Elsewhere there is none.

use std::fs;

/// `/proc` counts in hundredths of a second.
const MICROSECONDS_PER_TICK: f64 = 10_000.0;

/// The fields after the command's name, which start with the state.
fn stat(pid: u32) -> Option<Vec<f64>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = text.rsplit_once(')')?.1.split_whitespace();
    Some(fields.map(|field| field.parse().unwrap_or(0.0)).collect())
}

pub fn parent(pid: u32) -> Option<u32> {
    Some(stat(pid)?[1] as u32)
}

pub fn of_process(pid: u32) -> Option<f64> {
    Some(stat(pid)?[11..13].iter().sum::<f64>() * MICROSECONDS_PER_TICK)
}

/// A process and its children, whether they have ended or not.
pub fn of_family(pid: u32) -> Option<f64> {
    let names = fs::read_dir("/proc").ok()?.flatten();
    let all = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = all.filter(|child| parent(*child) == Some(pid));
    let own = stat(pid)?[11..15].iter().sum::<f64>() * MICROSECONDS_PER_TICK;
    Some(own + children.filter_map(of_process).sum::<f64>())
}

/// The time that the cores had nothing to do, or waited for the disk.
pub fn idle() -> Option<f64> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    let ticks = text.split_whitespace().skip(4).take(2);
    Some(ticks.flat_map(str::parse::<f64>).sum::<f64>() * MICROSECONDS_PER_TICK)
}
