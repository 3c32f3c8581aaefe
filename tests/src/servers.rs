//! Real servers on 127.0.0.1, each of which ends when it is dropped.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::programs::{check, recent, tools};
use crate::wait_until;

pub const S3_KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];

pub struct Server {
    pub port: u16,
    process: Child,
    folder: TempDir,
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| listener()).map(|(_, port)| port)
}

impl Server {
    fn start(folder: TempDir, port: u16, command: &mut Command) -> Self {
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        command
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .process_group(0);
        let mut server = Self { port, process: command.spawn().unwrap(), folder };
        wait_until("the server listens", || {
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "{}",
                std::fs::read_to_string(server.path("log")).unwrap()
            );
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn address(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.process), signal);
    }

    /// Takes uploads into `data`. `rules` are more directives for its one location. With `has_tls`, it has a
    /// certificate from the authority in `authority.pem`.
    pub fn nginx(rules: &str, has_tls: bool) -> Self {
        let (folder, [port]) = (TempDir::with_prefix("rbuild-nginx-").unwrap(), free_ports());
        let user = if rustix::process::getuid().is_root() { "user root;" } else { "" };
        let tls = if has_tls {
            "ssl http2; ssl_certificate server.pem; ssl_certificate_key server.key"
        } else {
            ""
        };
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let configuration = format!(
            "{user} daemon off; master_process off; pid pid; error_log stderr; events {{ worker_connections 1024; }}
             http {{ access_log requests; {temporary} client_max_body_size 0; server {{ listen 127.0.0.1:{port} {tls};
             location / {{ root data; dav_methods PUT; create_full_put_path on; {rules} }} }} }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
        if has_tls {
            make_certificates(folder.path());
        }
        let mut nginx = Command::new(recent("nginx"));
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self::start(folder, port, &mut nginx)
    }

    /// With the bucket `cache`: SeaweedFS, or s3s-fs on a machine with no micromamba to install that.
    pub fn s3() -> Self {
        if tools().join("weed").exists() {
            return Self::seaweed();
        }
        let (folder, [port]) = (TempDir::with_prefix("rbuild-s3s-").unwrap(), free_ports());
        std::fs::create_dir_all(folder.path().join("data/cache")).unwrap();
        let ([(_, key), (_, secret)], mut s3s) = (S3_KEYS, Command::new(recent("s3s-fs")));
        s3s.args([
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--access-key",
            key,
            "--secret-key",
            secret,
            "data",
        ]);
        Self::start(folder, port, &mut s3s)
    }

    fn seaweed() -> Self {
        let (folder, ports) = (TempDir::with_prefix("rbuild-weed-").unwrap(), free_ports::<8>());
        let [(_, key), (_, secret)] = S3_KEYS;
        let identity = serde_json::json!({"name": "tester", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin", "Read", "Write", "List"]});
        std::fs::write(
            folder.path().join("s3.json"),
            serde_json::json!({"identities": [identity]}).to_string(),
        )
        .unwrap();
        let mut weed = Command::new(recent("weed"));
        weed.args(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none"
                .split(' '),
        );
        weed.args(
            "-master.volumeSizeLimitMB=64 -volume.max=20 -s3 -s3.port.iceberg=0 -s3.config=s3.json"
                .split(' '),
        );
        for (part, ports) in ["s3", "filer", "master", "volume"].into_iter().zip(ports.chunks(2)) {
            weed.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        let server = Self::start(folder, ports[0], &mut weed);
        // For its first fifteen seconds it makes no volume, which all but the smallest entries need.
        for (path, body) in [("cache", String::new()), ("cache/first", "x".repeat(50_000))] {
            let mut put = Command::new("curl");
            put.args("-sf --noproxy * -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -H x-amz-content-sha256:UNSIGNED-PAYLOAD".split(' '));
            put.args([
                "--user",
                &format!("{key}:{secret}"),
                "--data-binary",
                &body,
                &format!("{}/{path}", server.address("http")),
            ]);
            wait_until("SeaweedFS takes a write", || put.output().unwrap().status.success());
        }
        server
    }

    /// A cache and a worker, which has this machine's `/usr` but for the `SOURCE:TARGET` pairs in `mounts`.
    pub fn buildbox(mounts: &[String]) -> Self {
        let mounts = ["/usr:/usr", "/etc/alternatives:/etc/alternatives"]
            .into_iter()
            .chain(mounts.iter().map(String::as_str));
        Self::buildbox_with(
            &recent("buildbox-run"),
            mounts.map(|mount| format!("--runner-arg=--ro-bind-mount={mount}")),
        )
    }

    pub fn buildbox_with(runner: &Path, arguments: impl Iterator<Item = String>) -> Self {
        let (folder, [port]) = (TempDir::with_prefix("rbuild-casd-").unwrap(), free_ports());
        let mut casd = Command::new(recent("buildbox-casd"));
        casd.env("BUILDBOX_STAGER", "copy-or-link")
            .arg(format!("--bind=127.0.0.1:{port}"))
            .arg(format!("--buildbox-run={}", runner.display()));
        casd.args(arguments)
            .args(["--jobs=2", "--cache-failures=false", "--quota-high=1G"])
            .arg(folder.path().join("data"));
        Self::start(folder, port, &mut casd)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.process.wait();
    }
}

fn make_certificates(folder: &Path) {
    let request = "req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let authority = "-subj /CN=authority -keyout authority.key -out authority.pem";
    let server = "-subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for more in [authority, server] {
        check(
            Command::new("openssl")
                .current_dir(folder)
                .args(request.split(' ').chain(more.split_whitespace())),
        );
    }
}

/// The port of a relay that holds back all that a client sends to `server`, as distance would.
pub fn delayed(server: &Server, delay: Duration) -> u16 {
    let ((listener, port), target) = (listener(), server.port);
    let relay = |mut from: TcpStream, mut to: TcpStream, delay| {
        std::thread::spawn(move || {
            let (mut chunk, _) = (vec![0; 1 << 16], to.set_nodelay(true));
            while let Ok(length @ 1..) = from.read(&mut chunk) {
                std::thread::sleep(delay);
                let _ = to.write_all(&chunk[..length]);
            }
            let _ = to.shutdown(Shutdown::Write);
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { return };
            relay(client.try_clone().unwrap(), server.try_clone().unwrap(), delay);
            relay(server, client, Duration::ZERO);
        }
    });
    port
}
