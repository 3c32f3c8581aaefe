//! `rbuild init`: a first manifest for the sources that are there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use walkdir::{DirEntry, WalkDir};

use super::TOML_MANIFEST;
use super::generated::{CMAKE_LIST, MESON_LIST};

const SOURCES: [&str; 8] = ["c", "cc", "cpp", "cxx", "c++", "C", "s", "S"];
const HEADERS: [&str; 4] = ["h", "hh", "hpp", "hxx"];

/// Relative to `top`, without hidden folders and build directories.
fn files(top: &Path) -> BTreeSet<PathBuf> {
    let is_built = |path: &Path| {
        path == top.join("build")
            || ["CMakeCache.txt", super::NINJA_MANIFEST].iter().any(|name| path.join(name).exists())
    };
    let is_wanted =
        |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_built(entry.path());
    let entries = WalkDir::new(top).min_depth(1).into_iter().filter_entry(is_wanted).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(top).ok()?.to_owned())).collect()
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|extension| known.iter().any(|known| extension == *known))
}

fn defines_main(text: &[u8]) -> bool {
    text.lines().any(|line| {
        let Some((before, after)) = line.split_once_str("main") else { return false };
        let is_first_or_typed = before.trim_ascii().is_empty()
            || ["int ", "auto ", "void "].iter().any(|kind| before.ends_with(kind.as_bytes()));
        let is_remark = before.contains_str("//")
            || before.contains_str("/*")
            || before.trim_ascii().starts_with(b"*")
            || before.contains(&b'"');
        is_first_or_typed
            && !is_remark
            && after.trim_ascii().starts_with(b"(")
            && (!line.trim_ascii().ends_with(b";") || line.contains(&b'{'))
    })
}

fn list(items: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let quoted: Vec<String> = items
        .into_iter()
        .map(|item| serde_json::Value::from(item.as_ref().to_string_lossy()).to_string())
        .collect();
    format!("[{}]", quoted.join(", "))
}

fn key(name: &str) -> String {
    let name = name.trim_start_matches(['.', '-', '@']);
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    if name.is_empty() {
        "app".into()
    } else if is_bare {
        name.into()
    } else {
        serde_json::Value::from(name).to_string()
    }
}

/// A pattern for each folder and extension of which all files are chosen, so that new ones are found.
fn patterns(chosen: &[&PathBuf], all: &[&PathBuf]) -> Vec<PathBuf> {
    let pattern = |path: &Path| path.with_file_name("*").with_extension(path.extension().unwrap_or_default());
    let taken: BTreeSet<&PathBuf> = chosen.iter().copied().collect();
    let shared: BTreeSet<PathBuf> =
        all.iter().filter(|path| !taken.contains(**path)).map(|path| pattern(path)).collect();
    let must_be_named =
        |path: &Path| shared.contains(&pattern(path)) || path.to_string_lossy().contains(['*', '?', '[']);
    Vec::from_iter(
        chosen
            .iter()
            .map(|path| if must_be_named(path) { path.to_path_buf() } else { pattern(path) })
            .collect::<BTreeSet<_>>(),
    )
}

fn manifest(top: &Path) -> Result<String> {
    let files = files(top);
    let sources: Vec<&PathBuf> = files.iter().filter(|path| has_extension(path, &SOURCES)).collect();
    ensure!(!sources.is_empty(), "there is no C or C++ source in {}", top.display());
    let (mains, others): (Vec<&PathBuf>, Vec<&PathBuf>) =
        sources.iter().partition(|path| fs::read(top.join(path)).is_ok_and(|text| defines_main(&text)));
    let header_folders =
        files.iter().filter(|path| has_extension(path, &HEADERS)).filter_map(|path| path.parent());
    let include: BTreeSet<&Path> = header_folders
        .map(|folder| {
            folder
                .ancestors()
                .find(|above| above.ends_with("include"))
                .or_else(|| folder.ancestors().find(|above| above.iter().count() == 1))
                .unwrap_or(Path::new("."))
        })
        .collect();
    let (project, mut text) =
        (key(&top.file_name().unwrap_or_default().to_string_lossy()), "version = 1\n".to_owned());
    let mut section = |heading: String, entries: &[(&str, String)]| {
        let _ = writeln!(text, "\n[{heading}]");
        entries
            .iter()
            .filter(|(_, list)| list != "[]")
            .for_each(|(name, list)| _ = writeln!(text, "{name} = {list}"));
    };
    if mains.len() == 1 {
        section(
            format!("executable.{project}"),
            &[("sources", list(patterns(&sources, &sources))), ("include", list(&include))],
        );
        return Ok(text);
    }
    let library = if mains.is_empty() { project } else { "common".to_owned() };
    section(
        format!("library.{library}"),
        &[("sources", list(patterns(&others, &sources))), ("public-include", list(&include))],
    );
    let mut names = BTreeMap::from([(library.clone(), 1)]);
    for main in mains {
        let named_by = main
            .parent()
            .filter(|folder| main.file_stem().is_some_and(|stem| stem == "main") && *folder != Path::new(""))
            .unwrap_or(main);
        let stem = named_by.file_stem().unwrap_or_default().to_string_lossy();
        let count = *names.entry(stem.to_string()).and_modify(|count| *count += 1).or_insert(1);
        let kind = if main.iter().any(|part| part.as_encoded_bytes().starts_with(b"test"))
            || stem.ends_with("_test")
        {
            "test"
        } else {
            "executable"
        };
        let name = key(&if count == 1 { stem.into_owned() } else { format!("{stem}-{count}") });
        section(format!("{kind}.{name}"), &[("sources", list([main])), ("uses", list([&library]))]);
    }
    Ok(text)
}

pub fn write_manifest(top: &Path) -> Result<()> {
    if let Some(list) = [CMAKE_LIST, MESON_LIST].iter().find(|list| top.join(list).exists()) {
        anyhow::bail!(
            "this folder has {list}, which `rbuild` builds as it is; an {TOML_MANIFEST} would take its place"
        );
    }
    let (path, text) = (top.join(TOML_MANIFEST), manifest(top)?);
    let mut file =
        File::create_new(&path).with_context(|| format!("{} was left as it is", path.display()))?;
    file.write_all(text.as_bytes())?;
    anstream::println!(
        "[rbuild] wrote {TOML_MANIFEST}; `rbuild` builds it, and `rbuild run` runs its program"
    );
    Ok(())
}
