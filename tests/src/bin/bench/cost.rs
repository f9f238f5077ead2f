//! Time and memory, as Linux accounts for them.

use std::fs::read_to_string;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu: f64,
    pub peak_mib: f64,
}

/// The fastest of three runs.
pub fn of(command: &mut Command) -> Result<Cost> {
    let runs = [once(command)?, once(command)?, once(command)?];
    Ok(runs.into_iter().reduce(|best, run| if run.seconds < best.seconds { run } else { best }).unwrap_or(runs[0]))
}

pub fn once(command: &mut Command) -> Result<Cost> {
    let of_children = || ticks(std::process::id(), 2);
    let (before, started, mut peak_mib) = (of_children()?, Instant::now(), 0.0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            return Ok(Cost { seconds: started.elapsed().as_secs_f64(), cpu: of_children()? - before, peak_mib });
        }
        peak_mib = mib(child.id(), "VmHWM").unwrap_or(peak_mib);
        std::thread::sleep(Duration::from_millis(4));
    }
}

/// The CPU-seconds that a running process has used.
pub fn cpu(process: u32) -> Result<f64> {
    ticks(process, 0)
}

fn ticks(process: u32, skipped: usize) -> Result<f64> {
    let stat = read_to_string(format!("/proc/{process}/stat"))?;
    let after_name = stat.rsplit_once(") ").context("no name")?.1.split(' ');
    Ok(after_name.skip(11 + skipped).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// `VmRSS`, or its peak `VmHWM`.
pub fn mib(process: u32, field: &str) -> Result<f64> {
    let status = read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
}

/// The median and the 99th percentile, in milliseconds.
pub fn percentiles(mut times: Vec<Duration>) -> [f64; 2] {
    times.sort();
    [50, 99].map(|percent| times.get(times.len() * percent / 100).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3))
}
