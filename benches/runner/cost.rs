//! What one run of a program costs.

use std::process::{Command, Stdio};
use std::time::Instant;

/// As the first argument, it makes this program run and measure the rest.
pub(crate) const MEASURE: &str = "--measure";

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) cpu_seconds: f64,
    pub(crate) wall_seconds: f64,
    pub(crate) megabytes: f64,
}

impl Cost {
    /// Runs `program` below a new process, since the system adds up the use of all of a process's children.
    pub(crate) fn of(program: &Command) -> Self {
        let mut parent = Command::new(std::env::current_exe().unwrap());
        parent
            .arg(MEASURE)
            .arg(program.get_program())
            .args(program.get_args());
        parent.env_clear().envs(
            program
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let output = parent
            .current_dir(program.get_current_dir().unwrap())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{program:?} failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let [cpu_seconds, wall_seconds, megabytes] =
            serde_json::from_slice(&output.stdout).unwrap();
        Self {
            cpu_seconds,
            wall_seconds,
            megabytes,
        }
    }

    pub(crate) fn median(costs: &[Self]) -> Self {
        let median = |part: fn(&Self) -> f64| {
            let mut values: Vec<_> = costs.iter().map(part).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            cpu_seconds: median(|cost| cost.cpu_seconds),
            wall_seconds: median(|cost| cost.wall_seconds),
            megabytes: median(|cost| cost.megabytes),
        }
    }
}

/// Runs the command, which must succeed, and prints what it cost.
pub(crate) fn measure(command: &[String]) {
    let started = Instant::now();
    let status = Command::new(&command[0])
        .args(&command[1..])
        .stdout(Stdio::null())
        .status()
        .unwrap();
    let wall_seconds = started.elapsed().as_secs_f64();
    assert!(status.success(), "{status}");
    let (cpu_seconds, megabytes) = used_by_children();
    println!("[{cpu_seconds}, {wall_seconds}, {megabytes}]");
}

#[cfg(target_os = "linux")]
fn used_by_children() -> (f64, f64) {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds();
    (cpu as f64 / 1e6, usage.max_rss() as f64 * 1024.0 / 1e6)
}

#[cfg(not(target_os = "linux"))]
fn used_by_children() -> (f64, f64) {
    unimplemented!("this benchmark runs only on Linux")
}
