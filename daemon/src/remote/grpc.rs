//! A connection to a server of the Remote Execution API, its blobs, and its action cache.

use anyhow::{Result, ensure};
use bazel_remote_apis::build::bazel::remote::execution::v2::action_cache_client::ActionCacheClient;
use bazel_remote_apis::build::bazel::remote::execution::v2::content_addressable_storage_client::ContentAddressableStorageClient;
use bazel_remote_apis::build::bazel::remote::execution::v2::{self as api, batch_update_blobs_request};
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use prost::Message;
use rbuild_protocol::RemoteSettings;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};
use tonic::{Code, Request, Status};
use url::Url;

use super::access::{certificates, header_map};
use super::tree::{Blobs, Tree, sha256};

/// Well below the 4 MiB that a message may have.
const BYTES_IN_A_MESSAGE: usize = 1 << 20;
/// What a blob adds to a batch, besides its bytes.
const BLOB_OVERHEAD: usize = 128;
/// The one output of the action that stands for a cache entry.
const ENTRY: &str = "entry";

pub struct Grpc {
    pub channel: Channel,
    pub instance: String,
    headers: MetadataMap,
}

pub fn describe(status: &Status) -> String {
    if status.message().is_empty() { status.code().to_string() } else { status.message().to_owned() }
}

fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(|status: &Status| status.code() == Code::NotFound) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The action under which a cache entry is filed. It is never run.
fn entry_action(name: &str, blobs: &mut Blobs) -> api::Digest {
    let command = api::Command {
        arguments: vec!["rbuild".into(), name.into()],
        output_paths: vec![ENTRY.into()],
        ..Default::default()
    };
    let (command_digest, input_root_digest) =
        (Some(blobs.add(command.encode_to_vec())), Some(Tree::default().encode(blobs)));
    blobs.add(api::Action { command_digest, input_root_digest, ..Default::default() }.encode_to_vec())
}

impl Grpc {
    /// The address's path is the instance's name.
    pub fn open(url: &Url, headers: &[(String, String)], settings: &RemoteSettings) -> Result<Self> {
        let is_secure = url.scheme() == "grpcs";
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let mut endpoint =
            Channel::from_shared(format!("{}://{host}", if is_secure { "https" } else { "http" }))?;
        if is_secure {
            let extra = certificates(settings)?.map(Certificate::from_pem);
            endpoint =
                endpoint.tls_config(ClientTlsConfig::new().with_native_roots().ca_certificates(extra))?;
        }
        Ok(Self {
            channel: endpoint.http2_adaptive_window(true).connect_lazy(),
            instance: url.path().trim_matches('/').to_owned(),
            headers: MetadataMap::from_headers(header_map(headers)?),
        })
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), Default::default(), message)
    }

    fn resource(&self, place: &str, digest: &api::Digest) -> String {
        format!("{}/{place}blobs/{}/{}", self.instance, digest.hash, digest.size_bytes)
            .trim_start_matches('/')
            .to_owned()
    }

    /// Sends those that the server lacks.
    pub async fn store(&self, mut blobs: Blobs) -> Result<()> {
        let digest = |(hash, bytes): (&String, &Vec<u8>)| api::Digest {
            hash: hash.clone(),
            size_bytes: bytes.len() as i64,
        };
        let (mut storage, mut missing) =
            (ContentAddressableStorageClient::new(self.channel.clone()), Vec::new());
        for digests in Vec::from_iter(blobs.0.iter().map(digest)).chunks(BYTES_IN_A_MESSAGE / BLOB_OVERHEAD) {
            let question = api::FindMissingBlobsRequest {
                instance_name: self.instance.clone(),
                blob_digests: digests.to_vec(),
                ..Default::default()
            };
            missing.extend(
                storage.find_missing_blobs(self.request(question)).await?.into_inner().missing_blob_digests,
            );
        }
        let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
        for digest in missing {
            let Some(data) = blobs.0.remove(&digest.hash) else { continue };
            let size = data.len() + BLOB_OVERHEAD;
            if size > BYTES_IN_A_MESSAGE {
                self.stream(&digest, &data).await?;
                continue;
            }
            if size > room {
                batches.push(Vec::new());
                room = BYTES_IN_A_MESSAGE;
            }
            room -= size;
            batches.last_mut().expect("one has been begun").push(batch_update_blobs_request::Request {
                digest: Some(digest),
                data,
                compressor: 0,
            });
        }
        for requests in batches {
            let batch = api::BatchUpdateBlobsRequest {
                instance_name: self.instance.clone(),
                requests,
                ..Default::default()
            };
            for status in storage
                .batch_update_blobs(self.request(batch))
                .await?
                .into_inner()
                .responses
                .into_iter()
                .filter_map(|answer| answer.status)
            {
                ensure!(status.code == 0, Status::new(status.code.into(), status.message));
            }
        }
        Ok(())
    }

    async fn stream(&self, digest: &api::Digest, data: &[u8]) -> Result<()> {
        let upload = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        let resource_name = self.resource(&format!("uploads/{upload}/"), digest);
        let piece = |(offset, piece): (usize, &[u8])| WriteRequest {
            resource_name: resource_name.clone(),
            write_offset: offset as i64,
            finish_write: offset + piece.len() == data.len(),
            data: piece.to_vec(),
        };
        let pieces: Vec<_> =
            (0..).step_by(BYTES_IN_A_MESSAGE).zip(data.chunks(BYTES_IN_A_MESSAGE)).map(piece).collect();
        ByteStreamClient::new(self.channel.clone())
            .write(self.request(tonic::codegen::tokio_stream::iter(pieces)))
            .await?;
        Ok(())
    }

    /// `inline` is what the server has sent unasked, if anything.
    pub async fn load(
        &self,
        digest: Option<api::Digest>,
        mut inline: Vec<u8>,
        limit: u64,
    ) -> Result<Vec<u8>> {
        let Some(digest) = digest.filter(|digest| digest.size_bytes != 0) else { return Ok(inline) };
        ensure!(digest.size_bytes as u64 <= limit, "it has a blob of {} bytes", digest.size_bytes);
        if inline.is_empty() {
            let read = ReadRequest { resource_name: self.resource("", &digest), ..Default::default() };
            let mut pieces =
                ByteStreamClient::new(self.channel.clone()).read(self.request(read)).await?.into_inner();
            while inline.len() as u64 <= limit
                && let Some(piece) = pieces.message().await?
            {
                inline.extend(piece.data);
            }
        }
        ensure!(sha256(&inline) == digest.hash, "it sent a damaged blob");
        Ok(inline)
    }

    pub async fn get(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let question = api::GetActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(entry_action(name, &mut Blobs::default())),
            inline_output_files: vec![ENTRY.into()],
            ..Default::default()
        };
        let get = async {
            let mut result = ActionCacheClient::new(self.channel.clone())
                .get_action_result(self.request(question))
                .await?
                .into_inner();
            let entry = result.output_files.pop().unwrap_or_default();
            let loaded = self.load(entry.digest, entry.contents, limit).await;
            loaded.or_else(|error| if error.is::<Status>() { Err(error) } else { Ok(Vec::new()) })
        };
        unless_absent(get.await)
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let mut blobs = Blobs::default();
        let entry =
            api::OutputFile { path: ENTRY.into(), digest: Some(blobs.add(bytes)), ..Default::default() };
        let update = api::UpdateActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(entry_action(name, &mut blobs)),
            action_result: Some(api::ActionResult { output_files: vec![entry], ..Default::default() }),
            ..Default::default()
        };
        self.store(blobs).await?;
        ActionCacheClient::new(self.channel.clone()).update_action_result(self.request(update)).await?;
        Ok(())
    }
}
