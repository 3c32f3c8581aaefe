//! Turns targets into compiles, archives and links.

use std::rc::Rc;

use bstr::{BString, ByteSlice};
use rbuild_protocol::Environment;
use rustc_hash::FxHashSet;

use super::glob::{self, Listing};
use super::model::{self, Kind, Manifest, Mistake, Result, Settings, Target, Word};
use super::uses::order;
use crate::cc::language::Language;
use crate::cc::shell;
use crate::graph::paths::{canonical, join};
use crate::graph::{Action, FileId, Graph, Paths, Rule, RuleId};

/// The variables that the graph depends on.
pub const VARIABLES: &[&str] = &[
    "CC",
    "CXX",
    "AR",
    "CFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
    "PKG_CONFIG",
    "PKG_CONFIG_PATH",
    "PKG_CONFIG_LIBDIR",
    "PATH",
];
pub const TEST_RULE: &str = "test";
const RULES: [&str; 4] = ["compile", "archive", "link", TEST_RULE];
/// A longer list of objects goes in a response file.
const LONGEST_LIST: usize = 64 << 10;

/// What lowering needs of the world. Paths are from the build directory.
pub trait Host {
    fn list(&mut self, folder: &[u8]) -> Rc<Listing>;
    fn exists(&mut self, path: &[u8]) -> bool;
    /// A package's flags for compiling and for linking.
    fn package(&mut self, name: &str) -> std::result::Result<[Vec<BString>; 2], String>;
}

pub struct Lowered {
    pub graph: Graph,
    /// Each unit's source, object and command.
    pub units: Vec<(BString, BString, Vec<BString>)>,
}

struct Lowering<'a> {
    manifest: &'a Manifest,
    paths: &'a Paths,
    /// The manifest's folder, from the build directory.
    top: &'a [u8],
    environment: &'a Environment,
    host: &'a mut dyn Host,
    profile: (Vec<BString>, Vec<BString>),
    lowered: Lowered,
}

#[derive(Clone, Default)]
struct Built {
    /// None for a library of headers alone.
    output: Option<BString>,
    has_cxx: bool,
    package_flags: [Vec<BString>; 2],
}

fn words(list: &[Word]) -> impl Iterator<Item = BString> {
    list.iter().map(|word| word.get_ref().as_str().into())
}

fn prefixed(prefix: &str, rest: &[u8]) -> BString {
    [prefix.as_bytes(), rest].concat().into()
}

/// `manifest` is its path, for messages, and its text.
pub fn lower(
    manifest: (&str, &str),
    top: &[u8],
    profile: &str,
    environment: &Environment,
    paths: &Paths,
    host: &mut dyn Host,
) -> std::result::Result<Lowered, String> {
    let (path, text) = (manifest.0, manifest.1.trim_start_matches('\u{feff}'));
    let manifest = model::parse(text).map_err(|mistake| mistake.show(path, text))?;
    let profile = profile_flags(&manifest, profile).map_err(|Mistake(_, message)| message)?;
    let mut graph = Graph::default();
    graph.rules.extend(RULES.map(|name| Rule::named(name.into())));
    let mut lowering = Lowering {
        manifest: &manifest,
        paths,
        top,
        environment,
        host,
        profile,
        lowered: Lowered { graph, units: Vec::new() },
    };
    lowering.all().map_err(|mistake| mistake.show(path, text))?;
    Ok(lowering.lowered)
}

/// For compiles and for links. A sanitizer, say, needs its flag in both.
fn profile_flags(manifest: &Manifest, name: &str) -> Result<(Vec<BString>, Vec<BString>)> {
    let (own, none) =
        (manifest.profiles.iter().find(|(known, _)| known.get_ref() == name), Settings::default());
    let built_in: &[&str] = match name {
        "debug" => &["-g"],
        "release" => &["-O2", "-DNDEBUG"],
        _ if own.is_some() => &[],
        _ => {
            let known = ["debug", "release"]
                .into_iter()
                .chain(manifest.profiles.iter().map(|(name, _)| name.get_ref().as_str()));
            return Err(Mistake::unknown("profile", &Word::new(0..0, name.into()), known));
        }
    };
    let own = own.map_or(&none, |(_, settings)| settings);
    let compile = built_in
        .iter()
        .map(|&flag| flag.into())
        .chain(words(&own.defines).map(|name| prefixed("-D", &name)))
        .chain(words(&own.flags));
    Ok((compile.collect(), words(&own.flags).chain(words(&own.link_flags)).collect()))
}

impl Lowering<'_> {
    fn locate(&self, path: &[u8]) -> BString {
        canonical(&join(self.top, path)).into_owned().into()
    }

    fn variable(&self, name: &str, default: &str) -> Vec<BString> {
        let value = self.environment.get(name).filter(|value| !value.is_empty());
        shell::response_words(value.map_or(default.as_bytes(), |value| value)).unwrap_or_default()
    }

    fn compiler(&self, is_cxx: bool) -> Vec<BString> {
        if is_cxx { self.variable("CXX", "c++") } else { self.variable("CC", "cc") }
    }

    fn add(
        &mut self,
        target: &Target,
        rule: &str,
        output: &[u8],
        inputs: Vec<FileId>,
        bindings: &[(&str, &[u8])],
    ) -> Result<()> {
        let (graph, rule) = (
            &mut self.lowered.graph,
            RULES
                .iter()
                .position(|&known| known == rule)
                .map_or(RuleId::PHONY, |index| RuleId(index as u32 + 1)),
        );
        let first = graph.next_binding();
        bindings.iter().for_each(|(name, value)| graph.bind(name.as_bytes(), value));
        let (explicit_inputs, outputs) = (inputs.len() as u32, vec![self.paths.intern(output)]);
        let action = Action {
            rule,
            bindings: first..graph.next_binding(),
            inputs,
            explicit_inputs,
            outputs,
            explicit_outputs: 1,
            ..Action::default()
        };
        graph
            .add(action)
            .map_err(|_| Mistake::at(&target.name, format!("another target also makes {}", output.as_bstr())))
    }

    fn all(&mut self) -> Result<()> {
        let targets = &self.manifest.targets;
        if targets.is_empty() {
            return Err(Mistake(
                0,
                "there is nothing to build: add an [executable.NAME] with its `sources`".into(),
            ));
        }
        let ((used, order), mut built) = (order(targets)?, vec![Built::default(); targets.len()]);
        let shared = (0..targets.len()).filter(|&index| targets[index].kind == Kind::Shared);
        let relocatable: FxHashSet<usize> =
            shared.flat_map(|index| used[index].iter().copied().chain([index])).collect();
        for index in order {
            let libraries: Vec<(&Target, &Built)> =
                used[index].iter().map(|&library| (&targets[library], &built[library])).collect();
            built[index] = self.target(&targets[index], &libraries, relocatable.contains(&index))?;
        }
        Ok(())
    }

    fn sources(&mut self, target: &Target) -> Result<Vec<(BString, Language)>> {
        let (mut sources, mut seen) = (Vec::new(), FxHashSet::default());
        for word in &target.sources {
            let (pattern, top) = (word.get_ref(), self.top);
            let is_there = self.host.exists(&self.locate(pattern.as_bytes()));
            let found = match glob::has_wildcard(pattern) && !is_there {
                true => glob::expand(pattern, &mut |folder| self.host.list(&canonical(&join(top, folder))))
                    .map_err(|error| Mistake::at(word, error))?,
                false if Language::of_file(pattern.as_bytes()).is_none() => {
                    return Err(Mistake::at(word, format!("`{pattern}` is not a C, C++ or assembly source")));
                }
                false => Vec::from_iter(is_there.then(|| pattern.as_str().into())),
            };
            if found.is_empty() {
                let hint = if pattern.contains('\\') { "; folders are separated by `/`" } else { "" };
                return Err(Mistake::at(word, format!("`{pattern}` matches no source file{hint}")));
            }
            let found = found.into_iter().map(|path| BString::from(canonical(&path).into_owned()));
            sources.extend(
                found
                    .filter(|path| seen.insert(path.clone()))
                    .filter_map(|path| Language::of_file(&path).map(|language| (path, language))),
            );
        }
        Ok(sources)
    }

    fn target(
        &mut self,
        target: &Target,
        libraries: &[(&Target, &Built)],
        is_relocatable: bool,
    ) -> Result<Built> {
        let (sources, name) = (self.sources(target)?, target.name.get_ref());
        let mut built = Built {
            has_cxx: sources.iter().any(|(_, language)| *language == Language::Cxx),
            ..Built::default()
        };
        for package in &target.packages {
            let found = self.host.package(package.get_ref()).map_err(|error| Mistake::at(package, error))?;
            built.package_flags.iter_mut().zip(found).for_each(|(all, flags)| all.extend(flags));
        }
        let settings = [&target.private, &target.public]
            .into_iter()
            .chain(libraries.iter().map(|(library, _)| &library.public));
        let mut flags: Vec<BString> = Vec::from_iter(is_relocatable.then(|| "-fPIC".into()));
        for settings in settings {
            flags.extend(words(&settings.include).map(|folder| prefixed("-I", &self.locate(&folder))));
            flags.extend(
                words(&settings.defines).map(|name| prefixed("-D", &name)).chain(words(&settings.flags)),
            );
        }
        flags.extend(
            [&built]
                .into_iter()
                .chain(libraries.iter().map(|(_, library)| *library))
                .flat_map(|built| built.package_flags[0].clone()),
        );
        let objects = self.compile(target, &sources, &flags)?;
        let output: BString = match target.kind {
            Kind::Static if objects.is_empty() => return Ok(built),
            _ if objects.is_empty() => {
                return Err(Mistake::at(&target.name, format!("`{name}` needs `sources`")));
            }
            Kind::Static => format!("lib{name}.a").into(),
            Kind::Shared => format!("lib{name}.so").into(),
            Kind::Executable | Kind::Test => name.as_str().into(),
        };
        self.link(target, &output, objects, &built, libraries)?;
        if output != *name {
            self.add(target, "phony", name.as_bytes(), vec![self.paths.intern(&output)], &[])?;
        }
        Ok(Built { output: Some(output), ..built })
    }

    fn compile(
        &mut self,
        target: &Target,
        sources: &[(BString, Language)],
        flags: &[BString],
    ) -> Result<Vec<BString>> {
        let standard = |version: &Option<Word>, language: &str| {
            let flag = |version: &String| {
                format!(
                    "-std={}{version}",
                    if version.starts_with(|first: char| first.is_ascii_digit()) { language } else { "" }
                )
            };
            Vec::from_iter(version.as_ref().map(|version| BString::from(flag(version.get_ref()))))
        };
        let start = |is_cxx, standard, variable| {
            [
                self.compiler(is_cxx),
                standard,
                self.profile.0.clone(),
                flags.to_vec(),
                self.variable(variable, ""),
            ]
            .concat()
        };
        let (c, cxx) = (
            start(false, standard(&self.manifest.c_standard, "c"), "CFLAGS"),
            start(true, standard(&self.manifest.cxx_standard, "c++"), "CXXFLAGS"),
        );
        let (assembly, mut objects) = (start(false, Vec::new(), "CFLAGS"), Vec::new());
        for (relative, language) in sources {
            let source = self.locate(relative);
            let inside = relative.trim_start_with(|letter| letter == '/').replace("../", "__/");
            let object = BString::from([target.name.get_ref().as_bytes(), b".dir/", &inside, b".o"].concat());
            let depfile = BString::from([&object[..], b".d"].concat());
            let mut command = match language {
                Language::C => c.clone(),
                Language::Cxx => cxx.clone(),
                Language::Assembly => assembly.clone(),
            };
            command.extend(["-o".into(), object.clone(), "-c".into(), source.clone()]);
            let listing: [BString; 3] = ["-MD".into(), "-MF".into(), depfile.clone()];
            let script =
                shell::join(&[&command[..], if source.ends_with(b".s") { &[] } else { &listing }].concat());
            let bindings = [
                ("command", &script[..]),
                ("description", &prefixed("Compiling ", relative)),
                ("depfile", &depfile),
                ("deps", b"gcc"),
            ];
            self.add(target, "compile", &object, vec![self.paths.intern(&source)], &bindings)?;
            self.lowered.units.push((source, object.clone(), command));
            objects.push(object);
        }
        Ok(objects)
    }

    fn link(
        &mut self,
        target: &Target,
        output: &BString,
        mut objects: Vec<BString>,
        built: &Built,
        libraries: &[(&Target, &Built)],
    ) -> Result<()> {
        let mut inputs: Vec<FileId> = objects.iter().map(|object| self.paths.intern(object)).collect();
        let (list, response) = (shell::join(&objects), BString::from([&output[..], b".rsp"].concat()));
        let mut bindings: Vec<(&str, &[u8])> = Vec::new();
        if list.len() > LONGEST_LIST {
            objects = vec![prefixed("@", &response)];
            bindings.extend([("rspfile", &response[..]), ("rspfile_content", &list)]);
        }
        if target.kind == Kind::Static {
            let archiver = [self.variable("AR", "ar"), vec!["qcsD".into(), output.clone()], objects].concat();
            let script = [
                &shell::join(&["rm".into(), "-f".into(), output.clone()])[..],
                b" && ",
                &shell::join(&archiver),
            ]
            .concat();
            return self.add(
                target,
                "archive",
                output,
                inputs,
                &[&bindings[..], &[("command", &script), ("description", &prefixed("Archiving ", output))]]
                    .concat(),
            );
        }
        // A static library's code, and what it needs, end up in whatever links it.
        let archives = || libraries.iter().filter(|(library, _)| library.kind == Kind::Static);
        let mut command = [
            self.compiler(built.has_cxx || archives().any(|(_, archive)| archive.has_cxx)),
            self.profile.1.clone(),
            self.variable("LDFLAGS", ""),
        ]
        .concat();
        if target.kind == Kind::Shared {
            command.extend(["-shared".into(), "-Xlinker".into(), prefixed("-soname=", output)]);
        }
        if let Some(script) = &target.linker_script {
            let path = Some(self.locate(script.get_ref().as_bytes())).filter(|path| self.host.exists(path));
            let path =
                path.ok_or_else(|| Mistake::at(script, format!("there is no file `{}`", script.get_ref())))?;
            inputs.push(self.paths.intern(&path));
            command.extend(["-T".into(), path]);
        }
        let files = libraries.iter().filter_map(|(_, library)| library.output.clone());
        inputs.extend(files.clone().map(|file| self.paths.intern(&file)));
        command.extend(["-o".into(), output.clone()].into_iter().chain(objects).chain(files));
        command.extend(
            libraries
                .iter()
                .any(|(library, _)| library.kind == Kind::Shared)
                .then(|| "-Wl,-rpath,$ORIGIN".into()),
        );
        for (library, built) in [&(target, built)].into_iter().chain(libraries) {
            let has_its_code = std::ptr::eq(*library, target) || library.kind == Kind::Static;
            command.extend(
                words(if has_its_code { &library.private.link_flags } else { &[] })
                    .chain(words(&library.public.link_flags)),
            );
            command.extend(built.package_flags[1].clone());
        }
        let rule = if target.kind == Kind::Test { TEST_RULE } else { "link" };
        self.add(
            target,
            rule,
            output,
            inputs,
            &[
                &bindings[..],
                &[("command", &shell::join(&command)), ("description", &prefixed("Linking ", output))],
            ]
            .concat(),
        )
    }
}
