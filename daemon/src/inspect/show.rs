//! `rbuild show`: what the toolchain makes of a file, with its real flags.

use std::fmt::Write;

use bstr::{BString, ByteSlice};
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rbuild_protocol::{Context, Stage};

use crate::cc::compile::side_extension;
use crate::graph::FileId;
use crate::project::Project;
use crate::query::{self, Shape};

pub enum Shown {
    Text(String),
    /// For the client to run in the build directory.
    Command(Vec<BString>),
}

pub fn show(project: &mut Project, context: &Context, stage: Stage, name: &BString) -> Result<Shown, String> {
    let mut file = project.target(context, name)?;
    if let Some(alias) = project.graph.producer(file).filter(|action| action.is_phony()) {
        file = project.real_inputs(alias).first().copied().unwrap_or(file);
    }
    match stage {
        Stage::Symbols => each_object(project, file, symbols),
        Stage::Sections => each_object(project, file, sections),
        Stage::Libraries => libraries(project, file),
        _ => compiler_stage(project, file, stage)
            .ok_or_else(|| format!("{name} is no source file that this build compiles")),
    }
}

fn compiler_stage(project: &mut Project, object: FileId, stage: Stage) -> Option<Shown> {
    let task = project.prepare(project.graph.producer(object)?.id())?;
    let db = &project.db;
    let Shape::Unit(unit) = query::shape(db, task) else { return None };
    let flags = match (stage, unit.tool(db).is_clang()) {
        (Stage::Preprocessed, _) => "-E",
        (Stage::Includes, _) => "-E -H -w -o /dev/null",
        (Stage::Ast, true) => "-fsyntax-only -Xclang -ast-dump",
        (Stage::Ast, false) => "-fdump-tree-original=stdout -S -o /dev/null",
        (Stage::Ir, true) => "-S -emit-llvm -o -",
        (Stage::Ir, false) => "-fdump-tree-gimple=stdout -S -o /dev/null",
        _ => "-fno-lto -S -o -",
    };
    let mut words = unit.setup.setup(db).command();
    // These write files beside the object, which here has no place.
    words.retain(|word| side_extension(word).is_none());
    words.extend(flags.split(' ').map(BString::from).chain([db.paths.get(unit.source)[..].into()]));
    Some(Shown::Command(words))
}

fn read(project: &Project, file: FileId) -> Result<Vec<u8>, String> {
    std::fs::read(project.db.absolute(file))
        .map_err(|error| format!("cannot read {}: {error}", project.show(file)))
}

fn each_object(
    project: &Project,
    file: FileId,
    describe: fn(&object::File, &mut String),
) -> Result<Shown, String> {
    let (bytes, mut text) = (read(project, file)?, String::new());
    let complain =
        |error: object::Error| format!("{} is no ELF file or archive of them: {error}", project.show(file));
    match object::read::archive::ArchiveFile::parse(&*bytes) {
        Err(_) => describe(&object::File::parse(&*bytes).map_err(complain)?, &mut text),
        Ok(archive) => {
            for member in archive.members() {
                let member = member.map_err(complain)?;
                let beside = || {
                    std::fs::read(
                        project
                            .db
                            .absolute(file)
                            .with_file_name("")
                            .join(rbuild_protocol::AsPath::as_path(member.name())),
                    )
                    .unwrap_or_default()
                };
                let object = if member.is_thin() {
                    beside()
                } else {
                    member.data(&*bytes).map_err(complain)?.to_vec()
                };
                let _ = writeln!(text, "{}:", member.name().as_bstr());
                describe(&object::File::parse(&*object).map_err(complain)?, &mut text);
            }
        }
    }
    Ok(Shown::Text(text))
}

fn symbols(object: &object::File, text: &mut String) {
    let all = if object.symbols().next().is_some() { object.symbols() } else { object.dynamic_symbols() };
    let rows = all
        .filter(|symbol| !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section))
        .filter_map(|symbol| {
            let name = symbol.name().ok().filter(|name| !name.is_empty())?;
            let state = match () {
                _ if symbol.is_undefined() => "undefined",
                _ if symbol.is_weak() => "weak",
                _ if symbol.is_local() => "local",
                _ => "defined",
            };
            let (linkage, name) = crate::cc::demangle::demangle(name)
                .map_or_else(|| ("C", name.to_owned()), |name| ("C++", name));
            Some((state, name, linkage, symbol.size()))
        });
    for (state, name, linkage, size) in rows.collect::<std::collections::BTreeSet<_>>() {
        let _ = writeln!(text, "{state:9}  {linkage:3}  {size:8}  {name}");
    }
}

fn sections(object: &object::File, text: &mut String) {
    let rows = object
        .sections()
        .filter(|section| section.size() > 0)
        .map(|section| (section.size(), section.name().unwrap_or_default()));
    let mut rows: Vec<(u64, &str)> = rows.collect();
    rows.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
    rows.push((rows.iter().map(|(size, _)| size).sum(), "in all"));
    rows.iter().for_each(|(size, name)| _ = writeln!(text, "{size:10}  {name}"));
}

/// `ldd` says where each is found, but only of a program for this machine.
fn libraries(project: &Project, file: FileId) -> Result<Shown, String> {
    let bytes = read(project, file)?;
    let program = ElfFile64::<Endianness>::parse(&*bytes)
        .ok()
        .filter(|program| program.kind() != object::ObjectKind::Relocatable);
    let program = program.ok_or_else(|| format!("{} is no program or shared library", project.show(file)))?;
    let (endian, table) = (program.endian(), program.elf_section_table());
    let dynamic = table
        .dynamic(endian, &*bytes)
        .ok()
        .flatten()
        .and_then(|(entries, strings)| Some((entries, table.strings(endian, &*bytes, strings).ok()?)));
    let needed = dynamic.into_iter().flat_map(|(entries, strings)| {
        entries
            .iter()
            .filter(|entry| entry.d_tag(endian) == object::elf::DT_NEEDED)
            .filter_map(move |entry| entry.string(endian, strings).ok())
    });
    let names: String = needed.map(|name| format!("{}\n", name.as_bstr())).collect();
    Ok(match format!("{:?}", program.architecture()).eq_ignore_ascii_case(std::env::consts::ARCH) {
        _ if names.is_empty() => Shown::Text("it needs no shared library\n".into()),
        true => Shown::Command(vec!["ldd".into(), rbuild_protocol::path_bytes(project.db.absolute(file))]),
        false => Shown::Text(names),
    })
}
