//! Patterns of source files.

use std::path::Path;
use std::rc::Rc;

use bstr::{BString, ByteSlice};
use glob::Pattern;
use rbuild_protocol::path_bytes;
use serde::Serialize;

use crate::graph::paths::join;

/// What a pattern can see of a folder, sorted. An editor's temporary files are not in it.
#[derive(Default, Serialize)]
pub struct Listing {
    files: Vec<BString>,
    /// Each with whether it is a symbolic link, which `**` does not follow.
    folders: Vec<(BString, bool)>,
}

pub fn list(folder: &Path, is_source: fn(&[u8]) -> bool) -> Listing {
    let mut listing = Listing::default();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, Ok(kind)) = (path_bytes(entry.file_name()), entry.file_type()) else { continue };
        match kind.is_dir() || kind.is_symlink() && entry.path().is_dir() {
            _ if name.starts_with(b".") => {}
            true => listing.folders.push((name, kind.is_symlink())),
            false => listing.files.extend(is_source(&name).then_some(name)),
        }
    }
    listing.files.sort();
    listing.folders.sort();
    listing
}

pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The matches, spelled as the pattern is. No wildcard leads into the project's `build` folder.
pub fn expand(pattern: &str, list: &mut dyn FnMut(&[u8]) -> Rc<Listing>) -> Result<Vec<BString>, String> {
    let parts: Vec<&str> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let (mut found, mut ahead) =
        (Vec::new(), vec![(BString::from(if pattern.starts_with('/') { "/" } else { "" }), &parts[..])]);
    while let Some((folder, parts)) = ahead.pop() {
        let [part, rest @ ..] = parts else { continue };
        let below = |name: &[u8]| BString::from(join(&folder, name));
        if !has_wildcard(part) && !rest.is_empty() {
            ahead.push((below(part.as_bytes()), rest));
            continue;
        }
        let (listing, wanted) = (list(&folder), Pattern::new(part).map_err(|error| error.msg.to_owned())?);
        let matches = |name: &BString| wanted.matches(&name.to_str_lossy());
        let folders = listing.folders.iter().filter(|(name, _)| !folder.is_empty() || name != "build");
        if *part == "**" {
            ahead.extend(folders.filter(|(_, is_link)| !is_link).map(|(name, _)| (below(name), parts)));
        } else {
            ahead.extend(folders.filter(|(name, _)| matches(name)).map(|(name, _)| (below(name), rest)));
        }
        match rest {
            [] => found.extend(listing.files.iter().filter(|name| matches(name)).map(|name| below(name))),
            _ if *part == "**" => ahead.push((folder, rest)),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}
