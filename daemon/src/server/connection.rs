//! One client's conversation: the handshake, its request, and the messages that follow.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rbuild_protocol::frame::{self, Answer, Decoder, Greeting};
use rbuild_protocol::{Command, Context, Reply, Report, Request, Status, Summary, system};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Server;
use crate::run::{Client, ClientId};
use crate::workspace::Message;

struct Reader {
    half: OwnedReadHalf,
    decoder: Decoder,
    chunk: Vec<u8>,
}

impl Reader {
    async fn message<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.decoder.message()? {
                return Ok(message);
            }
            self.chunk.clear();
            if self.half.read_buf(&mut self.chunk).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.decoder.feed(&self.chunk);
        }
    }
}

pub async fn serve(server: Arc<Server>, stream: UnixStream, id: ClientId) {
    if system::peer_is_this_user(&stream) {
        let _ = converse(&server, stream, id).await;
    }
    if server.is_superseded.load(Ordering::SeqCst) && !server.has_requests() {
        server.begin_stopping();
    }
}

async fn converse(server: &Server, mut stream: UnixStream, id: ClientId) -> io::Result<()> {
    let mut greeting = Greeting([0; 24]);
    stream.read_exact(&mut greeting.0).await?;
    if !greeting.is_from_rbuild() {
        return Ok(());
    }
    let answer = match greeting == server.greeting {
        _ if server.is_stopping.load(Ordering::SeqCst) => Answer::Leaving,
        true => Answer::Welcome,
        false if server.has_requests() => Answer::Occupied,
        false => Answer::Leaving,
    };
    server.is_superseded.fetch_or(greeting != server.greeting, Ordering::SeqCst);
    stream.write_u8(answer as u8).await?;
    let (half, mut writer) = stream.into_split();
    let mut reader = Reader { half, decoder: Decoder::default(), chunk: Vec::with_capacity(16 << 10) };
    let request = match answer {
        Answer::Welcome => reader.message().await?,
        Answer::Leaving => Request::Stop,
        Answer::Occupied => return Ok(()),
    };
    let replies = match request {
        Request::Stop => {
            server.begin_stopping();
            return std::future::pending().await;
        }
        Request::Status => vec![Reply::Status(status(server).await), Reply::Done(Summary::default())],
        Request::Cache { command, settings } => {
            super::cache::answer(&server.services, command, settings).await
        }
        // Closing the connection sends the client to a new daemon.
        Request::Work { .. } if server.is_stopping.load(Ordering::SeqCst) => return Ok(()),
        Request::Work { context, command } => {
            server.requests.fetch_add(1, Ordering::SeqCst);
            let served = work(server, id, (context, command), &mut reader, &mut writer).await;
            server.requests.fetch_sub(1, Ordering::SeqCst);
            *server.last_active.lock() = Instant::now();
            return served;
        }
    };
    let mut bytes = Vec::new();
    replies.iter().for_each(|reply| frame::append(reply, &mut bytes));
    writer.write_all(&bytes).await
}

async fn status(server: &Server) -> Status {
    let is_busy = || server.services.workers.is_busy();
    // A save that has not been looked at yet is work that waits.
    let busy = is_busy()
        || tokio::time::timeout(Duration::from_secs(1), server.registry.catch_up()).await.is_err()
        || is_busy();
    Status { pid: Some(std::process::id()), busy, workspaces: server.registry.directories() }
}

async fn work(
    server: &Server,
    id: ClientId,
    (context, command): (Box<Context>, Command),
    reader: &mut Reader,
    writer: &mut OwnedWriteHalf,
) -> io::Result<()> {
    *server.cache_size.lock() = Some(context.settings.cache_size);
    let (sender, replies) = unbounded_channel();
    let (client, directory) = (
        Client::new(id, sender, server.services.workers.busy()),
        (
            context.directory.clone(),
            context.manifest.is_empty() && matches!(command, Command::Compile(_) | Command::Why(_)),
        ),
    );
    let workspace = server.registry.send(&directory, Message::Request(client, context, command))?;
    let listen = async {
        loop {
            let report: Report = reader.message().await?;
            let _ = workspace.send(Message::Report(id, report));
        }
    };
    let served = tokio::select! {
        served = listen => served,
        served = forward(replies, writer) => served,
    };
    if served.is_err() {
        let _ = workspace.send(Message::Gone(id));
    }
    served
}

async fn forward(mut replies: UnboundedReceiver<Reply>, writer: &mut OwnedWriteHalf) -> io::Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), Vec::new());
    while replies.recv_many(&mut batch, 256).await > 0 {
        let is_last = batch.iter().any(|reply| matches!(reply, Reply::Done(_)));
        bytes.clear();
        batch.drain(..).for_each(|reply| frame::append(&reply, &mut bytes));
        writer.write_all(&bytes).await?;
        if is_last {
            break;
        }
    }
    Ok(())
}
