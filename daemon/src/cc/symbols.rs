//! The symbols of objects, archives and shared libraries.

use bstr::BString;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Binding {
    Undefined,
    Strong,
    /// Inline functions and template instances, of which a linker keeps any one.
    Weak,
    Local,
}

#[derive(PartialEq, Eq)]
pub struct Symbol {
    pub name: Box<str>,
    pub binding: Binding,
    pub is_function: bool,
    pub size: u64,
}

/// An object, on its own or in an archive, or a shared library.
#[derive(PartialEq, Eq)]
pub struct Member {
    /// Empty unless it is in an archive.
    pub name: BString,
    pub symbols: Vec<Symbol>,
}

impl Symbol {
    pub fn is_offered(&self) -> bool {
        matches!(self.binding, Binding::Strong | Binding::Weak)
    }
}

fn of_object(bytes: &[u8]) -> Vec<Symbol> {
    let Ok(file) = object::File::parse(bytes) else { return Vec::new() };
    let all = if file.kind() == ObjectKind::Relocatable { file.symbols() } else { file.dynamic_symbols() };
    let symbol = |symbol: object::Symbol| {
        let binding = match () {
            _ if matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section) => return None,
            _ if symbol.is_undefined() => (!symbol.is_weak()).then_some(Binding::Undefined)?,
            _ if symbol.is_local() => Binding::Local,
            _ if symbol.is_weak() || symbol.is_common() => Binding::Weak,
            _ => Binding::Strong,
        };
        // An optimiser adds `.constprop.0` and the like to the name of a static function.
        let name = symbol.name().ok()?.split('.').next().filter(|name| !name.is_empty())?;

        Some(Symbol {
            name: name.into(),
            binding,
            is_function: symbol.kind() == SymbolKind::Text,
            size: symbol.size(),
        })
    };
    all.filter_map(symbol).collect()
}

/// `beside` reads a member of a thin archive.
pub fn members(bytes: &[u8], beside: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Vec<Member> {
    let Ok(archive) = ArchiveFile::parse(bytes) else {
        return vec![Member { name: BString::default(), symbols: of_object(bytes) }];
    };
    let read = |member: object::read::archive::ArchiveMember| Member {
        name: member.name().into(),
        symbols: match member.is_thin() {
            true => of_object(&beside(member.name()).unwrap_or_default()),
            false => of_object(member.data(bytes).unwrap_or_default()),
        },
    };
    archive.members().map_while(Result::ok).map(read).collect()
}
