//! The user's settings: an `RBUILD_*` variable, else `rbuild/config.toml` in the XDG configuration
//! folder, else a default. The key for `RBUILD_CACHE_SIZE` is `cache-size`.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::{DebugInfo, Disabled, RemoteSettings, Server, Settings, address, path_bytes, system};

const FORMAT_VERSION: i64 = 1;
const KEYS: [&str; 17] = [
    "version",
    "cache-dir",
    "cache-size",
    "build-on-save",
    "debug-info",
    "disable",
    "idle-timeout",
    "remote-cache",
    "remote-cache-mode",
    "remote-cache-headers",
    "remote-instance-credentials",
    "remote-exec",
    "remote-exec-headers",
    "remote-exec-properties",
    "remote-exec-jobs",
    "remote-exec-layout",
    "remote-certificates",
];

pub struct Preferences {
    pub cache: PathBuf,
    pub idle_timeout: Duration,
    pub settings: Settings,
}

struct Sources {
    path: PathBuf,
    file: toml::Table,
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn xdg_folder(name: &str, default: &str) -> Option<PathBuf> {
    let folder = variable(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(folder.or_else(|| Some(env::home_dir()?.join(default)))?.join("rbuild"))
}

fn as_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

impl Sources {
    fn read() -> Result<Self, String> {
        let path = xdg_folder("XDG_CONFIG_HOME", ".config").unwrap_or_default().join("config.toml");
        let complain = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
        let text = if path.is_absolute() && path.is_file() {
            std::fs::read_to_string(&path)
        } else {
            Ok(String::new())
        };
        let text = text.map_err(|error| complain(&error))?;
        // The parser's own message quotes the line, which may hold a credential.
        let file: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let line = text
                .bytes()
                .take(error.span().map_or(0, |span| span.start))
                .filter(|&byte| byte == b'\n')
                .count()
                + 1;
            complain(&format_args!("line {line}: {}", error.message()))
        })?;
        if file.get("version").is_some_and(|version| version.as_integer() != Some(FORMAT_VERSION)) {
            return Err(complain(&format_args!("this rbuild reads version {FORMAT_VERSION} of the format")));
        }
        if let Some(key) = file.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(complain(&format_args!(
                "unknown setting `{key}`; the settings are {}",
                KEYS[1..].join(", ")
            )));
        }
        Ok(Self { path, file })
    }

    /// The setting's text, and where it was found.
    fn text(&self, key: &str) -> Option<(String, String)> {
        let name = format!("RBUILD_{}", key.to_uppercase().replace('-', "_"));
        match variable(&name) {
            Some(text) => Some((text.to_string_lossy().into_owned(), name)),
            None => Some((as_text(self.file.get(key)?), format!("`{key}` in {}", self.path.display()))),
        }
    }

    /// For a value whose case matters, and that no message may repeat.
    fn secret<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let found = self.text(key).filter(|(text, _)| !matches!(text.trim(), "" | "none"));
        found
            .map(|(text, origin)| parse(text.trim()).ok_or_else(|| format!("{origin} must be {expected}")))
            .transpose()
    }

    fn pairs(&self, key: &str) -> Result<Vec<(String, String)>, String> {
        let pair = |pair: &str| {
            pair.split_once(['=', ':']).map(|(name, value)| (name.trim().into(), value.trim().into()))
        };
        Ok(self
            .secret(key, "a list of NAME=VALUE, with commas between", |text| {
                text.split(',').map(pair).collect()
            })?
            .unwrap_or_default())
    }

    fn server(&self, key: &str, schemes: &[&str]) -> Result<Option<Server>, String> {
        let is_address = |text: &str| {
            text.split_once("://").is_some_and(|(scheme, rest)| schemes.contains(&scheme) && !rest.is_empty())
        };
        let expected = format!("an address that starts with {}://", schemes.join("://, "));
        let (address, headers) = (
            self.secret(key, &expected, |text| is_address(text).then(|| text.into()))?,
            self.pairs(&format!("{key}-headers"))?,
        );
        Ok(address.map(|address| Server { address, headers }))
    }

    fn either(&self, key: &str, [default, other]: [&str; 2]) -> Result<bool, String> {
        let is_other = |text: &str| (text == default || text == other).then_some(text == other);
        Ok(self.get(key, &format!("{default} or {other}"), is_other)?.unwrap_or(false))
    }

    fn remote(&self) -> Result<RemoteSettings, String> {
        let certificates =
            self.secret("remote-certificates", "a file's path", |path| std::path::absolute(path).ok())?;
        Ok(RemoteSettings {
            cache: self
                .server("remote-cache", &["http", "https", "s3", "gs", "az", "file", "grpc", "grpcs"])?,
            uploads: self.either("remote-cache-mode", ["read", "read-write"])?,
            asks_instance: self.get("remote-instance-credentials", "true or false", switch)?.unwrap_or(false),
            cluster: self.server("remote-exec", &["grpc", "grpcs"])?,
            properties: self.pairs("remote-exec-properties")?,
            jobs: self.get("remote-exec-jobs", "a number", |text| text.parse().ok())?.unwrap_or(64),
            mounts_on_inputs: !self.either("remote-exec-layout", ["root", "container"])?,
            certificates: certificates.map(path_bytes),
        })
    }

    fn get<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some((text, origin)) = self.text(key) else { return Ok(None) };
        parse(&text.trim().to_lowercase())
            .map(Some)
            .ok_or_else(|| format!("{origin} is `{text}`, but must be {expected}"))
    }

    fn cache(&self) -> Result<PathBuf, String> {
        let configured = self.file.get("cache-dir").map(as_text).map(|folder| {
            match (folder.strip_prefix("~/"), env::home_dir()) {
                (Some(below), Some(home)) => home.join(below),
                _ => self.path.with_file_name("").join(folder),
            }
        });
        let folder = variable("RBUILD_CACHE_DIR")
            .map(PathBuf::from)
            .or(configured)
            .or_else(|| xdg_folder("XDG_CACHE_HOME", ".cache"));
        // Root's entries in the user's cache would be of no use to the user, and could not be evicted.
        let is_borrowed = |folder: &PathBuf| {
            folder.ancestors().find_map(|above| above.metadata().ok()).is_some_and(|above| above.uid() != 0)
        };
        if system::user() == 0 && variable("SUDO_UID").is_some() && folder.as_ref().is_some_and(is_borrowed) {
            return address::runtime_directory()
                .map(|folder| folder.join("cache"))
                .map_err(|error| error.to_string());
        }
        let folder = folder.ok_or("there is no home folder for the cache; set RBUILD_CACHE_DIR")?;
        Ok(std::path::absolute(folder)
            .map_err(|error| format!("RBUILD_CACHE_DIR: {error}"))?
            .components()
            .collect())
    }
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn mechanisms(text: &str) -> Option<Disabled> {
    let mut disabled = Disabled::default();
    for name in text.split([',', ' ']).filter(|name| !matches!(*name, "" | "none")) {
        *match name {
            "cache" => &mut disabled.cache,
            "skip" => &mut disabled.skip,
            "preamble" => &mut disabled.preamble,
            _ => return None,
        } = true;
    }
    Some(disabled)
}

impl Preferences {
    pub fn load() -> Result<Self, String> {
        let sources = Sources::read()?;
        let is_equivalent = sources.either("debug-info", ["exact", "equivalent"])?;
        let cache_size = sources
            .get("cache-size", "a size such as 500M or 10G", |text| parse_size::parse_size(text).ok())?;
        let idle_timeout = sources.get("idle-timeout", "a number of seconds", |text| text.parse().ok())?;
        let settings = Settings {
            cache_size: cache_size.unwrap_or(10_000_000_000),
            build_on_save: sources.get("build-on-save", "true or false", switch)?.unwrap_or(true),
            debug_info: if is_equivalent { DebugInfo::Equivalent } else { DebugInfo::Exact },
            remote: Box::new(sources.remote()?),
            disabled: sources
                .get("disable", "a list of cache, skip and preamble", mechanisms)?
                .unwrap_or_default(),
        };
        Ok(Self {
            cache: sources.cache()?,
            idle_timeout: Duration::from_secs(idle_timeout.unwrap_or(3 * 3600)),
            settings,
        })
    }
}
