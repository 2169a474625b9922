//! Real stores on free loopback ports, which stop when dropped.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use tokio_postgres::NoTls;

fn peer(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}; see .ci/peers/stores.sh"))
        .into()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub(crate) struct Chroma {
    pub(crate) url: String,
    child: Child,
    _folder: TempDir,
}

impl Chroma {
    pub(crate) async fn start() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(peer("HOLODECK_TEST_CHROMA"));
        command
            .args([
                "run",
                "--host",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--path",
            ])
            .arg(folder.path());
        command
            .env_clear()
            .env("HOME", folder.path())
            .env("ANONYMIZED_TELEMETRY", "False")
            .current_dir(&folder);
        let child = command.stdout(Stdio::null()).spawn().unwrap();
        let mut server = Self {
            url: format!("http://127.0.0.1:{port}"),
            child,
            _folder: folder,
        };
        for _ in 0..3000 {
            if std::net::TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return server;
            }
            assert_eq!(server.child.try_wait().unwrap(), None, "Chroma has ended");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("Chroma did not start");
    }
}

impl Drop for Chroma {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Postgres {
    pub(crate) url: String,
    prefix: PathBuf,
    is_root: bool,
    folder: TempDir,
}

impl Postgres {
    pub(crate) async fn start() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let url = format!("postgresql://tester:sesame@127.0.0.1:{port}/postgres");
        let is_root = run(Command::new("id").arg("-u")) == "0";
        let server = Self {
            url,
            prefix: peer("HOLODECK_TEST_POSTGRES"),
            is_root,
            folder,
        };
        let home = server.folder.path().to_owned();
        fs::write(home.join("password"), "sesame").unwrap();
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.crt";
        run(Command::new(server.prefix.join("bin/openssl"))
            .args(request.split(' '))
            .current_dir(&home));
        if is_root {
            // PostgreSQL refuses to run as root.
            run(Command::new("chown").args(["-R", "65534:65534"]).arg(&home));
        }
        run(server
            .command("initdb")
            .args("-D data -U tester -A scram-sha-256 --pwfile password -N -E UTF8".split(' ')));
        let options = format!(
            "-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off \
             -c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key"
        );
        let started = server
            .command("pg_ctl")
            .args([
                "start", "-D", "data", "-l", "log", "-t", "300", "-o", &options,
            ])
            .output();
        assert!(
            started.unwrap().status.success(),
            "{:?}",
            fs::read_to_string(home.join("log"))
        );
        server
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.prefix.join("bin").join(program));
        command.env_clear().current_dir(&self.folder);
        #[cfg(unix)]
        if self.is_root {
            use std::os::unix::process::CommandExt;
            command.uid(65534).gid(65534);
        }
        command
    }

    pub(crate) async fn close_other_connections(&self) {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let sql = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                   WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
        assert!(!client.query(sql, &[]).await.unwrap().is_empty());
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .command("pg_ctl")
            .args(["stop", "-D", "data", "-m", "immediate"])
            .output();
    }
}
