//! The commands that concern the daemon and its cache, and no project.

use anyhow::Result;
use rbuild_protocol::{CacheCommand, Reply, Request, Status, Summary};

use crate::connect::wait_until_gone;
use crate::context::Caller;
use crate::display::{Display, Json, Lines};
use crate::exchange::replies;

pub fn status(caller: &Caller, as_json: bool) -> Result<u8> {
    let answer = caller
        .daemon
        .ask_if_running(&Request::Status)?
        .and_then(|mut connection| replies(&mut connection).ok());
    let status = answer
        .into_iter()
        .flatten()
        .find_map(|reply| if let Reply::Status(status) = reply { Some(status) } else { None });
    let Status { pid, busy, workspaces } = status.unwrap_or_default();
    let workspaces: Vec<String> = workspaces.iter().map(ToString::to_string).collect();
    let cache = caller.preferences.cache.to_string_lossy();
    match pid {
        _ if as_json => anstream::println!(
            "{}",
            serde_json::json!({"pid": pid, "busy": busy, "cache": cache, "workspaces": workspaces})
        ),
        None => anstream::println!("[rbuild] no daemon is running for {cache}"),
        Some(pid) => {
            anstream::println!(
                "[rbuild] daemon {pid} is {}, with its cache in {cache}",
                if busy { "busy" } else { "idle" }
            );
            workspaces.iter().for_each(|directory| anstream::println!("[rbuild] it holds {directory}"));
        }
    }
    Ok(0)
}

pub fn stop(caller: &Caller) -> Result<u8> {
    if let Some(connection) = caller.daemon.ask_if_running(&Request::Stop)? {
        wait_until_gone(&connection.stream, None);
    }
    Ok(0)
}

pub fn cache(caller: &Caller, command: CacheCommand, as_json: bool) -> Result<Summary> {
    // The statistics are one object of their own.
    let as_events = as_json && !matches!(command, CacheCommand::Stats { .. });
    let request = Request::Cache { command, settings: caller.preferences.settings.clone() };
    let running = caller.daemon.ask_if_running(&request).ok().flatten();
    let mut connection = running.map_or_else(|| caller.daemon.ask_private(&request), Ok)?;
    let (mut lines, mut json) = (Lines::new(false, None, false), Json::new(None, false));
    let mut summary = Summary::with_code(1);
    for reply in replies(&mut connection)? {
        match reply {
            Reply::Done(done) => summary = done,
            reply if as_events => json.show(reply),
            reply => lines.show(reply),
        }
    }
    if as_events {
        json.summarise(&summary);
    }
    lines.close();
    Ok(summary)
}
