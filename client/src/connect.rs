//! Reaches a daemon, and starts one if need be.

use std::cell::{LazyCell, RefCell};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rbuild_protocol::checkpoint::Checkpoint;
use rbuild_protocol::frame::{self, Answer, Greeting};
use rbuild_protocol::{Command as Work, JobId, Request, address, system};
use rustix::event::{PollFd, PollFlags, poll};

/// A daemon that does not answer in this time is passed over.
const PATIENCE: Duration = Duration::from_secs(3);

/// The build that this process is a command of.
#[derive(Default)]
pub struct Parent {
    socket: Option<PathBuf>,
    pub jobs: Vec<JobId>,
}

impl Parent {
    fn read(name: &str) -> Self {
        let value = std::env::var(address::PARENT_VARIABLE).unwrap_or_default();
        let [daemon, jobs, socket] = value.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Self::default();
        };
        // A build that uses another cache is nested all the same, in a job that its daemon does not know.
        if daemon != name {
            return Self { socket: None, jobs: vec![JobId(0)] };
        }
        Self {
            socket: Some(socket.into()),
            jobs: jobs.split(',').filter_map(|job| job.parse().ok().map(JobId)).collect(),
        }
    }
}

pub struct Daemon {
    cache: PathBuf,
    name: String,
    pub parent: Parent,
    private: RefCell<Option<Private>>,
}

pub struct Connection {
    pub stream: UnixStream,
    socket: PathBuf,
}

/// A daemon that serves this client alone.
struct Private {
    socket: PathBuf,
    process: Child,
}

impl Drop for Private {
    /// It ends when its input closes, once its results are in the cache.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

enum Attempt {
    Connected(Connection),
    Absent,
    /// There is one, but it cannot serve this client now.
    Unusable,
}

fn daemon_program() -> io::Result<PathBuf> {
    let beside = std::env::current_exe()?.with_file_name("rbuildd");
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join("rbuildd"))
            .find(|path| path.is_file())
    };
    let program = if beside.is_file() { Some(beside) } else { on_path() };
    program.ok_or_else(|| {
        io::Error::other(
            "rbuildd is neither beside this program nor on PATH; install the rbuild-daemon package",
        )
    })
}

impl Daemon {
    pub fn for_cache(cache: &Path) -> Self {
        let name = address::daemon_name(cache);
        Self { cache: cache.to_owned(), parent: Parent::read(&name), name, private: RefCell::default() }
    }

    /// The value of the variable that tells a job's own calls of rbuild where they are.
    pub fn mark(&self, connection: &Connection, job: JobId) -> String {
        let jobs: Vec<String> = self.parent.jobs.iter().chain([&job]).map(|job| job.0.to_string()).collect();
        format!("{} {} {}", self.name, jobs.join(","), connection.socket.display())
    }

    fn attempt(socket: &Path, request: &Request) -> Result<Attempt> {
        let Ok(mut stream) =
            system::socket_address(socket).and_then(|address| UnixStream::connect_addr(&address))
        else {
            return Ok(Attempt::Absent);
        };
        if !system::peer_is_this_user(&stream) {
            return Ok(Attempt::Unusable);
        }
        let mut bytes = Greeting::of_daemon(&daemon_program()?)?.0.to_vec();
        frame::append(request, &mut bytes);
        let mut answer = [0];
        stream.set_read_timeout(Some(PATIENCE))?;
        let _ = stream.write_all(&bytes);
        Ok(match stream.read_exact(&mut answer) {
            Ok(()) if answer == [Answer::Welcome as u8] => {
                stream.set_read_timeout(None)?;
                Attempt::Connected(Connection { stream, socket: socket.to_owned() })
            }
            Ok(()) if answer == [Answer::Leaving as u8] => {
                wait_until_gone(&stream, Some(PATIENCE));
                Attempt::Absent
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Attempt::Absent,
            _ => Attempt::Unusable,
        })
    }

    /// Sends the request to the shared daemon if it is running.
    pub fn ask_if_running(&self, request: &Request) -> Result<Option<Connection>> {
        let Ok(socket) = address::shared_socket(&self.name) else { return Ok(None) };
        match Self::attempt(&socket, request)? {
            Attempt::Connected(connection) => Ok(Some(connection)),
            Attempt::Absent => Ok(None),
            Attempt::Unusable => {
                bail!(
                    "the daemon at {} does not answer, or is of another version; try again when its build has ended",
                    socket.display()
                )
            }
        }
    }

    /// Sends the request. Where no shared daemon can be had, a private one does the same job.
    /// None for a build that no daemon was running for, and that has nothing to do.
    pub fn ask(&self, request: &Request, wants_shared: bool) -> Result<Option<Connection>> {
        let private = self.private.borrow().as_ref().map(|private| private.socket.clone());
        for socket in self.parent.socket.iter().chain(&private) {
            if let Attempt::Connected(connection) = Self::attempt(socket, request)? {
                return Ok(Some(connection));
            }
        }
        let warm_up = LazyCell::new(|| warm_up_in_place_of(request));
        let deadline = Instant::now() + PATIENCE;
        let mut pause = Duration::ZERO;
        while let Some(socket) =
            address::shared_socket(&self.name).ok().filter(|_| wants_shared && Instant::now() < deadline)
        {
            match Self::attempt(&socket, request)? {
                Attempt::Connected(connection) => return Ok(Some(connection)),
                Attempt::Unusable => break,
                Attempt::Absent => std::thread::sleep(pause),
            }
            // Of the daemons that clients start together, all but one leave at once.
            let mut command = Command::new(daemon_program()?);
            match self.start(command.arg("--detach").stdin(Stdio::null()), || _ = LazyCell::force(&warm_up)) {
                Ok(mut starter) => drop(starter.wait()),
                Err(_) => break,
            }
            if let Some(warm_up) = &*warm_up {
                return Self::attempt(&socket, warm_up).map(|_| None);
            }
            pause = pause * 2 + Duration::from_millis(1);
        }
        warm_up.is_none().then(|| self.ask_private(request)).transpose()
    }

    pub fn ask_private(&self, request: &Request) -> Result<Connection> {
        self.dismiss_private();
        let unique = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH)?.subsec_nanos();
        let socket = PathBuf::from(format!("@rbuild-{}-{}-{unique}", self.name, std::process::id()));
        let mut command = Command::new(daemon_program()?);
        // Ctrl-C is for the client, which needs the daemon to tidy up.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let process = self.start(command.arg("--private").arg(&socket).stdin(Stdio::piped()), || {})?;
        self.private.replace(Some(Private { socket: socket.clone(), process }));
        match Self::attempt(&socket, request)? {
            Attempt::Connected(connection) => Ok(connection),
            _ => bail!("rbuildd started but does not answer; run `rbuildd` in another terminal to see why"),
        }
    }

    /// For when this process is about to become another program.
    pub fn dismiss_private(&self) {
        self.private.take();
    }

    /// Returns when the daemon has closed its output, which it does once it listens.
    fn start(&self, command: &mut Command, meanwhile: impl FnOnce()) -> Result<Child> {
        let (mut reader, writer) = io::pipe()?;
        let spawned =
            command.arg("--cache").arg(&self.cache).stdout(writer.try_clone()?).stderr(writer).spawn();
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (mut child, mut complaint) = (spawned.context("cannot start rbuildd")?, String::new());
        meanwhile();
        reader.read_to_string(&mut complaint)?;
        if !complaint.is_empty() {
            let _ = child.wait();
            bail!("cannot start rbuildd: {}", complaint.trim().trim_start_matches("[rbuild] error: "));
        }
        Ok(child)
    }
}

/// Some if the request is a build that the last daemon's checkpoint answers.
fn warm_up_in_place_of(request: &Request) -> Option<Request> {
    let Request::Work { context, command: Work::Build(options) } = request else { return None };
    let daemon = Greeting::of_daemon(&daemon_program().ok()?).ok().filter(|_| !options.is_followed_up)?;
    Checkpoint::read(context, daemon)?
        .answers(context, options)
        .then(|| Request::Work { context: context.clone(), command: Work::WarmUp(options.clone()) })
}

pub fn wait_until_gone(stream: &UnixStream, patience: Option<Duration>) {
    let Ok(daemon) = system::peer_process(stream) else { return };
    if let Ok(notice) = system::exit_notice(daemon) {
        let timeout = patience.and_then(|patience| patience.try_into().ok());
        let _ =
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&notice, PollFlags::IN)], timeout.as_ref()));
    }
}
