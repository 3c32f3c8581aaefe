//! Credentials and certificates, as every transport takes them.

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::HeaderMap;
use rbuild_protocol::{AsPath, RemoteSettings, Server};
use url::Url;

/// The address without its user and password, and the headers with them.
pub fn split_credentials(server: &Server) -> Result<(Url, Vec<(String, String)>)> {
    let (mut url, mut headers) = (Url::parse(&server.address)?, server.headers.clone());
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        headers.push(("authorization".into(), format!("Basic {}", BASE64_STANDARD.encode(pair))));
        let _ = (url.set_username(""), url.set_password(None));
    }
    Ok((url, headers))
}

pub fn header_map(headers: &[(String, String)]) -> Result<HeaderMap> {
    let parse = |(name, value): &(String, String)| {
        let mut value: object_store::HeaderValue = value.parse().ok()?;
        value.set_sensitive(true);
        Some((name.parse().ok()?, value))
    };
    headers
        .iter()
        .map(parse)
        .collect::<Option<_>>()
        .context("a header has a character that HTTP does not allow")
}

/// Those that the user trusts besides the system's.
pub fn certificates(settings: &RemoteSettings) -> Result<Option<Vec<u8>>> {
    let read = |path: &bstr::BString| {
        std::fs::read(path.as_path()).map_err(|error| anyhow!("cannot read {path}: {error}"))
    };
    settings.certificates.as_ref().map(read).transpose()
}
