//! The user's settings: an `RBUILD_*` variable, else `rbuild/config.toml` in the XDG configuration
//! folder, else a default. The key for `RBUILD_CACHE_SIZE` is `cache-size`.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::{DebugInfo, Disabled, Settings, address, system};

const FORMAT_VERSION: i64 = 1;
const KEYS: [&str; 7] =
    ["version", "cache-dir", "cache-size", "build-on-save", "debug-info", "disable", "idle-timeout"];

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
        let file: toml::Table =
            text.map_err(|error| complain(&error))?.parse().map_err(|error| complain(&error))?;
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

    fn get<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let name = format!("RBUILD_{}", key.to_uppercase().replace('-', "_"));
        let (text, origin) = match (variable(&name), self.file.get(key)) {
            (Some(text), _) => (text.to_string_lossy().into_owned(), name),
            (None, Some(value)) => (as_text(value), format!("`{key}` in {}", self.path.display())),
            (None, None) => return Ok(None),
        };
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
        let debug_info = |text: &str| match text {
            "exact" => Some(DebugInfo::Exact),
            "equivalent" => Some(DebugInfo::Equivalent),
            _ => None,
        };
        let cache_size = sources
            .get("cache-size", "a size such as 500M or 10G", |text| parse_size::parse_size(text).ok())?;
        let idle_timeout = sources.get("idle-timeout", "a number of seconds", |text| text.parse().ok())?;
        let settings = Settings {
            cache_size: cache_size.unwrap_or(10_000_000_000),
            build_on_save: sources.get("build-on-save", "true or false", switch)?.unwrap_or(true),
            debug_info: sources
                .get("debug-info", "exact or equivalent", debug_info)?
                .unwrap_or(DebugInfo::Exact),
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
