//! Writes the archive that GNU `ar` writes in deterministic mode, for members that are plain ELF objects.
//! `ar` itself spends most of its time loading linker plugins that such members have no use for.

use std::io::Write;

use object::read::elf::{ElfFile64, FileHeader, Sym};
use object::{Endianness, elf};

use super::command::file_name;

const HEADER: usize = 60;

/// The global symbols that the object defines. None if a plugin could have a say.
fn symbols(object: &[u8]) -> Option<Vec<&[u8]>> {
    let file = ElfFile64::<Endianness>::parse(object).ok()?;
    let (endian, sections, table) = (file.endian(), file.elf_section_table(), file.elf_symbol_table());
    let is_intermediate =
        |name: &[u8]| name.starts_with(b".gnu.lto_") || name.starts_with(b".llvm.lto") || name == b".llvmbc";
    if file.elf_header().e_type(endian) != elf::ET_REL
        || sections.iter().any(|section| sections.section_name(endian, section).is_ok_and(is_intermediate))
    {
        return None;
    }
    let defined =
        table.iter().filter(|symbol| symbol.st_bind() != elf::STB_LOCAL && !symbol.is_undefined(endian));
    defined.map(|symbol| table.symbol_name(endian, symbol).ok()).collect()
}

fn member(archive: &mut Vec<u8>, name: &[u8], attributes: [&str; 2], body: &[u8]) {
    let [zero, mode] = attributes;
    archive.extend_from_slice(name);
    let _ =
        writeln!(archive, "{:1$}{zero:12}{zero:6}{zero:6}{mode:8}{2:<10}`", "", 16 - name.len(), body.len());
    archive.extend_from_slice(body);
    archive.extend((body.len() % 2 == 1).then_some(b'\n'));
}

/// `members` are paths and contents. None where the real `ar` must be asked.
pub fn write(members: &[(&[u8], Vec<u8>)]) -> Option<Vec<u8>> {
    let (mut long_names, mut names, mut defined) = (Vec::new(), Vec::new(), Vec::new());
    for (path, object) in members {
        let name = file_name(path);
        if name.len() < 16 {
            names.push([name, b"/"].concat());
        } else {
            names.push(format!("/{}", long_names.len()).into_bytes());
            long_names.extend([name, b"/\n"].concat());
        }
        defined.push(symbols(object)?);
    }
    long_names.extend((long_names.len() % 2 == 1).then_some(b'\n'));
    let count = defined.iter().map(Vec::len).sum::<usize>();
    let text: Vec<u8> = defined.iter().flatten().flat_map(|name| name.iter().copied().chain([0])).collect();
    let index_size = (4 + 4 * count + text.len()).next_multiple_of(2);

    let mut index = u32::try_from(count).ok().filter(|&count| count > 0)?.to_be_bytes().to_vec();
    let mut offset = object::archive::MAGIC.len()
        + HEADER
        + index_size
        + if long_names.is_empty() { 0 } else { HEADER + long_names.len() };
    for ((_, object), symbols) in members.iter().zip(&defined) {
        index.extend(u32::try_from(offset).ok()?.to_be_bytes().repeat(symbols.len()));
        offset += HEADER + object.len().next_multiple_of(2);
    }
    index.extend(text);
    index.resize(index_size, 0);

    let mut archive = Vec::with_capacity(offset);
    archive.extend(object::archive::MAGIC);
    member(&mut archive, b"/", ["0", "0"], &index);
    if !long_names.is_empty() {
        member(&mut archive, b"//", ["", ""], &long_names);
    }
    members
        .iter()
        .zip(names)
        .for_each(|((_, object), name)| member(&mut archive, &name, ["0", "644"], object));
    Some(archive)
}
