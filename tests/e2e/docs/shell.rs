//! Runs a script of the manual in bash.

use crate::support::{HOLODECK, Run, Sandbox, free_port};

/// A command that serves goes to the background, and must end well when its block does.
const PRELUDE: &str = r#"
set -e
servers=()
holodeck() {
    case "$*" in
        serve*) ;;
        "test view"*) set -- "$@" --no-browser ;;
        *) "$HOLODECK" "$@"; return ;;
    esac
    "$HOLODECK" "$@" --port "$PORT" >>served.log 2>&1 &
    servers+=($!)
    until command curl -s -o /dev/null "http://127.0.0.1:$PORT/"; do kill -0 $!; sleep 0.05; done
}
curl() { command curl --silent --fail "$@"; }
trap 'for server in "${servers[@]}"; do kill "$server"; wait "$server" || [ $? = 130 ] || { cat served.log; exit 1; }; done' EXIT
"#;

/// Runs `script` with `holodeck` on the path, and a free port in place of 8000.
pub(super) fn run(sandbox: &Sandbox, script: &str) -> Run {
    let port = free_port().to_string();
    let script = script
        .replace(":8000", &format!(":{port}"))
        .replace("0.0.0.0", "127.0.0.1");
    let programs = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(HOLODECK, programs.path().join("holodeck")).unwrap();
    let path = std::env::var("PATH").unwrap_or_default();
    let mut bash = sandbox.program("bash");
    bash.args(["-c", &format!("{PRELUDE}{script}")])
        .env("PATH", format!("{}:{path}", programs.path().display()))
        .env("NO_PROXY", "127.0.0.1")
        .env("HOLODECK", HOLODECK)
        .env("PORT", port);
    bash.output().unwrap().into()
}
