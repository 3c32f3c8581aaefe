//! What a linker takes from libraries.

use std::io::Read;
use std::path::Path;

use bstr::BString;
use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, ElfFile64, FileHeader, SectionHeader, Sym};
use object::{
    Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolIndex, elf,
};
use rustc_hash::FxHashMap;

use crate::digest::{Digest, KeyBuilder};

pub fn is_thin_archive(path: &Path) -> bool {
    let mut magic = [0; 8];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::archive::THIN_MAGIC
}

pub fn member_names(archive: &[u8]) -> Vec<BString> {
    let members =
        ArchiveFile::parse(archive).into_iter().flat_map(|archive| archive.members().map_while(Result::ok));
    members.map(|member| member.name().into()).collect()
}

/// None unless copy relocations, which make more of a library matter, can be told on this machine type.
fn copy_relocation(file: &ElfFile64<Endianness>) -> Option<elf::RelocationType> {
    match file.elf_header().e_machine(file.endian()) {
        elf::EM_X86_64 => Some(elf::R_X86_64_COPY),
        elf::EM_AARCH64 => Some(elf::R_AARCH64_COPY),
        _ => None,
    }
}

/// All that linking against a shared library depends on, unless the output defines one of its symbols too:
/// its names, what it needs, and its symbols in their order.
pub fn interface(library: &[u8]) -> Option<Digest> {
    let file = ElfFile64::<Endianness>::parse(library).ok()?;
    let (endian, header, sections) = (file.endian(), file.elf_header(), file.elf_section_table());
    copy_relocation(&file).filter(|_| header.e_type(endian) == elf::ET_DYN)?;
    let mut key = KeyBuilder::new("interface");
    key.bytes(&library[..16]).bytes(format!("{:?} {:?}", header.e_machine(endian), header.e_flags(endian)));

    let (entries, strings) = sections.dynamic(endian, library).ok()??;
    let strings = sections.strings(endian, library, strings).ok()?;
    for entry in entries {
        if entry.is_string(endian) {
            key.bytes(format!("{:?}", entry.d_tag(endian))).bytes(entry.string(endian, strings).ok()?);
        } else if matches!(entry.d_tag(endian), elf::DT_FLAGS | elf::DT_FLAGS_1) {
            key.number(entry.d_val(endian));
        }
    }
    for section in sections.iter() {
        let name = sections.section_name(endian, section).ok()?;
        if name.starts_with(b".gnu.warning") || name == b".note.gnu.property" {
            key.bytes(name).bytes(section.data(endian, library).ok()?);
        }
    }
    let (symbols, versions) = (file.elf_dynamic_symbol_table(), sections.versions(endian, library).ok()?);
    let mut aliases = FxHashMap::default();
    for (index, symbol) in symbols.enumerate() {
        key.bytes(symbols.symbol_name(endian, symbol).ok()?).bytes(format!(
            "{:?} {:?}",
            symbol.st_info(),
            symbol.st_other()
        ));
        key.number(u64::from(symbol.is_undefined(endian)));
        if let Some(versions) = &versions {
            let version = versions.version_index(endian, index);
            key.bytes(format!("{version:?}"))
                .bytes(versions.version(version.index()).ok()?.map_or(&[][..], |version| version.name()));
        }
        if symbol.is_absolute(endian) {
            key.number(symbol.st_value(endian));
        } else if !symbol.is_undefined(endian) {
            let section = sections.section(symbols.symbol_section(endian, symbol, index).ok()??).ok()?;
            key.bytes(sections.section_name(endian, section).ok()?);
            key.number(*aliases.entry(symbol.st_value(endian)).or_insert(index.0) as u64);
            if symbol.st_type() == elf::STT_FUNC {
                // A weak definition in the output may take this size, and `defines_any` lets such a pair pass.
                let size = symbol.st_size(endian);
                key.number(if has_vague_linkage(symbol) { size } else { u64::from(size == 0) });
            } else {
                key.number(symbol.st_size(endian)).number(section.sh_addralign(endian));
            }
        }
    }
    Some(key.finish())
}

/// A digest of an object, or of its code and data alone.
pub fn comparable(object: &[u8], ignores_debug_info: bool) -> Digest {
    let Some(file) = object::File::parse(object).ok().filter(|_| ignores_debug_info) else {
        return Digest::of(object);
    };
    let mut key = KeyBuilder::new("code and data");
    for section in file.sections().filter(|section| {
        section.kind() != SectionKind::Metadata
            && !section.name_bytes().is_ok_and(|name| name.starts_with(b".debug_"))
    }) {
        key.bytes(section.name_bytes().unwrap_or_default())
            .number(section.size())
            .bytes(section.data().unwrap_or_default());
        for (offset, relocation) in section.relocations() {
            let symbol = if let RelocationTarget::Symbol(index) = relocation.target() {
                file.symbol_by_index(index).ok()
            } else {
                None
            };
            key.number(offset)
                .number(relocation.addend() as u64)
                .bytes(symbol.and_then(|symbol| symbol.name_bytes().ok()).unwrap_or_default());
        }
    }
    key.finish()
}

/// Inline functions and template instances, which every C++ program has in common with its libraries.
fn has_vague_linkage(symbol: &elf::Sym64<Endianness>) -> bool {
    symbol.is_weak() || symbol.st_bind() == elf::STB_GNU_UNIQUE
}

/// The symbols of a link's output into which the linker may have put a library's size, alignment or data:
/// those that it has copied, and those that the output defines in its own right. With each is whether it is weak.
pub fn merged_symbols(program: &[u8]) -> FxHashMap<&[u8], bool> {
    let Ok(file) = ElfFile64::<Endianness>::parse(program) else { return FxHashMap::default() };
    let (endian, symbols, copy) = (file.endian(), file.elf_dynamic_symbol_table(), copy_relocation(&file));
    let relocations = file
        .elf_section_table()
        .iter()
        .filter_map(|section| section.rela(endian, program).ok()?)
        .flat_map(|(list, _)| list);
    let copies = relocations.filter(|relocation| Some(relocation.r_type(endian, false)) == copy);
    let name = |index| symbols.symbol_name(endian, symbols.symbol(SymbolIndex(index as usize)).ok()?).ok();
    let defined = [symbols, file.elf_symbol_table()].into_iter().flat_map(|table| {
        let own = table.iter().filter(move |symbol| !symbol.is_undefined(endian) && !symbol.is_local());
        own.filter_map(move |symbol| {
            Some((table.symbol_name(endian, symbol).ok()?, has_vague_linkage(symbol)))
        })
    });
    let copied = copies.filter_map(|relocation| name(relocation.r_sym(endian, false)));
    // The copies come last, so that they count whatever their binding.
    defined
        .chain(copied.map(|name| (name, false)))
        .filter(|(name, _)| !matches!(*name, b"_end" | b"_edata" | b"__bss_start" | b"_init" | b"_fini"))
        .collect()
}

/// A symbol that is weak on both sides does not count, since the interface has its size.
pub fn defines_any(library: &[u8], merged: &FxHashMap<&[u8], bool>) -> bool {
    ElfFile64::<Endianness>::parse(library).is_ok_and(|file| {
        let (endian, symbols) = (file.endian(), file.elf_dynamic_symbol_table());
        let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined(endian));
        defined.any(|symbol| {
            let is_weak = symbols.symbol_name(endian, symbol).ok().and_then(|name| merged.get(name));
            is_weak.is_some_and(|&is_weak| !(is_weak && has_vague_linkage(symbol)))
        })
    })
}
