//! The caches that `object_store` reaches: a folder, plain HTTP, S3, GCS and Azure.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{BackoffConfig, Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use rbuild_protocol::{AsPath, Environment, RemoteSettings};
use url::Url;

use super::PROXY_VARIABLES;
use super::access::{certificates, header_map};
use crate::files::Owner;

pub struct Bucket {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    /// The daemon's umask is private, so it writes to a shared folder with the client's.
    folder: Option<(PathBuf, u32)>,
}

/// The cloud's own variables, as `object_store` names them.
fn configuration(scheme: &str, access: &Environment, asks_instance: bool) -> Vec<(String, String)> {
    let (prefix, credentials): (_, &[&[&str]]) = match scheme {
        "s3" => ("aws_", &[&["access_key_id"], &["web_identity_token_file", "role_arn"]]),
        "gs" => (
            "google_",
            &[
                &["service_account"],
                &["service_account_key"],
                &["application_credentials"],
                &["bearer_token"],
            ],
        ),
        _ => (
            "azure_",
            &[
                &["storage_account_key"],
                &["storage_access_key"],
                &["storage_sas_token"],
                &["storage_token"],
                &["client_id", "tenant_id", "client_secret"],
                &["client_id", "tenant_id", "federated_token_file"],
            ],
        ),
    };
    let variables = access.0.iter().map(|(name, value)| (name.to_string().to_lowercase(), value.to_string()));
    let mut options: Vec<_> =
        variables.filter(|(name, value)| name.starts_with(prefix) && !value.is_empty()).collect();
    if !asks_instance {
        options.retain(|(name, _)| name != "azure_credential_type");
        let has = |wanted: &&str| options.iter().any(|(name, _)| name[prefix.len()..] == **wanted);
        // Without credentials, the library would ask the instance's metadata address for some.
        if !credentials.iter().any(|set| set.iter().all(has)) {
            options.retain(|(name, _)| !name.ends_with("skip_signature") && name != "aws_s3_express");
            options.push((format!("{prefix}skip_signature"), "true".into()));
        }
    }
    options
}

fn configure<Builder, Key: std::str::FromStr>(
    builder: Builder,
    options: &[(String, String)],
    set: fn(Builder, Key, String) -> Builder,
) -> Builder {
    options
        .iter()
        .filter_map(|(name, value)| Some((name.parse().ok()?, value.clone())))
        .fold(builder, |builder, (key, value)| set(builder, key, value))
}

fn client(url: &Url, settings: &RemoteSettings, access: &Environment) -> Result<ClientOptions> {
    let is_plain = url.scheme() == "http";
    let mut client = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_no_system_certificates(is_plain);
    let first = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| access.get(name))
            .filter(|value| !value.is_empty())
            .map(ToString::to_string)
    };
    let [secure, plain, any, excluded] = [0, 2, 4, 6].map(|start| first(&PROXY_VARIABLES[start..start + 2]));
    if let Some(proxy) = if is_plain { plain } else { secure }.or(any) {
        client = client.with_proxy_url(proxy).with_proxy_excludes(excluded.unwrap_or_default());
    }
    let extra = certificates(settings)?.map(|pem| Certificate::from_pem_bundle(&pem)).transpose()?;
    Ok(extra.into_iter().flatten().fold(client, ClientOptions::with_root_certificate))
}

impl Bucket {
    pub fn open(
        url: &Url,
        headers: &[(String, String)],
        settings: &RemoteSettings,
        access: &Environment,
        umask: u32,
    ) -> Result<Self> {
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(30),
            max_backoff: Duration::from_millis(300),
            base: 3.0,
        };
        let retry = RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(30) };
        let (client, options) =
            (client(url, settings, access)?, configuration(url.scheme(), access, settings.asks_instance));
        let (mut prefix, mut folder) = (Path::from_url_path(url.path())?, None);
        let store: Box<dyn ObjectStore> = match url.scheme() {
            "file" => {
                let path = url.to_file_path().map_err(|()| anyhow!("a folder is written file:///PATH"))?;
                folder = Some((path, umask));
                Box::new(LocalFileSystem::new())
            }
            "http" | "https" => {
                prefix = Path::default();
                let client = client.with_default_headers(header_map(headers)?);
                Box::new(
                    HttpBuilder::new()
                        .with_url(url.as_str())
                        .with_client_options(client)
                        .with_retry(retry)
                        .build()?,
                )
            }
            "s3" => {
                let builder = AmazonS3Builder::new()
                    .with_url(url.as_str())
                    .with_client_options(client)
                    .with_retry(retry);
                Box::new(configure(builder, &options, AmazonS3Builder::with_config).build()?)
            }
            "gs" => {
                let builder = GoogleCloudStorageBuilder::new()
                    .with_url(url.as_str())
                    .with_client_options(client)
                    .with_retry(retry);
                Box::new(configure(builder, &options, GoogleCloudStorageBuilder::with_config).build()?)
            }
            "az" => {
                let builder = MicrosoftAzureBuilder::new()
                    .with_url(url.as_str())
                    .with_client_options(client)
                    .with_retry(retry);
                Box::new(configure(builder, &options, MicrosoftAzureBuilder::with_config).build()?)
            }
            other => bail!("{other}:// is no kind of cache"),
        };
        Ok(Self { store, prefix, folder })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    pub async fn get(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match self.store.get(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Ok(found) if found.meta.size > limit => Ok(Some(Vec::new())),
            found => Ok(Some(found?.bytes().await?.into())),
        }
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let Some((folder, umask)) = self.folder.clone() else {
            return Ok(self.store.put(&self.path(name), bytes.into()).await.map(drop)?);
        };
        let path = folder.join(name.as_bytes().as_path());
        let draft = path.with_added_extension(format!("{:x}", fastrand::u64(..)));
        Ok(tokio::task::spawn_blocking(move || {
            Owner::of(&folder, umask).replace_through(&draft, &path, &bytes)
        })
        .await??)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_credentials_a_cloud_is_asked_anonymously_unless_the_user_opts_in() {
        let is_anonymous = |scheme, variables: &[&str], asks_instance| {
            let access = Environment(variables.iter().map(|&name| (name.into(), "false".into())).collect());
            let options = configuration(scheme, &access, asks_instance);
            assert!(asks_instance || options.iter().all(|(name, _)| name != "azure_credential_type"));
            options
                .iter()
                .rfind(|(name, _)| name.ends_with("_skip_signature"))
                .is_some_and(|(_, value)| value == "true")
        };
        for (scheme, too_little, enough) in [
            (
                "s3",
                &["AWS_ROLE_ARN", "AWS_SKIP_SIGNATURE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"][..],
                "AWS_ACCESS_KEY_ID",
            ),
            ("gs", &["AWS_ACCESS_KEY_ID"], "GOOGLE_APPLICATION_CREDENTIALS"),
            ("az", &["AZURE_CLIENT_ID", "AZURE_CREDENTIAL_TYPE"], "AZURE_STORAGE_ACCOUNT_KEY"),
        ] {
            assert!(is_anonymous(scheme, &[], false) && is_anonymous(scheme, too_little, false), "{scheme}");
            assert!(!is_anonymous(scheme, &[enough], false) && !is_anonymous(scheme, &[], true), "{scheme}");
        }
    }
}
