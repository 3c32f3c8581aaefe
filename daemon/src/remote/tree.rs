//! The files of a remote action, as the Merkle tree that the Remote Execution API takes.

use std::collections::BTreeMap;

use bazel_remote_apis::build::bazel::remote::execution::v2::{
    Digest, Directory, DirectoryNode, FileNode, SymlinkNode,
};
use prost::Message;

/// In hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// What a server must have before it is asked to use it.
#[derive(Default)]
pub struct Blobs(pub BTreeMap<String, Vec<u8>>);

impl Blobs {
    pub fn add(&mut self, bytes: Vec<u8>) -> Digest {
        let digest = Digest { hash: sha256(&bytes), size_bytes: bytes.len() as i64 };
        self.0.insert(digest.hash.clone(), bytes);
        digest
    }

    pub fn size(&self) -> u64 {
        self.0.values().map(|bytes| bytes.len() as u64).sum()
    }
}

#[derive(Default)]
pub struct Tree {
    files: BTreeMap<String, Vec<u8>>,
    folders: BTreeMap<String, Tree>,
    links: BTreeMap<String, String>,
}

impl Tree {
    /// Makes every folder on the way, since `a/../b` needs `a`.
    pub fn folder(&mut self, path: &str) -> &mut Self {
        let mut names = Vec::new();
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                self.descend(&names);
                names.pop();
            } else {
                names.push(name);
            }
        }
        self.descend(&names)
    }

    fn descend(&mut self, names: &[&str]) -> &mut Self {
        names.iter().fold(self, |tree, &name| tree.folders.entry(name.into()).or_default())
    }

    /// False if another file is at that place.
    pub fn add(&mut self, path: &str, bytes: Vec<u8>) -> bool {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        *self.folder(folder).files.entry(name.into()).or_insert_with(|| bytes.clone()) == bytes
    }

    /// What a server that makes the tree an action's root directory mounts its system on.
    pub(super) fn add_mount_points(&mut self) {
        for name in ["dev", "proc", "tmp", "usr"] {
            self.folder(name);
        }
        for name in ["bin", "lib", "lib64"].into_iter().filter(|name| !self.folders.contains_key(*name)) {
            self.links.insert(name.into(), format!("usr/{name}"));
        }
    }

    pub(super) fn encode(self, blobs: &mut Blobs) -> Digest {
        let directory = Directory {
            files: self
                .files
                .into_iter()
                .map(|(name, bytes)| FileNode { name, digest: Some(blobs.add(bytes)), ..FileNode::default() })
                .collect(),
            directories: self
                .folders
                .into_iter()
                .map(|(name, tree)| DirectoryNode { name, digest: Some(tree.encode(blobs)) })
                .collect(),
            symlinks: self
                .links
                .into_iter()
                .map(|(name, target)| SymlinkNode { name, target, node_properties: None })
                .collect(),
            node_properties: None,
        };
        blobs.add(directory.encode_to_vec())
    }
}
