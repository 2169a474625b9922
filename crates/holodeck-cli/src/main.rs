//! The `holodeck` binary.

fn main() -> std::process::ExitCode {
    holodeck_cli::run(holodeck_cli::default_selector())
}
