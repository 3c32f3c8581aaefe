//! `rbuild-ninja`: Ninja 1.13's command line.

use std::ffi::OsString;
use std::process::ExitCode;

use bstr::BString;
use lexopt::Arg::{Long, Short, Value};
use rbuild_protocol::{AsPath, BuildOptions, Command, Level, path_bytes};

use crate::context::Caller;
use crate::display::Ninja;
use crate::exchange;
use crate::jobserver::{Jobserver, default_jobs};
use crate::project::{NINJA_MANIFEST, Project};

/// Generators compare it as a number, so it starts with the version of Ninja that is matched.
const VERSION: &str = "1.13.2";

const DEBUG_MODES: &str = "debugging modes:
  stats        accepted, and ignored
  explain      explain what caused a command to execute
  keepdepfile  don't delete depfiles after they're read by ninja
  keeprsp      don't delete @response files on success
multiple modes can be enabled via -d FOO -d BAR";

#[derive(Default)]
struct Arguments {
    directory: Option<OsString>,
    manifest: Option<BString>,
    jobs: Option<usize>,
    is_quiet: bool,
    tool: Option<String>,
    options: BuildOptions,
}

enum Stop {
    Print(String, u8),
    Usage(Option<String>),
    Say(Level, String),
}

impl From<lexopt::Error> for Stop {
    fn from(error: lexopt::Error) -> Self {
        Self::Usage(Some(error.to_string()))
    }
}

fn usage() -> String {
    format!(
        "usage: ninja [options] [targets...]

if targets are unspecified, builds the 'default' target (see manual).

options:
  --version      print ninja version (\"{VERSION}\")
  -v, --verbose  show all command lines while building
  --quiet        don't show progress status, just command output

  -C DIR   change to DIR before doing anything else
  -f FILE  specify input build file [default=build.ninja]

  -j N     run N jobs in parallel (0 means infinity) [default={} on this system]
  -k N     keep going until N jobs fail (0 means infinity) [default=1]
  -l N     do not start new jobs if the load average is greater than N
  -n       dry run (don't run commands but act like they succeeded)

  -d MODE  enable debugging (use '-d list' to list modes)
  -t TOOL  run a subtool (use '-t list' to list subtools)
    terminates toplevel options; further flags are passed to the tool
  -w FLAG  adjust warnings (use '-w list' to list warnings)

This is rbuild-ninja, which builds through the rbuild daemon.",
        default_jobs()
    )
}

fn parse() -> Result<Arguments, Stop> {
    fn number<T: std::str::FromStr>(parser: &mut lexopt::Parser, complaint: &str) -> Result<T, Stop> {
        parser.value()?.to_string_lossy().parse().map_err(|_| Stop::Say(Level::Fatal, complaint.into()))
    }
    let mut parser = lexopt::Parser::from_env();
    parser.set_short_equals(false);
    let mut arguments = Arguments {
        options: BuildOptions { failures: 1, ..BuildOptions::default() },
        ..Arguments::default()
    };
    let options = &mut arguments.options;
    while let Some(argument) = parser.next()? {
        match argument {
            Long("version") => return Err(Stop::Print(VERSION.into(), 0)),
            Short('h') | Long("help") => return Err(Stop::Usage(None)),
            Short('v') | Long("verbose") => (options.verbose, arguments.is_quiet) = (true, false),
            Long("quiet") => (options.verbose, arguments.is_quiet) = (false, true),
            Short('n') => options.dry_run = true,
            Short('C') => arguments.directory = Some(parser.value()?),
            Short('f') => arguments.manifest = Some(path_bytes(parser.value()?)),
            Short('j') => arguments.jobs = Some(number(&mut parser, "invalid -j parameter")?),
            Short('k') => {
                options.failures = number::<i64>(&mut parser, "-k parameter not numeric; did you mean -k 0?")?
                    .max(0) as usize
            }
            Short('l') => {
                options.load = Some(number(&mut parser, "-l parameter not numeric: did you mean -l 0.0?")?)
                    .filter(|&load| load > 0.0)
            }
            Short('d') => match &*parser.value()?.to_string_lossy() {
                "list" => return Err(Stop::Print(DEBUG_MODES.into(), 1)),
                "explain" => options.explain = true,
                "keepdepfile" => options.keep_depfiles = true,
                "keeprsp" => options.keep_response_files = true,
                "stats" | "nostatcache" => {}
                other => return Err(Stop::Say(Level::Error, format!("unknown debug setting '{other}'"))),
            },
            Short('w') => {
                match &*parser.value()?.to_string_lossy() {
                    "list" => return Err(Stop::Print(
                        "warning flags:\n  phonycycle={err,warn}  phony build statement references itself"
                            .into(),
                        1,
                    )),
                    flag @ ("phonycycle=err" | "phonycycle=warn") => {
                        options.phony_cycle_is_error = flag.ends_with("err")
                    }
                    other => return Err(Stop::Say(Level::Error, format!("unknown warning flag '{other}'"))),
                }
            }
            Short('t') => {
                arguments.tool = Some(parser.value()?.to_string_lossy().into_owned());
                options.targets.extend(parser.raw_args()?.map(path_bytes));
            }
            Value(target) => options.targets.push(path_bytes(target)),
            other => return Err(other.unexpected().into()),
        }
    }
    Ok(arguments)
}

fn run(
    Arguments { directory, manifest, jobs, is_quiet, tool, mut options }: Arguments,
    display: &mut Ninja,
) -> anyhow::Result<i32> {
    let mut caller = Caller::new()?;
    display.check_format().map_err(anyhow::Error::msg)?;
    if let Some(directory) = directory {
        if tool.is_none() && !is_quiet {
            display.note(Level::Info, &[b"Entering directory `", &path_bytes(&directory)[..], b"'"].concat());
        }
        std::env::set_current_dir(&directory)
            .map_err(|error| anyhow::anyhow!("chdir to '{}' - {error}", directory.display()))?;
    }
    let manifest = manifest.unwrap_or_else(|| NINJA_MANIFEST.into());
    let (is_build, mut jobserver) = (tool.is_none(), None);
    let command = match tool {
        // CMake calls these for each of its checks, in a directory where there is nothing to do.
        Some(name) if name == "restat" && !b".ninja_log".as_path().exists() => return Ok(0),
        Some(name) => Command::Tool { name, arguments: std::mem::take(&mut options.targets), options },
        None => {
            jobserver = Jobserver::configure(&mut options, jobs, |level, text| {
                if !is_quiet {
                    display.note(level, text.as_bytes());
                }
            });
            Command::Build(options)
        }
    };
    let request = caller.request(&Project::of_ninja(".".into(), manifest), command)?;
    let summary = exchange::run(&caller, &request, display, jobserver)?;
    if is_build && summary.code == 0 && !summary.worked && !is_quiet {
        display.note(Level::Info, b"no work to do.");
    }
    Ok(summary.code)
}

pub fn main() -> ExitCode {
    let code = match parse() {
        Ok(arguments) => {
            let mut display = Ninja::new(arguments.options.verbose, arguments.is_quiet);
            let code = run(arguments, &mut display).unwrap_or_else(|error| {
                display.note(Level::Fatal, format!("{error:#}").as_bytes());
                1
            });
            display.close();
            code as u8
        }
        Err(Stop::Print(text, code)) => {
            anstream::println!("{text}");
            code
        }
        Err(Stop::Usage(complaint)) => {
            eprintln!(
                "{}{}",
                complaint.map(|complaint| format!("ninja: {complaint}\n")).unwrap_or_default(),
                usage()
            );
            1
        }
        Err(Stop::Say(level, text)) => {
            Ninja::new(false, false).note(level, text.as_bytes());
            1
        }
    };
    code.into()
}
