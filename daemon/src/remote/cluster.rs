//! Runs one command on a server of the Remote Execution API.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bazel_remote_apis::build::bazel::remote::execution::v2::execution_client::ExecutionClient;
use bazel_remote_apis::build::bazel::remote::execution::v2::{self as api, command, platform};
use bazel_remote_apis::google::longrunning::operation;
use prost::Message;
use rbuild_protocol::{CAPTURE_LIMIT, Environment, RemoteSettings, Server};
use tokio::task::block_in_place;
use tonic::Status;

use super::access::split_credentials;
use super::grpc::Grpc;
use super::health::{Health, Use};
use super::tree::{Blobs, Tree};
use crate::files::HASH_LIMIT;

pub struct Cluster {
    pub health: Health,
    /// Err says why the settings lead nowhere.
    grpc: Result<Grpc, String>,
    platform: api::Platform,
    mounts_on_inputs: bool,
}

pub struct Order {
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub inputs: Tree,
    /// Within `inputs`.
    pub directory: String,
    /// In `directory`, and sorted.
    pub outputs: &'static [&'static str],
}

pub struct Finished {
    pub code: i32,
    pub printed: Vec<u8>,
    /// Those of the order's that were written.
    pub outputs: BTreeMap<&'static str, Vec<u8>>,
}

impl Cluster {
    pub(super) fn open(server: &Server, settings: &RemoteSettings, access: &Environment) -> Self {
        let properties = BTreeMap::from_iter(settings.properties.iter().cloned());
        Self {
            health: Health::new("cluster", server, access),
            grpc: split_credentials(server)
                .and_then(|(url, headers)| Grpc::open(&url, &headers, settings))
                .map_err(|error| error.to_string()),
            platform: api::Platform {
                properties: properties
                    .into_iter()
                    .map(|(name, value)| platform::Property { name, value })
                    .collect(),
            },
            mounts_on_inputs: settings.mounts_on_inputs,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.grpc.is_ok()
    }

    pub fn is_down(&self) -> bool {
        self.health.is_down(Use::Reading)
    }

    pub fn give_up(&self, reason: &str) {
        self.health.give_up(Use::Reading, false, reason);
    }

    #[expect(deprecated, reason = "servers of version 2.0 and 2.1 read only the old fields")]
    fn encode(&self, mut order: Order, blobs: &mut Blobs) -> api::Digest {
        if self.mounts_on_inputs {
            order.inputs.add_mount_points();
        }
        let outputs: Vec<String> = order.outputs.iter().map(ToString::to_string).collect();
        let command = api::Command {
            arguments: order.arguments,
            environment_variables: order
                .environment
                .into_iter()
                .map(|(name, value)| command::EnvironmentVariable { name, value })
                .collect(),
            output_files: outputs.clone(),
            output_paths: outputs,
            platform: Some(self.platform.clone()),
            working_directory: order.directory.trim_start_matches('/').to_owned(),
            ..Default::default()
        };
        let action = api::Action {
            command_digest: Some(blobs.add(command.encode_to_vec())),
            input_root_digest: Some(order.inputs.encode(blobs)),
            // The result speaks of the worker that ran it, and is checked here before any cache gets it.
            do_not_cache: true,
            platform: Some(self.platform.clone()),
            ..Default::default()
        };
        blobs.add(action.encode_to_vec())
    }

    async fn execute(grpc: &Grpc, action: api::Digest) -> Result<api::ActionResult> {
        let request = api::ExecuteRequest {
            instance_name: grpc.instance.clone(),
            action_digest: Some(action),
            ..Default::default()
        };
        let mut news =
            ExecutionClient::new(grpc.channel.clone()).execute(grpc.request(request)).await?.into_inner();
        loop {
            let response = match news.message().await?.context("it dropped an action")?.result {
                None => continue,
                Some(operation::Result::Error(status)) => {
                    bail!(Status::new(status.code.into(), status.message))
                }
                Some(operation::Result::Response(any)) => api::ExecuteResponse::decode(&any.value[..])?,
            };
            let status = response.status.unwrap_or_default();
            ensure!(status.code == 0, Status::new(status.code.into(), status.message));
            return response.result.context("it gave no result");
        }
    }

    /// None for a fault. The command itself has no deadline: the caller runs it too once it has a core free.
    pub async fn run(&self, order: Order) -> Option<Finished> {
        let grpc = self
            .health
            .unless_down(Use::Reading, async { self.grpc.as_ref().map_err(|reason| anyhow!("{reason}")) })
            .await?;
        let (names, mut blobs) = (order.outputs, Blobs::default());
        let action = block_in_place(|| self.encode(order, &mut blobs));
        self.health.request(Use::Reading, blobs.size(), grpc.store(blobs)).await?;
        let result = self.health.unless_down(Use::Reading, Self::execute(grpc, action)).await?;
        let load = |digest: Option<api::Digest>, inline, limit: u64| {
            let size = digest.as_ref().map_or(0, |digest| digest.size_bytes as u64);
            self.health.request(Use::Reading, size.min(limit), grpc.load(digest, inline, limit))
        };
        let mut printed = load(result.stdout_digest, result.stdout_raw, CAPTURE_LIMIT as u64).await?;
        printed.extend(load(result.stderr_digest, result.stderr_raw, CAPTURE_LIMIT as u64).await?);
        let mut outputs = BTreeMap::new();
        for file in result.output_files {
            if let Some(&name) = names.iter().find(|&&name| name == file.path) {
                outputs.insert(name, load(file.digest, file.contents, HASH_LIMIT).await?);
            }
        }
        Some(Finished { code: result.exit_code, printed, outputs })
    }
}
