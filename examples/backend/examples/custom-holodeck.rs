//! HoloDeck with one more provider.

use std::process::ExitCode;

use program_backend::ProgramFactory;

fn main() -> ExitCode {
    holodeck_cli::run(holodeck_cli::default_selector().with("program", ProgramFactory))
}
